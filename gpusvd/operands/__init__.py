"""Matrices as the solvers see them: a few passes over centred and scaled row blocks."""

from gpusvd.backends import Backend, move
from gpusvd.operands.implicit_operand import ImplicitOperand, ImplicitSource
from gpusvd.operands.inputs import Input
from gpusvd.operands.operand import Operand, Tally
from gpusvd.operands.source import Dense, Source, SparseSource

__all__ = ["Dense", "Operand", "Source", "operand_of"]


def operand_of(
    backend: Backend,
    data: Input,
    center: bool = False,
    scale: bool = False,
    tally: Tally | None = None,
) -> Operand:
    """The caller's matrix as an operand on a backend."""
    kind = {"dense": Dense, "sparse": SparseSource, "operator": ImplicitSource}[data.storage]
    source = kind(backend, move(data.array, backend), data.dtype, data.names)
    return (ImplicitOperand if kind is ImplicitSource else Operand)(source, center, scale, tally)

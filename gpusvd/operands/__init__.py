"""Matrices as the solvers see them: a few passes over centred and scaled row blocks."""

from gpusvd.backends import CPU, Backend, home_of, move
from gpusvd.operands.chunked import Chunked
from gpusvd.operands.dask_operand import DaskOperand, DaskSource
from gpusvd.operands.file_source import FileSource
from gpusvd.operands.implicit_operand import ImplicitOperand, ImplicitSource
from gpusvd.operands.inputs import Input
from gpusvd.operands.operand import Operand, Tally
from gpusvd.operands.source import Dense, Source, SparseSource
from gpusvd.operands.streamed import Streamed

__all__ = ["Dense", "Operand", "Source", "operand_of"]


def operand_of(
    backend: Backend,
    data: Input,
    center: bool = False,
    scale: bool = False,
    tally: Tally | None = None,
) -> Operand:
    """The caller's matrix as an operand on a backend."""
    kinds = {"dense": Dense, "sparse": SparseSource, "operator": ImplicitSource}
    kind, dtype = kinds[data.storage], backend.working_type(data.dtype)
    options = (center, scale, tally, data.weights)
    if isinstance(data.array, Chunked):
        return DaskOperand(DaskSource(CPU, data.array, dtype, data.names), *options)
    if data.is_streamed:
        return Operand(FileSource(backend, data.array, dtype, data.names), *options)
    if kind is Dense and backend is not CPU and home_of(data.array).place != backend.place:
        source = Streamed(backend, move(data.array, CPU), dtype, data.names)
        return Operand(source, *options)
    here = kind(backend, move(data.array, backend), dtype, data.names)
    return (ImplicitOperand if kind is ImplicitSource else Operand)(here, *options)

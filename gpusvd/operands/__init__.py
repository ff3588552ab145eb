"""Matrices as the solvers see them: a few passes over centred and scaled row blocks."""

from gpusvd.operands.operand import Operand
from gpusvd.operands.source import Dense, Source

__all__ = ["Dense", "Operand", "Source"]

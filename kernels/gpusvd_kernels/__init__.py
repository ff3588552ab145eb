"""CPU kernels: an explicit vector type, a thread pool, and passes over dense matrices.

`pool` and `blas` are plain Python. The other modules import Numba, which takes a third of a
second, so nothing is imported here.
"""

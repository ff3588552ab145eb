"""The stand-in's sparse matrices. Like CuPy's, they sort themselves in place when multiplied."""

import numpy as np
import scipy.sparse

from tests.fake_cupy import devices
from tests.fake_cupy.arrays import asarray, ndarray, raw, synchronise, wrap
from tests.fake_cupy.devices import Memory, counts


class spmatrix:
    ndim = 2
    dtype = property(lambda self: self.data.dtype)
    nnz = property(lambda self: len(self.data))

    def __init__(self, arg1, shape=None):
        if scipy.sparse.issparse(arg1):
            host = arg1.asformat(self.format)
            arg1, shape = [asarray(getattr(host, name)) for name in self._arrays], host.shape
        if not all(isinstance(a, ndarray) for a in arg1) or arg1[0].dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        synchronise()  # CuPy looks at the indices
        vars(self).update(zip(self._arrays, arg1, strict=True), shape=tuple(shape))

    def tocsr(self):
        return _on_device(self._host().tocsr())


class coo_matrix(spmatrix):
    format, _arrays = "coo", ("data", "row", "col")

    def _host(self):
        return scipy.sparse.coo_array((raw(self.data), (raw(self.row), raw(self.col))), self.shape)


class _Compressed(spmatrix):
    _arrays, _canonical = ("data", "indices", "indptr"), None

    def _host(self):
        kind = getattr(scipy.sparse, f"{self.format}_array")
        return kind(tuple(raw(getattr(self, name)) for name in self._arrays), self.shape)

    @property
    def T(self):
        other = object.__new__(csc_matrix if self.format == "csr" else csr_matrix)
        vars(other).update(vars(self), shape=self.shape[::-1])
        return other

    @property
    def has_canonical_format(self):
        if self._canonical is None:
            synchronise()
            self._canonical = self._host().has_canonical_format
        return self._canonical

    def sum_duplicates(self):
        if not self.has_canonical_format:
            host = self._host()
            host.sum_duplicates()  # writes to the arrays, which may be the caller's
            vars(self).update(vars(_on_device(host)), _canonical=True)

    def toarray(self):
        return wrap(self._host().toarray())

    def copy(self):
        return _on_device(self._host().copy())

    def __matmul__(self, other):
        self.sum_duplicates()
        dtype = np.result_type(self.dtype, other.dtype)
        _copies = Memory(other.size * dtype.itemsize + (dtype != self.dtype) * self.nnz * 8)
        counts["sparse products"] += 1
        devices.note_arithmetic()
        with np.errstate(all="ignore"):
            return wrap(np.asfortranarray(self._host() @ raw(other)))


class csr_matrix(_Compressed):
    format = "csr"


class csc_matrix(_Compressed):
    format = "csc"


def _on_device(host):
    kind = csr_matrix if host.format == "csr" else csc_matrix
    return kind([wrap(getattr(host, name).copy()) for name in kind._arrays], host.shape)


def issparse(x):
    return isinstance(x, spmatrix)

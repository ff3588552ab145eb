"""A strict stand-in for CuPy, backed by NumPy.

It refuses what CuPy refuses, fails as silently as CuPy fails, and differs from NumPy wherever
CuPy may. Only names that CuPy has are defined, so any other is an AttributeError.
"""

import contextlib
import threading
import types
from collections import Counter

import numpy as np
import scipy.linalg

#: Host-device synchronisations, and bytes moved each way.
counts = Counter()
_state = threading.local()

SCALARS = (bool, int, float, complex, np.generic)


class Device:
    def __init__(self, id=None):
        self.id = getattr(_state, "device", 0) if id is None else id
        self.attributes = {"MultiProcessorCount": 132, "SingleToDoublePrecisionPerfRatio": 2}
        self._outer = []

    def synchronize(self):
        counts["syncs"] += 1

    def __enter__(self):
        self._outer.append(Device().id)
        _state.device = self.id
        return self

    def __exit__(self, *_):
        _state.device = self._outer.pop()


def _raw(value):
    """The NumPy value of an operand."""
    if isinstance(value, ndarray):
        if value.device.id != Device().id:
            raise ValueError("the array is on another device than the current one")
        return value._data
    if isinstance(value, SCALARS) or value is None:
        return value
    raise TypeError(f"Unsupported type {type(value)}")


def _wrap(value):
    return tuple(map(_wrap, value)) if isinstance(value, tuple) else ndarray(np.asarray(value))


def _elementwise(function):
    def call(*operands):
        with np.errstate(all="ignore"):
            # CuPy does not promise to keep Fortran order.
            return ndarray(np.asarray(function(*map(_raw, operands)), order="C"))

    return call


def _operator(function, reflected=False):
    call = _elementwise(function)
    return (lambda a, b: call(b, a)) if reflected else (lambda *operands: call(*operands))


def _in_place(function):
    def call(self, other):
        with np.errstate(all="ignore"):
            function(_raw(self), _raw(other), out=self._data)
        return self

    return call


def _reduction(name, takes_dtype):
    def call(self, axis=None, dtype=None, keepdims=False):
        assert takes_dtype or dtype is None
        options = {"dtype": dtype} if takes_dtype else {}
        with np.errstate(all="ignore"):
            return _wrap(getattr(_raw(self), name)(axis=axis, keepdims=keepdims, **options))

    return call


def _synchronising(convert):
    def call(self):
        counts["syncs"] += 1
        return convert(self._data)

    return call


def _view(name):
    def call(self, *args):
        return self._same_device(getattr(self._data, name)(*args))

    return call


def _index(key, assigning):
    parts = key if isinstance(key, tuple) else (key,)
    parts = tuple(p if isinstance(p, slice) or p is ... else _raw(p) for p in parts)
    arrays = [p for p in parts if isinstance(p, np.ndarray)]
    if any(p.dtype == bool for p in arrays):
        counts["syncs"] += 1
    elif assigning and arrays:
        places = np.stack([p.ravel() for p in np.broadcast_arrays(*arrays)], axis=1)
        if len(np.unique(places, axis=0)) < len(places):
            raise IndexError("assignment through a repeated index is undefined")
    return parts, bool(arrays)


class ndarray:
    """Wraps a NumPy array rather than being one, so that NumPy cannot take it by accident."""

    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, data):
        if data.dtype.kind not in "biufc" or not data.dtype.isnative:
            raise ValueError(f"Unsupported dtype {data.dtype}")
        self._data, self.device = data, Device()

    def _same_device(self, data):
        view = ndarray(np.asarray(data))
        view.device = self.device
        return view

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "flags"):
            return getattr(self._data, name)
        if name in ("T", "real", "imag"):
            return self._same_device(getattr(self._data, name))
        if name == "base":
            return self._data.base
        raise AttributeError(name)

    def __len__(self):
        return len(self._data)

    def __format__(self, spec):
        return format(self.get(), spec)

    def __getitem__(self, key):
        parts, gathers = _index(key, assigning=False)
        return self._same_device((_raw(self) if gathers else self._data)[parts])

    def __setitem__(self, key, value):
        _raw(self)[_index(key, assigning=True)[0]] = _raw(value)

    def get(self, order="C"):
        counts.update(syncs=1, downloaded=self.nbytes)
        return self._data.copy(order)

    def set(self, host):
        if not (type(host) is np.ndarray and self.flags.forc):
            raise RuntimeError("set needs a NumPy array and a contiguous target")
        if host.shape != self.shape or host.dtype != self.dtype:
            raise ValueError("set needs an equal shape and dtype")
        counts["uploaded"] += host.nbytes
        self._data[...] = host

    def astype(self, dtype, copy=True):
        if not copy and self.dtype == dtype:
            return self
        if self.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
            raise TypeError("CuPy casts negative and infinite floats to integers differently")
        with np.errstate(all="ignore"):
            return ndarray(_raw(self).astype(dtype))

    def copy(self):
        return ndarray(_raw(self).copy())

    def argmax(self, axis=None):
        return _wrap(_raw(self).argmax(axis))

    conj = _operator(np.conjugate)
    diagonal, swapaxes, reshape = map(_view, ("diagonal", "swapaxes", "reshape"))
    sum, var = _reduction("sum", True), _reduction("var", True)
    max, min, any, all = (_reduction(name, False) for name in ("max", "min", "any", "all"))
    __bool__, __int__, __float__ = map(_synchronising, (bool, int, float))
    __abs__, __neg__, __invert__ = map(_operator, (np.abs, np.negative, np.invert))


_BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "matmul": np.matmul,
}  # fmt: skip
_COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip
for _name, _function in (_BINARY | _COMPARISONS).items():
    setattr(ndarray, f"__{_name}__", _operator(_function))
for _name, _function in _BINARY.items():
    setattr(ndarray, f"__r{_name}__", _operator(_function, reflected=True))
    setattr(ndarray, f"__i{_name}__", _in_place(_function))


def asarray(a):
    if isinstance(a, ndarray):
        return a
    counts["uploaded"] += np.asarray(a).nbytes
    return ndarray(np.array(a))


def empty(shape, dtype=float, order="C"):
    fill = np.nan if np.dtype(dtype).kind in "fc" else 1
    return ndarray(np.full(shape, fill, dtype, order))


def _creation(function):
    def call(*args, **kwargs):
        if any(isinstance(arg, ndarray) for arg in args):
            raise TypeError("a device array is no size or count")
        return ndarray(function(*args, **kwargs))

    return call


def _on_arrays(function, arrays=1):
    def call(*args, axis=None):
        options = {} if axis is None else {"axis": axis}
        return _wrap(function(*map(_raw, args[:arrays]), *args[arrays:], **options))

    return call


def matmul(a, b, out=None):
    if out is None:
        return a @ b
    if np.shares_memory(out._data, a._data):
        raise ValueError("the output of a product overlaps its input")
    with np.errstate(all="ignore"):
        np.matmul(_raw(a), _raw(b), out=_raw(out))
    return out


def concatenate(arrays, axis=0):
    return ndarray(np.concatenate([_raw(a) for a in arrays], axis))


def flatnonzero(a):
    counts["syncs"] += 1
    return ndarray(np.flatnonzero(_raw(a)))


@contextlib.contextmanager
def errstate(*, linalg):
    outer, _state.linalg = getattr(_state, "linalg", "ignore"), linalg
    try:
        yield
    finally:
        _state.linalg = outer


def _factorable(a):
    if a.dtype.char not in "fdFD":
        raise TypeError(f"cuSOLVER does not take {a.dtype}")
    counts["syncs"] += 1
    if not np.isfinite(_raw(a)).all():
        raise AssertionError("NaN or infinity can hang cuSOLVER")
    return _raw(a)


def _flips(count):
    return np.where(np.arange(count) % 3, 1, -1).astype(np.int8)


def svd(a, full_matrices=True, compute_uv=True):
    if not compute_uv:
        return _wrap(np.linalg.svd(_factorable(a), compute_uv=False))
    u, s, vh = np.linalg.svd(_factorable(a), full_matrices)
    return _wrap((u * _flips(u.shape[-1]), s, vh * _flips(vh.shape[-2])[:, None]))


def eigh(a):
    w, v = np.linalg.eigh(_factorable(a))
    return _wrap((w, np.asfortranarray(v * _flips(v.shape[-1]))))


def eigvalsh(a):
    return _wrap(np.linalg.eigvalsh(_factorable(a)))


def qr(a, mode="reduced"):
    if mode == "r":
        return _wrap(np.linalg.qr(_factorable(a), "r"))
    q, r = np.linalg.qr(_factorable(a), mode)
    return _wrap((np.asfortranarray(q), r))


def cholesky(a):
    try:
        return _wrap(np.linalg.cholesky(_factorable(a)))
    except np.linalg.LinAlgError:
        if getattr(_state, "linalg", "ignore") == "raise":
            raise
        return _wrap(np.tril(_raw(a)))


def solve_triangular(a, b, lower=False):
    return _wrap(scipy.linalg.solve_triangular(_raw(a), _raw(b).astype(a.dtype), lower=lower))


def _module(name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def modules():
    """The entries of `sys.modules` that make `import cupy` give the stand-in."""
    runtime = types.SimpleNamespace(
        getDeviceCount=lambda: 2,
        memGetInfo=lambda: (80 << 30, 80 << 30),
        getDeviceProperties=lambda _: {"name": b"stand-in"},
    )
    pool = types.SimpleNamespace(free_bytes=lambda: 0, used_bytes=lambda: 0, get_limit=lambda: 0)
    cupy = _module(
        "cupy",
        __version__="0",
        cuda=types.SimpleNamespace(Device=Device, runtime=runtime),
        get_default_memory_pool=lambda: pool,
        linalg=_module(
            "cupy.linalg", svd=svd, eigh=eigh, eigvalsh=eigvalsh, qr=qr, cholesky=cholesky
        ),
        take_along_axis=_on_arrays(np.take_along_axis, 2),
        **{f.__name__: f for f in (ndarray, asarray, empty, matmul, concatenate, flatnonzero)},
        **{n: _creation(getattr(np, n)) for n in ("zeros", "ones", "full", "eye", "arange")},
        **{n: _on_arrays(getattr(np, n)) for n in ("diag", "triu", "cumsum", "sort", "argsort")},
        **{
            n: _elementwise(getattr(np, n))
            for n in ("maximum", "sign", "where", "isfinite", "isnan")
        },
    )
    return {
        "cupy": cupy,
        "cupyx": _module("cupyx", errstate=errstate),
        "cupyx.scipy": _module("cupyx.scipy"),
        "cupyx.scipy.linalg": _module("cupyx.scipy.linalg", solve_triangular=solve_triangular),
    }

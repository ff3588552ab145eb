"""The stand-in's array, and the functions on it."""

import numpy as np

from tests.fake_cupy import devices
from tests.fake_cupy.devices import Device, Memory, counts, get_current_stream

SCALARS = (bool, int, float, complex, np.generic)
TF32 = 7
#: CuPy's process-wide compute type for float32 products.
settings = {"compute type": TF32}


def raw(value, writes=False):
    """The NumPy value of an operand."""
    if isinstance(value, ndarray):
        value._memory.touch(writes)
        return value._data
    if isinstance(value, SCALARS) or value is None:
        return value
    raise TypeError(f"Unsupported type {type(value)}")


def wrap(value):
    return tuple(map(wrap, value)) if isinstance(value, tuple) else ndarray(np.asarray(value))


def synchronise():
    get_current_stream().synchronize()


def _flushed(x):
    """CuPy compiles its kernels to take subnormal float32 numbers for zero."""
    if devices.card().flushes and isinstance(x, np.ndarray) and x.dtype.char in "fF":
        return np.where(abs(x) < np.finfo(np.float32).tiny, 0, x)
    return x


class ufunc:
    def __init__(self, function):
        self._function = function

    def __call__(self, *operands, out=None):
        values = [_flushed(raw(operand)) for operand in operands]
        with np.errstate(all="ignore"):
            if out is None:  # CuPy does not promise to keep Fortran order
                return ndarray(_flushed(np.asarray(self._function(*values), order="C")))
            self._function(*values, out=raw(out, writes=True))
            return out

    def at(self, a, indices, b=None):
        if a.dtype.char not in "ilfd":
            raise TypeError(f"there is no atomic operation on {a.dtype}")
        with np.errstate(all="ignore"):
            self._function.at(raw(a, writes=True), raw(indices), raw(b))


def _product(a, b, out=None):
    """As `np.matmul`, with its work counted and its rounding to TF32."""
    single = np.result_type(a, b).char in "fF"
    chosen = settings["compute type"] == TF32 and max(a.ndim, b.ndim) <= 2
    if single and (chosen or devices.card().forces_tf32):
        a, b = (_in_tf32(x.astype(np.result_type(x, np.float32), order="C")) for x in (a, b))
    result = np.matmul(a, b, out=out)
    counts["single flops" if single else "double flops"] += 2 * result.size * a.shape[-1]
    devices.note_arithmetic()
    return result


def _in_tf32(x):
    return (x.view(np.uint32) & 0xFFFFE000).view(x.dtype)


def matmul(x1, x2, out=None):
    if out is not None and any(np.shares_memory(out._data, x._data) for x in (x1, x2)):
        raise ValueError("the output of a product overlaps its input")
    # Operands with gaps, or of another type than the result's, are copied first.
    dtype = np.result_type(x1.dtype, x2.dtype)
    _copies = [Memory(x.size * dtype.itemsize) for x in (x1, x2) if _needs_copy(x, dtype)]
    return ufunc(_product)(x1, x2, out=out)


def _needs_copy(x, dtype):
    return x.dtype != dtype or not (x.flags.c_contiguous or (x.ndim == 2 and x.flags.f_contiguous))


def _operator(call, reflected=False):
    return (lambda a, b: call(b, a)) if reflected else (lambda *operands: call(*operands))


def _in_place(call):
    return lambda self, other: call(self, other, out=self)


def _reduction(name, takes_dtype):
    def reduce(self, axis=None, dtype=None, keepdims=False):
        options = {"dtype": dtype} if takes_dtype else {}
        with np.errstate(all="ignore"):
            return wrap(getattr(raw(self), name)(axis=axis, keepdims=keepdims, **options))

    def without_dtype(self, axis=None, keepdims=False):
        return reduce(self, axis, None, keepdims)

    return reduce if takes_dtype else without_dtype


def _synchronising(convert):
    def call(self):
        with self.device:
            data = raw(self)
            synchronise()
        return convert(data)

    return call


def _index(key, assigning):
    parts = key if isinstance(key, tuple) else (key,)
    parts = tuple(p if isinstance(p, slice) or p is ... else raw(p) for p in parts)
    arrays = [p for p in parts if isinstance(p, np.ndarray)]
    if any(p.dtype == bool for p in arrays):
        synchronise()
    elif assigning and arrays and arrays[0].size:
        places = np.ravel_multi_index(arrays, [int(p.max()) + 1 for p in arrays])
        if len(np.unique(places)) < places.size:
            raise IndexError("assignment through a repeated index is undefined")
    return parts, bool(arrays)


class ndarray:
    """Wraps a NumPy array rather than being one, so that NumPy cannot take it by accident."""

    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, data, memory=None):
        if data.dtype.kind not in "biufc" or not data.dtype.isnative:
            raise ValueError(f"Unsupported dtype {data.dtype}")
        self._data, self._memory = data, memory or Memory(data.nbytes)

    def _view(self, data):
        return ndarray(np.asarray(data), self._memory)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    shape, ndim, size, dtype, itemsize, nbytes, flags, strides, base = (
        property(lambda self, name=name: getattr(self._data, name))
        for name in "shape ndim size dtype itemsize nbytes flags strides base".split()  # noqa: SIM905
    )
    T, real, imag = (
        property(lambda self, name=name: self._view(getattr(self._data, name)))
        for name in ("T", "real", "imag")
    )

    @property
    def device(self):
        return Device(self._memory.device)

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __format__(self, spec):
        return format(self.get(), spec)

    def __getitem__(self, key):
        parts, gathers = _index(key, assigning=False)
        return wrap(raw(self)[parts]) if gathers else self._view(self._data[parts])

    def __setitem__(self, key, value):
        parts, _ = _index(key, assigning=True)
        with np.errstate(all="ignore"):
            raw(self, writes=True)[parts] = raw(value)

    def __dlpack__(self, *, stream=None):
        if self._memory.device == devices.current_device():
            stream.wait_event(get_current_stream().record())
        return self._view(self._data)

    def __dlpack_device__(self):
        return 2, self._memory.device

    def get(self, order="C"):
        counts["downloaded"] += self.nbytes
        return _synchronising(lambda data: data.copy(order))(self)

    def set(self, arr, stream=None):
        if not (type(arr) is np.ndarray and self.flags.forc):
            raise RuntimeError("set needs a NumPy array and a contiguous target")
        if arr.shape != self.shape or arr.dtype != self.dtype:
            raise ValueError("set needs an equal shape and dtype")
        stream = stream or get_current_stream()
        self._memory.card.require_working()
        self._memory.touch(True, stream)
        self._data[...] = arr
        # In another order than the target's, the host array is first copied to pageable memory.
        devices.start_copy(np.asarray(arr, order="C" if self.flags.c_contiguous else "F"), stream)

    def astype(self, dtype, copy=True):
        if not copy and self.dtype == dtype:
            return self
        if self.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
            raise TypeError("CuPy casts negative and infinite floats to integers differently")
        with np.errstate(all="ignore"):
            return ndarray(_flushed(_flushed(raw(self)).astype(dtype)))

    def copy(self):
        return ndarray(raw(self).copy())

    def argmax(self, axis=None):
        return wrap(raw(self).argmax(axis))

    def reshape(self, *shape):
        data = self._data.reshape(*shape)
        if data.size and not np.may_share_memory(data, self._data):
            return ndarray(raw(self).reshape(*shape))
        return self._view(data)

    def diagonal(self, offset=0, axis1=0, axis2=1):
        return self._view(self._data.diagonal(offset, axis1, axis2))

    def swapaxes(self, axis1, axis2):
        return self._view(self._data.swapaxes(axis1, axis2))

    def view(self, dtype=None):
        return self._view(self._data.view(dtype))

    def dot(self, b):
        return self @ b

    conj = _operator(ufunc(np.conjugate))
    sum = _reduction("sum", True)
    max, min, any, all = (_reduction(name, False) for name in ("max", "min", "any", "all"))
    __bool__, __int__, __float__ = map(_synchronising, (bool, int, float))
    __abs__, __neg__, __invert__ = (_operator(ufunc(f)) for f in (np.abs, np.negative, np.invert))
    __matmul__, __rmatmul__ = _operator(matmul), _operator(matmul, reflected=True)


_BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or,
}  # fmt: skip
_COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip
for _name, _function in (_BINARY | _COMPARISONS).items():
    setattr(ndarray, f"__{_name}__", _operator(ufunc(_function)))
for _name, _function in _BINARY.items():
    setattr(ndarray, f"__r{_name}__", _operator(ufunc(_function), reflected=True))
    setattr(ndarray, f"__i{_name}__", _in_place(ufunc(_function)))


def asarray(a):
    if isinstance(a, ndarray):
        return a
    data = np.array(a)
    counts["uploaded"] += data.nbytes
    counts["largest staged"] = max(counts["largest staged"], data.nbytes)
    return ndarray(data)


def from_dlpack(array):
    with Device(array.__dlpack_device__()[1]):
        return array.__dlpack__(stream=get_current_stream())


def empty(shape, dtype=float, order="C"):
    fill = np.nan if np.dtype(dtype).kind in "fc" else 1
    return ndarray(np.full(shape, fill, dtype, order))


def creation(function):
    def call(*args, dtype=None):
        if any(isinstance(arg, ndarray) for arg in args):
            raise TypeError("a device array is no size or count")
        return ndarray(function(*args, **({} if dtype is None else {"dtype": dtype})))

    return call


def on_array(function):
    return lambda a: wrap(function(raw(a)))


def along_axis(function):
    return lambda a, axis=-1: wrap(function(raw(a), axis))


def take_along_axis(a, indices, axis):
    return wrap(np.take_along_axis(raw(a), raw(indices), axis))


def where(condition, x, y):
    return ufunc(np.where)(condition, x, y)


def searchsorted(a, v, side="left"):
    return wrap(np.searchsorted(raw(a), raw(v), side))


def concatenate(tup, axis=0):
    return ndarray(np.concatenate([raw(a) for a in tup], axis))


def stack(tup):
    return ndarray(np.stack([raw(a) for a in tup]))


def flatnonzero(a):
    data = raw(a)
    synchronise()
    return ndarray(np.flatnonzero(data))

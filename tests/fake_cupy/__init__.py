"""A strict stand-in for CuPy, backed by NumPy and SciPy.

It refuses what CuPy refuses, fails as silently as CuPy fails, and differs from NumPy wherever
CuPy may. TF32 starts switched on. Only names that CuPy has are defined, so any other is an
AttributeError. `cards` sets each card's memory, speed and faults, and `counts` measures the work.
"""

import types

import numpy as np

from tests.fake_cupy import arrays, devices, linalg, sparse
from tests.fake_cupy.devices import cards, counts, problems

__all__ = ["cards", "counts", "modules", "problems"]


def _of(module, names):
    return {name: getattr(module, name) for name in names.split()}


def _like_numpy(make, names):
    return {name: make(function) for name, function in _of(np, names).items()}


def _members():
    return {
        "cupy": {
            "__version__": "0",
            "get_default_memory_pool": lambda: devices.MemoryPool(),
            **_of(arrays, "ndarray asarray from_dlpack empty matmul where searchsorted"),
            **_of(arrays, "concatenate stack flatnonzero take_along_axis"),
            **_like_numpy(arrays.creation, "zeros ones full eye arange"),
            **_like_numpy(arrays.on_array, "diag cumsum tril"),
            **_like_numpy(arrays.along_axis, "sort argsort"),
            **_like_numpy(arrays.ufunc, "add subtract multiply maximum sign isfinite isnan"),
        },
        "cupy._core": {
            "get_compute_type": lambda dtype: arrays.settings["compute type"],
            "set_compute_type": lambda dtype, compute_type: arrays.settings.update(
                {"compute type": compute_type}
            ),
        },
        "cupy.cuda": {
            **_of(devices, "Device Event Stream get_current_stream get_elapsed_time"),
            **_of(devices, "get_allocator using_allocator"),
        },
        "cupy.cuda.runtime": {
            "getDeviceCount": lambda: len(cards),
            "getDeviceProperties": lambda device: {"name": b"stand-in"},
            "memGetInfo": devices.memGetInfo,
        },
        "cupy.linalg": _of(linalg, "svd eig eigvals eigh eigvalsh qr cholesky"),
        "cupyx": {"errstate": linalg.errstate, "empty_pinned": devices.empty_pinned},
        "cupyx.scipy": {},
        "cupyx.scipy.linalg": _of(linalg, "solve_triangular"),
        "cupyx.scipy.sparse": _of(sparse, "csr_matrix csc_matrix coo_matrix issparse"),
    }


def modules():
    """The entries of `sys.modules` that make `import cupy` give a fresh stand-in."""
    devices.reset()
    arrays.settings["compute type"] = arrays.TF32
    made = {}
    for name, members in _members().items():
        made[name] = types.ModuleType(name)
        vars(made[name]).update(members)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(made[parent], child, made[name])
    return made

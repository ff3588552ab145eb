"""Arrays of PyTorch, JAX and other DLPack libraries: in without a copy, and back as they came."""

import sys
from typing import Any, Literal

import numpy as np

from gpusvd.arrays import Array
from gpusvd.backends import cuda
from gpusvd.errors import BackendError, InputError

Library = Literal["torch", "jax"]

# DLPack's numbers for CUDA memory and for CUDA's managed memory.
ON_CARD = (2, 13)


def library_of(a: object) -> Library | None:
    """The library whose array this is, if results can be handed back to it. Imports neither."""
    if type(a) is np.ndarray:
        return None
    if (torch := sys.modules.get("torch")) and isinstance(a, torch.Tensor):
        return "torch"
    return "jax" if (jax := sys.modules.get("jax")) and isinstance(a, jax.Array) else None


def is_foreign(a: Any) -> bool:
    """Whether this is an array that `native` takes in through DLPack."""
    if type(a) is np.ndarray or cuda.card_of(a) is not None:
        return False
    if library_of(a):
        return True
    return hasattr(type(a), "__dlpack_device__") and a.__dlpack_device__()[0] in ON_CARD


def native(a: Any) -> Any:
    """A NumPy or CuPy array that shares a foreign array's memory. Anything else stays as it is."""
    if not is_foreign(a):
        return a
    library = library_of(a)
    if library is not None:
        a = _plain_tensor(a) if library == "torch" else _plain_jax_array(a)
    try:
        kind, index = a.__dlpack_device__()
        return cuda.Cuda(index).from_dlpack(a) if kind in ON_CARD else np.from_dlpack(a)
    except BackendError:
        raise
    except (BufferError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot read this {type(a).__name__} ({error}); pass a dense array of a standard "
            "type, on the CPU or on one CUDA card"
        ) from error


def _plain_tensor(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise InputError("the tensor requires a gradient, which gpusvd does not give; detach() it")
    # DLPack would drop a pending conjugation or negation, and NumPy has no bfloat16.
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor


def _plain_jax_array(array: Any) -> Any:
    if not hasattr(array, "__dlpack_device__"):
        raise InputError("gpusvd needs an array's values, so it cannot run under jit, grad or vmap")
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def hand_over(array: Array, library: Library | None) -> Any:
    """A result as the library's own array, in the same memory where the library allows that."""
    if library is None:
        return array
    take = sys.modules["torch" if library == "torch" else "jax.numpy"].from_dlpack
    if (index := cuda.card_of(array)) is None:
        return take(_compact(array))
    with cuda.Cuda(index).device:  # the library then waits for this card's current stream
        return take(_compact(array))


def holds_doubles(library: Library | None) -> bool:
    """Whether the library keeps float64, which JAX rounds to float32 by default."""
    return library != "jax" or bool(sys.modules["jax"].config.jax_enable_x64)


def _compact(array: Array) -> Array:
    """JAX takes no gaps between entries, and PyTorch no negative strides."""
    whole = array.flags.forc or array.swapaxes(-1, -2).flags.c_contiguous
    return array if whole and min(array.strides) > 0 else array.copy()

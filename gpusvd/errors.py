"""The exceptions. Those about a matrix are `LinAlgError`s, and so `ValueError`s, as in NumPy."""

import importlib
from typing import Any

from numpy.linalg import LinAlgError


class InputError(LinAlgError):
    """The data, a file or an argument cannot be used. No other route would help."""


class MissingValueError(InputError):
    """The data has NaN, which PCA can be told how to treat."""


class ConvergenceError(LinAlgError):
    """No route produced a result within the accuracy contract."""


class BackendError(RuntimeError):
    """The backend that was asked for does not work on this machine."""


class RouteError(LinAlgError):
    """One route gave up, or missed the contract. The dispatcher goes on to the next."""


class BackendWarning(RuntimeWarning):
    """A card failed, and the CPU did its work."""


def optional_module(name: str, if_absent: str) -> Any:
    """A module that need not be installed, or an `InputError` with this message."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(if_absent) from error

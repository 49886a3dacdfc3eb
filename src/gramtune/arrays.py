"""What numeric code shares: the decorators that compile a kernel, and plain Python numbers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile with numba, free to reorder sums so that they vectorise."""
    return _compile(function, {"reassoc", "contract", "nsz"})


def compiled_in_order(function: _Function) -> _Function:
    """Compile sums over scattered entries. Vectorised, they would use gather instructions, at half the speed."""
    return _compile(function, {"contract"})


def compiled_exactly(function: _Function) -> _Function:
    """Compile a function whose results must round as scikit-learn's do."""
    return _compile(function, set())


def _compile(function: _Function, fastmath: set[str]) -> _Function:
    import numba

    from gramtune.kernel_cache import KernelCache

    kernel = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
        kernel._cache = KernelCache(function)
    return cast(_Function, kernel)


def plain(value: Any) -> Any:
    """Convert a NumPy scalar to the Python type, and leave anything else as it is."""
    return value.item() if isinstance(value, np.generic) else value

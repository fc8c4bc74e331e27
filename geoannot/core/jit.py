"""Numba decorators with the compiler options that all kernels use."""

from collections.abc import Callable
from typing import Any

lazy import numba


def njit_cached[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with Numba in nopython mode, and cache the machine code on disk.

    Numba invalidates a cached kernel only when the kernel's own source file changes. After editing a
    kernel or a constant that another module's kernels use, also touch that module. Globals that a kernel
    reads must not be lazy imports.
    """
    return _compile_function(function)


def njit_without_refcounts[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, which must allocate no array, as `njit_cached` does but without reference counts.

    Counting the references to arrays passed between kernels takes an eighth of the map matcher's time.
    """
    return _compile_function(function, _nrt=False)


def _compile_function(function: Any, **options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the installation nor the home directory is writable
        return numba.njit(**options)(function)

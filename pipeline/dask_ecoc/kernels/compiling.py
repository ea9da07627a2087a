"""The one way in which kernels are compiled and cached."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"fastmath": True, "nogil": True, "cache": True, "error_model": "numpy"}


def _ensure_cache_folder() -> None:
    """numba caches beside the source or under the home folder. With both read-only, it and galois fail on import."""
    try:
        numba.njit(cache=True)(_ensure_cache_folder)
    except RuntimeError:
        numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="ecoc-kernels-")  # type: ignore[attr-defined]
        atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)  # type: ignore[attr-defined]


_ensure_cache_folder()


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache on disk. A kernel releases the GIL, and assumes clean, finite arrays."""
    return cast(_Function, numba.njit(**_OPTIONS)(function))


def leaf_kernel(function: _Function) -> _Function:
    """A kernel that runs once a row or more and allocates nothing, so it can do without atomic reference counts."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": False}
    return cast(_Function, numba.njit(**options)(function))

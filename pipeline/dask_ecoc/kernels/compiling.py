"""The one way in which kernels are compiled, and cached on disk."""

import atexit
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.extending import overload

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"fastmath": True, "nogil": True, "error_model": "numpy"}
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from dask_ecoc([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: _Function) -> _Function:
    """Compile a function on first use. A kernel releases the GIL, and assumes clean, finite arrays."""
    return _compiled(function, _OPTIONS)


def leaf_kernel(function: _Function) -> _Function:
    """Compile a kernel that runs once a row or more. It may allocate nothing, and so needs no reference counts.

    Other kernels get it without the wrapper for Python, which would take as long to compile as the function.
    """
    options: Any = _OPTIONS | {"_nrt": False}
    compiled = _compiled(function, options)
    from_python: Any = wraps(function)(lambda *arguments: compiled(*arguments))
    overload(from_python, jit_options=options, strict=False)(lambda *arguments: function)
    return cast(_Function, from_python)


def _compiled(function: _Function, options: dict[str, Any]) -> _Function:
    options = options | {"no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    dispatcher._cache = _LateCache(function)  # as numba's own `cache=True` does
    return cast(_Function, dispatcher)


def is_cached(kernel: Any, signature: tuple[Any, ...]) -> bool:
    """Whether a kernel has been compiled for these types and this processor."""
    return kernel._cache._index_key(signature, kernel.targetctx.codegen()) in kernel._cache._cache_file._load_index()


@cache
def announce_compiling() -> None:
    logging.getLogger("dask_ecoc").warning("compiling kernels for this processor; later runs will start sooner")


class _LateCache:
    """Stands for a kernel's cache until that is needed. Opening one reads and writes files, and most go unused."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _cache(self) -> "_KernelCache":
        return _KernelCache(self._function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)


class _KernelCache(FunctionCache):
    """A cache that is stale as soon as the kernel's module, or any module that it imports, has been edited.

    numba looks at the kernel's own file alone, although it compiles in the kernels and constants of other files.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_stamp(Path(function.__code__.co_filename))
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load compiled code. numba would first import all that its compiler needs, for a quarter of a second."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            if loaded := self._load_overload(sig, target_context):
                return loaded
        announce_compiling()
        return None


@cache
def _source_stamp(module: Path) -> str:
    """A checksum of a module and of all the package's modules that it imports, directly or not."""
    reached = [module]
    for each in reached:
        reached += [imported for imported in _imports(each) if imported not in reached]
    return xxhash.xxh3_64_hexdigest("".join(map(_source, reached)).encode())


@cache
def _source(module: Path) -> str:
    return module.read_text("utf-8")


@cache
def _imports(module: Path) -> list[Path]:
    """The package's files that a module's top-level imports name."""
    paths = set()
    for origin, names in _IMPORT.findall(_source(module)):
        place = _PACKAGE.joinpath(*origin.split("."))
        if place.is_dir():
            paths |= {place / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names)]}
        else:
            paths.add(place.with_suffix(".py"))
    return sorted(filter(Path.is_file, paths))


def _ensure_cache_folder() -> None:
    """Cache in a temporary folder if both the source and the home folder are read-only, where numba would fail."""
    try:
        numba.njit(cache=True)(_ensure_cache_folder)
    except RuntimeError:
        folder = tempfile.mkdtemp(prefix="ecoc-kernels-")
        os.environ["NUMBA_CACHE_DIR"] = folder
        numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


_ensure_cache_folder()

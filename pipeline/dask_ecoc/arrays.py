"""The array types that every layer shares, and the one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = sp.csr_array  # float32 values, int32 offsets and indices
Matrix: TypeAlias = Any  # rows by features: a Sparse, or a C-ordered float32 Array
Csr: TypeAlias = tuple[Array, Array, Array]  # a Sparse for kernels: offsets, indices, values

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache on disk. A kernel releases the GIL, and assumes clean, finite arrays."""
    return cast(_Function, numba.njit(fastmath=True, nogil=True, cache=True, error_model="numpy")(function))


def leaf_kernel(function: _Function) -> _Function:
    """A kernel that runs once a row or more and allocates nothing, so it can do without atomic reference counts."""
    options = {"fastmath": True, "nogil": True, "cache": True, "error_model": "numpy", "_nrt": False}
    return cast(_Function, numba.njit(**options)(function))


def csr(matrix: Sparse) -> Csr:
    """One set of types, so that each kernel compiles once; unsigned, so that indexing has no check for negatives."""
    offsets, indices = (np.require(each, np.int32, "CW").view(np.uint32) for each in (matrix.indptr, matrix.indices))
    return offsets, indices, np.require(matrix.data, np.float32, "CW")


def sparse(offsets: Array, indices: Array, values: Array, width: int) -> Sparse:
    """A Sparse that shares the arrays' memory where their types allow."""
    offsets, indices = (a.view(np.int32) if a.dtype == np.uint32 else np.asarray(a, np.int32) for a in (offsets, indices))
    return sp.csr_array((values, indices, offsets), shape=(len(offsets) - 1, width))


def spans(count: int, pieces: int) -> list[range]:
    """At most `pieces` consecutive ranges of nearly equal length that cover `range(count)`."""
    pieces = max(1, min(pieces, count))
    return [range(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]

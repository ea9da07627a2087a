"""The array types that every layer shares, and the one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = sp.csr_array  # float32 values, int32 offsets and indices
Matrix: TypeAlias = Any  # rows by features: a Sparse, or a C-ordered float32 Array

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache on disk. A kernel releases the GIL, and assumes clean, finite arrays."""
    return cast(_Function, numba.njit(fastmath=True, nogil=True, cache=True, error_model="numpy")(function))

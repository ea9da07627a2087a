"""Wide arrays that kernels work in. Making one anew would cost more than all the work on a few rows."""

import threading
from typing import Any

import numpy as np

from dask_ecoc.kernels.arrays import Array


class Scratch(threading.local):
    """One array for each thread, which starts as zeros and keeps whatever a kernel leaves in it."""

    _array: Array | None = None

    def array(self, length: int, dtype: type[np.generic]) -> Array:
        if self._array is None or len(self._array) != length:
            self._array = np.zeros(length, dtype)
        return self._array

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, ()

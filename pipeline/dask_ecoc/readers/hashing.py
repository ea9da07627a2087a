"""Numbers for features that have names. Saved models depend on them, so they can never change."""

import numpy as np
import xxhash

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.readers.limits import MAX_INDEX

_FIRST_NAMED = np.uint64(MAX_INDEX + 1)
_NAMED_COUNT = np.uint64(2**62 - (MAX_INDEX + 1))
_FNV_PRIME = np.uint64(0x100000001B3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
FNV_START = np.uint64(0xCBF29CE484222325)


@leaf_kernel
def extend_hash(state: np.uint64, text: Array, start: int, stop: int) -> np.uint64:
    """FNV-1a, which a kernel can continue from a namespace's hash."""
    for position in range(start, stop):
        state = (state ^ np.uint64(text[position])) * _FNV_PRIME
    return state


@kernel
def named_index(state: np.uint64) -> np.int64:
    """Spread 64 bits over the indices above those that files may use."""
    mixed = state * _MIXER
    return np.int64((mixed ^ (mixed >> np.uint64(32))) % _NAMED_COUNT + _FIRST_NAMED)


@kernel
def named_indices(states: Array) -> Array:
    indices = np.empty(len(states), np.int64)
    for entry in range(len(states)):
        indices[entry] = named_index(states[entry])
    return indices


def category_indices(column: str, values: list[str]) -> Array:
    digests = [xxhash.xxh3_64_intdigest(f"{column}\0{value}".encode()) for value in values]
    return named_indices(np.array(digests, np.uint64))

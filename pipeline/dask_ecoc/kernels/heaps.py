"""The best few of many classes, kept as a heap in two arrays whose first entry is the worst."""

import numpy as np

from dask_ecoc.kernels.arrays import Array, Scalar
from dask_ecoc.kernels.compiling import leaf_kernel

NO_SCORE = np.float32(-1e30)
NO_CLASS = -1


def empty_heaps(rows: int, size: int, floor: Scalar = NO_SCORE) -> tuple[Array, Array]:
    return np.full((rows, size), NO_CLASS, np.int32), np.full((rows, size), floor, np.float32)


@leaf_kernel
def replace_worst(classes: Array, scores: Array, new_class: Scalar, score: Scalar) -> None:
    """Put a class in the place of a heap's worst one. Its score must be above `scores[0]`."""
    place = 0
    last = len(scores) - 1
    while 2 * place < last:
        child = 2 * place + 1
        child += scores[min(child + 1, last)] < scores[child]
        if scores[child] >= score:
            break
        classes[place] = classes[child]
        scores[place] = scores[child]
        place = child
    classes[place], scores[place] = new_class, score


def best_first(classes: Array, scores: Array) -> tuple[Array, Array]:
    """Sort each row by falling score, and equal scores by class number."""
    bits = (np.float32(0) - scores).view(np.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | classes.view(np.uint32)  # ordered as the floats
    keys.sort(axis=1)
    bits = (keys >> 32).astype(np.int32)
    return keys.astype(np.int32), -(bits ^ (bits >> 31 & 0x7FFFFFFF)).view(np.float32)


def hardened(outputs: Array) -> Array:
    """Signs for hard decoding. An output of 0 counts as +1."""
    return np.where(outputs < 0, np.float32(-1), np.float32(1))

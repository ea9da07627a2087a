"""The best few of many classes, kept as a heap in two arrays whose first entry is the worst."""

import numpy as np

from dask_ecoc.kernels.arrays import Array, Scalar, writable
from dask_ecoc.kernels.compiling import kernel, leaf_kernel

NO_SCORE = np.float32(-1e30)
NO_CLASS = -1


def empty_heaps(rows: int, size: int, floor: Scalar = NO_SCORE) -> tuple[Array, Array]:
    classes, scores = np.empty((rows, size), np.int32), np.empty((rows, size), np.float32)
    classes.fill(NO_CLASS)
    scores.fill(floor)
    return classes, scores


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


@kernel
def _order_keys(classes: Array, bits: Array, keys: Array) -> None:
    """Make each class and the bits of its score one number, which is the less the better the score is."""
    for row in range(len(keys)):
        for place in range(keys.shape[1]):
            score = np.int64(bits[row, place])
            size = score & 0x7FFFFFFF
            keys[row, place] = (size if score < 0 else -size) << 32 | np.int64(np.uint32(classes[row, place]))


@kernel
def _from_keys(keys: Array, classes: Array, bits: Array) -> None:
    for row in range(len(keys)):
        for place in range(keys.shape[1]):
            rank = keys[row, place] >> 32
            classes[row, place] = np.int32(keys[row, place])
            bits[row, place] = np.int32(rank | 0x80000000) if rank > 0 else -rank


def best_first(classes: Array, scores: Array) -> tuple[Array, Array]:
    """Sort each row by falling score, and equal scores by class number."""
    keys = np.empty(classes.shape, np.int64)
    _order_keys(writable(classes, np.int32), writable(scores, np.float32).view(np.int32), keys)
    keys.sort(axis=1)
    classes, scores = np.empty(keys.shape, np.int32), np.empty(keys.shape, np.float32)
    _from_keys(keys, classes, scores.view(np.int32))
    return classes, scores


def hardened(outputs: Array) -> Array:
    """Signs for hard decoding. An output of 0 counts as +1."""
    return np.where(outputs < 0, np.float32(-1), np.float32(1))

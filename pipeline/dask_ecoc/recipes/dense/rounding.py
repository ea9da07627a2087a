"""A model's arrays as whole numbers of 16, 8 or 4 bits, with a step for each row or column."""

import numpy as np

from dask_ecoc.kernels.arrays import Array

EXACT = 32  # bits, at which an array stays as it is


def rounded(values: Array, bits: int, axis: int) -> tuple[Array, Array]:
    """Give whole numbers, and the steps that they count. Values along `axis` share a step."""
    if bits == EXACT:
        return values, np.ones(np.delete(values.shape, axis), np.float32)
    largest = np.maximum(values.max(axis=axis), -values.min(axis=axis))
    steps = np.maximum(largest / (2 ** (bits - 1) - 1), 1e-20).astype(np.float32)
    counts = values / np.expand_dims(steps, axis)
    return np.rint(counts, out=counts).astype(np.int16 if bits > 8 else np.int8), steps


def packed(numbers: Array, bits: int) -> Array:
    """Put numbers of 4 bits two to a byte, along the last axis. Only such arrays are unsigned."""
    if bits != 4:
        return numbers
    pairs = numbers[..., ::2].view(np.uint8) & 15
    pairs[..., : numbers.shape[-1] // 2] |= numbers[..., 1::2].view(np.uint8) << 4
    return np.asarray(pairs)


def unpacked(stored: Array) -> Array:
    """Undo `packed`. A last axis of odd length comes back with a 0 added."""
    if stored.dtype != np.uint8:
        return stored
    numbers = np.empty((*stored.shape[:-1], 2 * stored.shape[-1]), np.int8)
    np.right_shift((stored << 4).view(np.int8), 4, out=numbers[..., ::2])
    np.right_shift(stored.view(np.int8), 4, out=numbers[..., 1::2])
    return numbers

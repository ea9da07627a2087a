"""Scores of all words of a linear code by the Walsh-Hadamard transform.

Column j of a generator is held as one integer, `masks[j]`. Message m has +1 in that column when `m & masks[j]` has
an even number of bits, and -1 otherwise. So the scores of all messages are the transform of an array that holds each
output at its column's mask. Messages are taken in blocks that stay in the first-level cache: the high bits of a
message only change the signs of the outputs, and its three lowest bits are the lanes of a vector.
"""

from typing import NamedTuple

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import leaf_kernel
from dask_ecoc.kernels.simd import LANES, load, splat, store, total

BLOCK = 4096


def signs(messages: Array, masks: Array) -> Array:
    """The words of some messages: int8, messages by columns."""
    return 1 - 2 * (np.bitwise_count(messages[:, None] & masks) & 1).astype(np.int8)


_LANE_SIGNS = signs(np.arange(LANES), np.arange(LANES)).astype(np.float32)


class Plan(NamedTuple):
    """Where each column's output enters the transform."""

    size: int  # messages in a block
    buckets: Array  # by column: offset of its vector in the block
    lanes: Array  # by column: offset of its row of _LANE_SIGNS
    block_signs: Array  # blocks by columns

    @classmethod
    def of(cls, masks: Array, words: int) -> "Plan":
        size = min(max(words, LANES), BLOCK)
        block_signs = signs(np.arange(0, words, size), masks).astype(np.float32)
        buckets, lanes = masks % size // LANES * LANES, masks % LANES * LANES
        return cls(size, buckets.astype(np.uint32), lanes.astype(np.uint32), block_signs)


@leaf_kernel
def _three_stages(z: Array, step: int) -> None:
    for start in range(0, len(z), 8 * step):
        for i in range(start, start + step, LANES):
            a, b, c, d = load(z, i), load(z, i + step), load(z, i + 2 * step), load(z, i + 3 * step)
            e, f, g, h = load(z, i + 4 * step), load(z, i + 5 * step), load(z, i + 6 * step), load(z, i + 7 * step)
            a, b, c, d, e, f, g, h = a + b, a - b, c + d, c - d, e + f, e - f, g + h, g - h
            a, b, c, d, e, f, g, h = a + c, b + d, a - c, b - d, e + g, f + h, e - g, f - h
            for n, value in enumerate((a + e, b + f, c + g, d + h, a - e, b - f, c - g, d - h)):
                store(z, i + n * step, value)


@leaf_kernel
def _one_stage(z: Array, step: int) -> None:
    for start in range(0, len(z), 2 * step):
        for i in range(start, start + step, LANES):
            a, b = load(z, i), load(z, i + step)
            store(z, i, a + b)
            store(z, i + step, a - b)


@leaf_kernel
def _transform(z: Array) -> None:
    """Apply the Walsh-Hadamard transform in place, except for the three stages within a vector."""
    step = LANES
    while 8 * step <= len(z):
        _three_stages(z, step)
        step *= 8
    while step < len(z):
        _one_stage(z, step)
        step *= 2


@leaf_kernel
def score_block(plan: Plan, block: int, outputs: Array, z: Array) -> None:
    """Fill z, of `plan.size`, with the dot products of the outputs and one block's words."""
    buckets = plan.buckets
    lanes = plan.lanes
    block_signs = plan.block_signs[block]
    z[:] = 0
    for j in range(len(buckets)):
        store(z, buckets[j], load(z, buckets[j]) + splat(outputs[j] * block_signs[j]) * load(_LANE_SIGNS, lanes[j]))
    _transform(z)


@leaf_kernel
def add_words(plan: Plan, block: int, z: Array, outputs: Array) -> None:
    """The transpose of `score_block`: add one block's words, weighted by z, to the outputs. Overwrites z."""
    buckets = plan.buckets
    lanes = plan.lanes
    block_signs = plan.block_signs[block]
    _transform(z)
    for j in range(len(buckets)):
        outputs[j] += block_signs[j] * total(load(z, buckets[j]) * load(_LANE_SIGNS, lanes[j]))


@leaf_kernel
def score_words(plan: Plan, outputs: Array, z: Array) -> None:
    """Fill z with the scores of all messages."""
    for block in range(len(plan.block_signs)):
        score_block(plan, block, outputs, z[block * plan.size : (block + 1) * plan.size])

"""Train all columns of a segment together, by a softmax over its words.

Weights are feature-major, so a feature's columns are contiguous and a row touches a few long runs of memory. The
column count is padded to a multiple of STRIP. Features past the end of the weights are too rare to have any.
"""

import numpy as np

from dask_ecoc.codes.hadamard import Plan, add_words, score_words
from dask_ecoc.kernels.arrays import Array, Csr, Scalar
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.simd import LANES, largest, load, maximum, splat, store, total
from dask_ecoc.learners.linear import adagrad_step, row_outputs

UNUSED = -1e9  # the offset of a word that no group has
_EASY = 0.02  # a row whose wrong words have less probability than this teaches nothing worth the update


@leaf_kernel
def exponentiate(z: Array, offsets: Array, out: Array) -> tuple[float, float]:
    """Write exp(z + offsets - their maximum), taken as (1 + t/256)^256. Return the sum and that maximum."""
    peak = splat(UNUSED)
    for i in range(0, len(z), LANES):
        peak = maximum(peak, load(z, i) + load(offsets, i))
    shift, sums = splat(1 - largest(peak) / 256), splat(0)
    for i in range(0, len(z), LANES):
        t = maximum(splat(0.875), (load(z, i) + load(offsets, i)) * splat(1 / 256) + shift)
        for _ in range(8):
            t = t * t
        store(out, i, t)
        sums = sums + t
    return total(sums), largest(peak)


@kernel
def softmax_pass(
    rows: Csr,
    messages: Array,
    importance: Array,
    plan: Plan,
    offsets: Array,
    weights: Array,
    history: Array,
    rate: Scalar,
) -> None:
    """One AdaGrad pass over the rows; `messages` holds each row's true word."""
    starts, features, values = rows
    outputs, z = np.empty(weights.shape[1], np.float32), np.empty(len(offsets), np.float32)
    scale = np.float32(1 / len(plan.buckets))
    for row in range(len(messages)):
        row_features = features[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        row_outputs(row_features, row_values, weights, outputs)
        score_words(plan, outputs, z)
        mass, _ = exponentiate(z, offsets, z)
        if z[messages[row]] > (1 - _EASY) * mass:
            continue
        z[messages[row]] -= mass
        outputs[:] = 0
        for block in range(len(plan.block_signs)):
            add_words(plan, block, z[block * plan.size : (block + 1) * plan.size], outputs)
        factor = importance[row] / mass
        for j in range(len(outputs)):
            outputs[j] *= factor
        adagrad_step(row_features, row_values, outputs, scale, rate * scale, weights, history)

"""What the linear learners and the scorer share: one sparse row against feature-major weights."""

import numpy as np

from dask_ecoc.kernels.arrays import Array, Scalar
from dask_ecoc.kernels.compiling import leaf_kernel
from dask_ecoc.kernels.simd import LANES, load, prefetch, splat, store

STRIP = 8 * LANES  # columns whose sums fit in registers; weights are padded to a multiple of it
FIRST_HISTORY = 0.01  # where AdaGrad's sums start, so that a tiny first gradient takes a small step


def padded(columns: int) -> int:
    return -(-columns // STRIP) * STRIP


@leaf_kernel
def row_outputs(features: Array, values: Array, weights: Array, outputs: Array) -> None:
    """outputs = row @ weights, for float32 or int8 weights. Features ascend; those past the weights are ignored."""
    columns = weights.shape[1]
    used = len(features)
    while used and features[used - 1] >= len(weights):
        used -= 1
    for p in range(used):
        for j in range(0, min(columns, 1024 // weights.itemsize), 64 // weights.itemsize):
            prefetch(weights, features[p] * columns + j)
    for j in range(0, columns, STRIP):
        a = b = c = d = e = f = g = h = splat(0)
        for p in range(used):
            x, i = splat(values[p]), features[p] * columns + j
            a, b = a + x * load(weights, i), b + x * load(weights, i + 8)
            c, d = c + x * load(weights, i + 16), d + x * load(weights, i + 24)
            e, f = e + x * load(weights, i + 32), f + x * load(weights, i + 40)
            g, h = g + x * load(weights, i + 48), h + x * load(weights, i + 56)
        for n, sums in enumerate((a, b, c, d, e, f, g, h)):
            store(outputs, j + n * LANES, sums)


@leaf_kernel
def adagrad_step(
    features: Array, values: Array, gradient: Array, scale: Scalar, rate: Scalar, weights: Array, history: Array
) -> None:
    """Step against the gradient of the outputs. A feature has one accumulator for all its columns."""
    energy = np.float32(0)
    columns = weights.shape[1]
    for j in range(columns):
        energy += gradient[j] * gradient[j]
    for p, feature in enumerate(features):
        if feature >= len(weights):
            break
        history[feature] += values[p] * values[p] * energy * scale
        step = splat(rate * values[p] / np.sqrt(history[feature]))
        start = feature * columns
        for j in range(0, columns, LANES):
            store(weights, start + j, load(weights, start + j) - step * load(gradient, j))

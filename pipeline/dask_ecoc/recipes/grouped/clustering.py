"""Balanced groups of similar classes, by repeated spherical 2-means on their centroids."""

import numpy as np

from dask_ecoc.kernels.arrays import Array, Csr, Sparse, csr, places_by_key
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.simd import prefetch_row

_ROUNDS, _FULL_ROUNDS = 5, 1
_SAMPLE = 4096
_AHEAD = 4
_SETTLED = 0.02  # stop when a smaller share of the classes changes side
_BISECTIONS = 24


@leaf_kernel
def _move(centroids: Csr, members: Array, wanted: Array, sides: Array, axis: Array) -> int:
    """Put members on their wanted sides of the axis, which is the sum of one side less the other. Count the moves."""
    starts, features, values = centroids
    moved = 0
    for i, member in enumerate(members):
        change = wanted[i] - sides[i]
        if change != 0:
            for p in range(starts[member], starts[member + 1]):
                axis[features[p]] += change * values[p]
            sides[i] = wanted[i]
            moved += 1
    return moved


@leaf_kernel
def _lean(centroids: Csr, members: Array, sides: Array, axis: Array, lean: Array) -> None:
    """How far each member lies along the axis. A class has no say in its own place."""
    starts, features, values = centroids
    for i, member in enumerate(members):
        prefetch_row(centroids, members[min(i + _AHEAD, len(members) - 1)])
        dot = np.float32(0)
        for p in range(starts[member], starts[member + 1]):
            dot += values[p] * (axis[features[p]] - sides[i] * values[p])
        lean[i] = dot


@leaf_kernel
def _choose_sides(lean: Array, wanted: Array) -> None:
    """Give 1 to the half of the members that lean furthest, and -1 to the others. The median is found by bisection."""
    half = (len(lean) + 1) // 2
    low = high = lean[0]
    for value in lean:
        low, high = min(low, value), max(high, value)
    low -= 1
    above = 0  # members beyond `high`, which are never more than half
    for _ in range(_BISECTIONS):
        middle = np.float32((low + high) / 2)
        count = np.int32(0)
        for i in range(len(lean)):
            count = np.int32(count + (lean[i] > middle))
        if count > half:
            low = middle
        else:
            high, above = middle, int(count)
        if count == half:
            break
    ties = half - above
    for i in range(len(lean)):
        is_tie_won = ties > 0 and low < lean[i] <= high
        ties -= is_tie_won
        wanted[i] = 2 * ((lean[i] > high) | is_tie_won) - 1


@leaf_kernel
def _halve(centroids: Csr, members: Array, axis: Array, scratch: Array) -> None:
    """Split shuffled members into two clusters, and leave each one's side in `scratch[0]`. Two of them start it."""
    wanted, sides, lean = scratch[0], scratch[1], scratch[2]
    sides[: len(members)] = 0
    axis[:] = 0
    wanted[0], wanted[1] = 1, -1
    count = 2
    for round_ in range(_ROUNDS):  # the first rounds only find the direction, so a sample will do
        moved = _move(centroids, members[:count], wanted, sides, axis)
        if count == len(members) and moved <= _SETTLED * count:
            break
        count = len(members) if round_ >= _ROUNDS - _FULL_ROUNDS else min(len(members), _SAMPLE)
        _lean(centroids, members[:count], sides, axis, lean)
        _choose_sides(lean[:count], wanted)


@kernel
def _split_level(centroids: Csr, members: Array, bounds: Array, axis: Array, scratch: Array, paths: Array) -> None:
    """Split each node of one level, whose classes are `members[bounds[n] : bounds[n + 1]]`, and lengthen the paths."""
    for node in range(len(bounds) - 1):
        own = members[bounds[node] : bounds[node + 1]]
        scratch[0, 0], scratch[0, 1] = 1, -1
        if len(own) > 2:
            _halve(centroids, own, axis, scratch)
        for i, member in enumerate(own):
            paths[member] = 2 * node + (scratch[0, i] < 0)


def tree_paths(centroids: Sparse, depth: int, rng: np.random.Generator) -> Array:
    """Cluster the classes into a balanced binary tree, and give each one's leaf, from 0 to 2**depth."""
    count, width = centroids.shape
    axis = np.empty(width, np.float32)
    scratch = np.empty((3, count + 2), np.float32)
    paths = np.zeros(count, np.int32)
    for level in range(depth):
        shuffled = rng.permutation(count).astype(np.uint32)
        places, bounds = places_by_key(paths[shuffled], 1 << level)
        _split_level(csr(centroids), shuffled[places], bounds, axis, scratch, paths)
    return paths

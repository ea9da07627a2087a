"""Balanced groups of similar classes, by repeated spherical 2-means on their centroids."""

import numpy as np

from dask_ecoc.kernels.arrays import Array, Csr, Sparse, csr
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.simd import prefetch

_ROUNDS, _FULL_ROUNDS = 8, 2
_SAMPLE = 16_384
_AHEAD = 4
_SETTLED = 0.01  # stop when a smaller share of the classes changes side


@kernel
def _move(centroids: Csr, members: Array, changes: Array, axis: Array) -> None:
    """Add each member's centroid, times its change of side, to the axis."""
    starts, features, values = centroids
    for i, member in enumerate(members):
        if changes[i] != 0:
            for p in range(starts[member], starts[member + 1]):
                axis[features[p]] += changes[i] * values[p]


@kernel
def _lean(centroids: Csr, members: Array, sides: Array, axis: Array, lean: Array) -> None:
    """How far each member lies along the axis. A class has no say in its own place."""
    starts, features, values = centroids
    for i, member in enumerate(members):
        later = starts[members[min(i + _AHEAD, len(members) - 1)]]
        for place in range(later, later + 48, 16):
            prefetch(features, place)
            prefetch(values, place)
        dot = np.float32(0)
        for p in range(starts[member], starts[member + 1]):
            dot += values[p] * (axis[features[p]] - sides[i] * values[p])
        lean[i] = dot


def _halve(centroids: Csr, members: Array, axis: Array) -> Array:
    """Reorder shuffled members so that each half is a cluster. `axis` is scratch, zero before and after."""
    sides, lean = np.zeros((2, len(members)), np.float32)
    wanted = np.array([1, -1], np.float32)
    for round_ in range(_ROUNDS):  # the first rounds only find the direction, so a sample will do
        _move(centroids, members[: len(wanted)], wanted - sides[: len(wanted)], axis)
        sides[: len(wanted)] = wanted
        count = len(members) if round_ >= _ROUNDS - _FULL_ROUNDS else min(len(members), _SAMPLE)
        _lean(centroids, members[:count], sides, axis, lean)
        order = np.argsort(-lean[:count], kind="stable")
        wanted = np.ones(count, np.float32)
        wanted[order[(count + 1) // 2 :]] = -1
        if np.count_nonzero(wanted != sides[:count]) <= _SETTLED * count and count == len(members):
            break
    axis[:] = 0
    return members[order]


def tree_paths(centroids: Sparse, depth: int, rng: np.random.Generator) -> Array:
    """Cluster the classes into a balanced binary tree, and give each one's leaf, from 0 to 2**depth."""
    rows = csr(centroids)
    axis = np.zeros(centroids.shape[1], np.float32)
    nodes = [np.arange(centroids.shape[0])]
    for _ in range(depth):
        nodes = [_halve(rows, rng.permutation(each), axis) if len(each) > 2 else each for each in nodes]
        nodes = [half for members in nodes for half in np.array_split(members, 2)]
    paths = np.empty(centroids.shape[0], np.int32)
    paths[np.concatenate(nodes)] = np.repeat(np.arange(len(nodes)), [len(members) for members in nodes])
    return paths

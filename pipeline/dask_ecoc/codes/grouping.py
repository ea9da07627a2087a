"""Balanced groups of similar classes, by repeated spherical 2-means on their centroids."""

import numpy as np

from dask_ecoc.arrays import Array, Csr, Sparse, csr, kernel, leaf_kernel

_ROUNDS = 8
_SETTLED = 0.01  # stop when a smaller share of the classes changes side


@leaf_kernel
def _add(centroids: Csr, member: int, factor: float, axis: Array) -> None:
    starts, features, values = centroids
    for p in range(starts[member], starts[member + 1]):
        axis[features[p]] += np.float32(factor) * values[p]


@kernel
def _halve(centroids: Csr, members: Array, axis: Array) -> None:
    """Reorder shuffled members so that each half is a cluster. `axis` is scratch, zero before and after."""
    starts, features, values = centroids
    count, half = len(members), (len(members) + 1) // 2
    side, lean = np.zeros(count, np.float32), np.empty(count, np.float32)
    side[0], side[-1] = 1, -1
    _add(centroids, members[0], 1, axis)
    _add(centroids, members[-1], -1, axis)
    order = np.arange(count)
    for _ in range(_ROUNDS):
        for i, member in enumerate(members):
            dot, own = np.float32(0), side[i]
            for p in range(starts[member], starts[member + 1]):
                dot += values[p] * (axis[features[p]] - own * values[p])  # a class has no say in its place
            lean[i] = -dot
        order, moved = np.argsort(lean, kind="mergesort"), 0
        for rank, place in enumerate(order):
            new = 1 if rank < half else -1
            if new != side[place]:
                _add(centroids, members[place], new - side[place], axis)
                side[place], moved = new, moved + 1
        if moved <= _SETTLED * count:
            break
    for member in members:
        for p in range(starts[member], starts[member + 1]):
            axis[features[p]] = 0
    members[:] = members[order]


def tree_paths(centroids: Sparse, depth: int, rng: np.random.Generator) -> Array:
    """Each class's leaf, from 0 to 2**depth, in a balanced binary tree."""
    rows, axis = csr(centroids), np.zeros(centroids.shape[1], np.float32)
    nodes = [np.arange(centroids.shape[0])]
    for _ in range(depth):
        for members in nodes:
            if len(members) > 2:
                rng.shuffle(members)
                _halve(rows, members, axis)
        nodes = [half for members in nodes for half in np.array_split(members, 2)]
    paths = np.empty(centroids.shape[0], np.int32)
    paths[np.concatenate(nodes)] = np.repeat(np.arange(len(nodes)), [len(members) for members in nodes])
    return paths

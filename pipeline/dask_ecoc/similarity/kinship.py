"""A similarity between classes from their places in a taxonomy."""

import numpy as np

from dask_ecoc.codes.greedy import Similarity
from dask_ecoc.kernels.arrays import Array

_NEXT = 5  # classes on each side of one, in the taxonomy's order, that it is compared with
_SIBLINGS = 0.5  # what a wholly shared path would count, on the scale of the centroids' cosines


def kinship(paths: Array) -> Similarity:
    """Pair each class with its nearest kin, by the share of the levels at which they have the same node.

    `paths` is classes by levels, from the top down.
    """
    order = np.lexsort(paths.T[::-1]).astype(np.int32)
    pairs = np.concatenate([np.stack([order[:-gap], order[gap:]], axis=1) for gap in range(1, _NEXT + 1)])
    shared = np.zeros(len(pairs), np.float32)
    for level in paths.T:
        shared += level[pairs[:, 0]] == level[pairs[:, 1]]
    return Similarity(pairs[shared > 0], shared[shared > 0] * np.float32(_SIBLINGS / paths.shape[1]))

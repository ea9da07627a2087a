"""An inverted index from features to classes. It finds the classes that share rare features with a row.

A code cannot afford weights for every rare feature, yet one of them often settles a row. A posting is 32 bits: its
weight, from 1 to 255, above its class number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import Array, Csr, Scalar, Sparse, csr, offsets_of
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.heaps import empty_heaps, replace_worst
from dask_ecoc.kernels.simd import prefetch
from dask_ecoc.parts import Batch, Part
from dask_ecoc.similarity.profiles import PEAK, Profiles

_CLASS_BITS = np.uint32(24)
_CLASS_MASK = np.uint32((1 << 24) - 1)
_LONGEST_LIST = 1024
_BUDGET = 4000  # postings read for a row, at prediction
_AHEAD = 16


@kernel
def _count(features: Array, lengths: Array) -> None:
    for feature in features:
        lengths[feature] += 1


@kernel
def _post(
    starts: Array, features: Array, values: Array, scales: Array, first: int, cursors: Array, postings: Array
) -> None:
    last = len(features) - 1
    for c in range(first, len(scales)):
        for p in range(starts[c], starts[c + 1]):
            prefetch(cursors, features[min(p + 2 * _AHEAD, last)])
            prefetch(postings, cursors[features[min(p + _AHEAD, last)]])
            weight = np.uint32(min(values[p] * scales[c] * 255 + 1, 255))
            postings[cursors[features[p]]] = weight << _CLASS_BITS | np.uint32(c)
            cursors[features[p]] += 1


def _truncated(starts: Array, postings: Array) -> tuple[Array, Array]:
    """Keep the heaviest postings of long lists, moving them up in place."""
    lengths = np.diff(starts)
    end = 0
    run = 0
    for feature in np.flatnonzero(lengths > _LONGEST_LIST):
        first = starts[feature]
        dropped = lengths[feature] - _LONGEST_LIST
        postings[first : starts[feature + 1]].partition(dropped)
        postings[end : end + first - run] = postings[run:first]
        end = end + first - run
        run = first + dropped
    postings[end : end + len(postings) - run] = postings[run:]
    return offsets_of(np.minimum(lengths, _LONGEST_LIST)).astype(np.uint32), postings[: end + len(postings) - run]


@leaf_kernel
def _affordable(starts: Array, postings: Array, features: Array, budget: Scalar) -> tuple[int, int]:
    """The span of a row's features whose lists fit the budget, taken from the rarest on."""
    last = len(features)
    while last and features[last - 1] + 1 >= len(starts):
        last -= 1
    for feature in features[:last]:
        prefetch(starts, feature)
    first = last
    while first and budget > 0:
        first -= 1
        budget -= np.int64(starts[features[first] + 1] - starts[features[first]])
        prefetch(postings, starts[features[first]])
    return first, last


@kernel
def _search(starts: Array, postings: Array, rows: Csr, budget: int, sums: Array, classes: Array, scores: Array) -> None:
    """Sum each row's postings by class, and keep the best classes in its heap.

    Sums have 16 bits, to stay in cache, and are scaled so that they cannot overflow. A second sweep clears them.
    """
    row_starts, row_features, row_values = rows
    for row in range(len(classes)):
        features = row_features[row_starts[row] : row_starts[row + 1]]
        values = row_values[row_starts[row] :]
        first, last = _affordable(starts, postings, features, budget)
        unit = 1e-9
        for p in range(first, last):
            unit += values[p] / 65536
        for p in range(first, last):
            x = np.uint32(values[p] / unit)
            for q in range(starts[features[p]], starts[features[p] + 1]):
                sums[postings[q] & _CLASS_MASK] += np.uint16(x * (postings[q] >> _CLASS_BITS) >> np.uint32(8))
        best_classes = classes[row]
        best_scores = scores[row]
        least = np.uint32(min(best_scores[0] / unit, 65535))
        for p in range(last - 1, first - 1, -1):
            for q in range(starts[features[p]], starts[features[p] + 1]):
                c = postings[q] & _CLASS_MASK
                total = sums[c]
                sums[c] = 0
                if total > least:
                    replace_worst(best_classes, best_scores, np.int64(c), np.float32(total * unit))
                    least = np.uint32(min(best_scores[0] / unit + 0.5, 65535))


@dataclass(eq=False)
class Index(Part):
    kind = "index"
    class_count: int
    starts: Array  # by feature
    postings: Array

    @classmethod
    def of(cls, profiles: Profiles, column: int = PEAK, first: int = 0) -> Self:
        """Index a table of all classes, leaving out those before `first`."""
        lengths = np.zeros(profiles.width, np.uint32)
        _count(profiles.features[profiles.starts[first] :], lengths)
        starts = offsets_of(lengths)
        postings = np.empty(starts[-1], np.uint32)
        cursors = starts.astype(np.uint32)
        values = profiles.values[:, column]
        scales = profiles.scales[:, column]
        _post(profiles.starts, profiles.features, values, scales, first, cursors, postings)
        return cls(len(profiles.classes), *_truncated(starts, postings))

    def search(self, rows: Sparse, count: int, budget: int, floors: Array | None = None) -> tuple[Array, Array]:
        """Find each row's best classes and their scores, in no order, padded with NO_CLASS. Features must ascend."""
        classes, scores = empty_heaps(rows.shape[0], count, 0)
        if floors is not None:
            scores[:] = floors[:, None]
        _search(self.starts, self.postings, csr(rows), budget, np.zeros(self.class_count, np.uint16), classes, scores)
        return classes, scores

    def apply(self, batch: Batch) -> None:
        batch.classes, _ = self.search(batch.features, min(batch.shortlist, self.class_count), _BUDGET)

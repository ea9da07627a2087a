"""An inverted index from features to classes. It finds the classes that share rare features with a row.

A code cannot afford weights for every rare feature, yet one of them often settles a row. A posting is 32 bits: its
weight, from 1 to 255, above its class number.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import Array, Csr, Scalar, Scratch, Sparse, csr, offsets_of
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.heaps import empty_heaps
from dask_ecoc.kernels.simd import prefetch
from dask_ecoc.parts import Batch, Part
from dask_ecoc.similarity.profiles import PEAK, Profiles

_CLASS_BITS = np.uint32(24)
_CLASS_MASK = np.uint32((1 << 24) - 1)
_LONGEST_LIST = 1024
_BUDGET = 2000  # postings read for a row, at prediction
_VERSION_1_BUDGET = 4000
_AHEAD = 16
_BISECTIONS = 10
_FETCHED = 64  # lists of a row, and postings of a list, that are fetched ahead


@kernel
def _count(features: Array, lengths: Array) -> None:
    for feature in features:
        lengths[feature] += 1


@kernel
def _post(table: Csr, scales: Array, column: int, classes: Array, cursors: Array, postings: Array) -> None:
    starts, features, values = table
    last = len(features) - 1
    for c in range(len(classes)):
        for p in range(starts[c], starts[c + 1]):
            prefetch(cursors, features[min(p + 2 * _AHEAD, last)])
            prefetch(postings, cursors[features[min(p + _AHEAD, last)]])
            weight = np.uint32(min(values[p, column] * scales[c, column] * 255 + 1, 255))
            postings[cursors[features[p]]] = weight << _CLASS_BITS | np.uint32(classes[c])
            cursors[features[p]] += 1


def _truncated(starts: Array, postings: Array) -> tuple[Array, Array]:
    """Keep the heaviest postings of long lists, moving them up in place."""
    lengths = np.diff(starts)
    if lengths.max(initial=0) <= _LONGEST_LIST:
        return starts.astype(np.uint32), postings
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
def _rate_lists(starts: Array, features: Array, values: Array, lengths: Array, merits: Array) -> None:
    """Give the length of each of a row's lists, and its merit: what reading it adds, against what it costs."""
    last = np.uint32(len(starts) - 1)
    for p in range(len(features)):
        lengths[p] = starts[min(features[p] + np.uint32(1), last)] - starts[min(features[p], last)]
    for p in range(len(features)):
        merits[p] = values[p] / np.sqrt(np.float32(lengths[p] + 1))


@leaf_kernel
def _least_merit(lengths: Array, merits: Array, budget: int) -> Scalar:
    """Bisect for the highest merit at which the lists that reach it use up the budget; 0 if all of them do not."""
    low = high = np.float32(0)
    for p in range(len(merits)):
        high = max(high, merits[p])
    for _ in range(_BISECTIONS):
        middle = (low + high) * np.float32(0.5)
        cost = np.int32(0)
        for p in range(len(merits)):
            cost = np.int32(cost + lengths[p] * np.int32(merits[p] >= middle))
        if cost >= budget:
            low = middle
        else:
            high = middle
    return low


@leaf_kernel
def _choose_lists(lengths: Array, merits: Array, budget: int, by_merit: bool, chosen: Array) -> int:
    """Write the places of the lists to read, the rarest feature first, until they exceed the budget. Count them."""
    least = np.float32(0)
    if by_merit:
        least = _least_merit(lengths, merits, budget)
        budget += _LONGEST_LIST  # the bisection is rough, and the best list may come last
    count = 0
    for p in range(len(merits) - 1, -1, -1):
        chosen[count] = p
        is_chosen = (merits[p] >= least) & (lengths[p] > 0) & (budget > 0)
        count += is_chosen
        budget -= lengths[p] * is_chosen
    return count


@leaf_kernel
def _add_list(
    postings: Array, start: Scalar, stop: Scalar, x: Scalar, sums: Array, met: Array, count: Scalar
) -> Scalar:
    """Add one feature's postings, times x, to their classes' sums. Classes that had none yet go on the list `met`."""
    for q in range(start, stop):
        c = postings[q] & _CLASS_MASK
        met[count] = c
        count += np.uint64(sums[c] == 0)  # no branch: it could not be predicted
        sums[c] += np.uint16(x * (postings[q] >> _CLASS_BITS) >> np.uint32(8))
    return count


@leaf_kernel
def _bar(totals: Array, wanted: int, floor: Scalar) -> tuple[Scalar, int]:
    """Bisect for the least bar, from `floor` up, that at most `wanted` totals exceed. Give it and their count."""
    low, high, above = np.int64(floor), np.int64(65535), 0
    while low < high:
        middle = np.uint16((low + high) // 2)
        count = np.uint16(0)
        for i in range(len(totals)):
            count = np.uint16(count + (totals[i] > middle))
        if count > wanted:
            low = np.int64(middle) + 1
        else:
            high, above = np.int64(middle), int(count)
            if count == wanted:
                break
    return np.uint16(high), above


@leaf_kernel
def _keep_best(met: Array, totals: Array, unit: float, classes: Array, scores: Array) -> None:
    """Write the classes with the largest totals, if those are above the floor that `scores` holds."""
    floor = np.uint16(min(scores[0] / unit, 65535))
    bar, above = _bar(totals, len(classes), floor)
    ties = len(classes) - above if bar > floor else 0
    end = 0
    for i in range(len(totals)):
        if totals[i] >= bar and (totals[i] > bar or ties > 0):
            ties -= totals[i] == bar
            classes[end] = met[i]
            scores[end] = totals[i] * unit
            end += 1


@kernel
def _search(
    starts: Array,
    postings: Array,
    rows: Csr,
    budget: int,
    by_merit: bool,
    allowed: Array,
    sums: Array,
    classes: Array,
    scores: Array,
) -> None:
    """Sum each row's postings by class, and keep the best classes, of those that `allowed` marks unless it is empty.

    Sums have 16 bits, to stay in cache, and are scaled so that they cannot overflow. Reading them out clears them.
    """
    row_starts, row_features, row_values = rows
    longest: Scalar = 1
    for row in range(len(classes)):
        longest = max(longest, np.int64(row_starts[row + 1] - row_starts[row]))
    lengths, chosen, merits = np.empty(longest, np.int32), np.empty(longest, np.uint32), np.empty(longest, np.float32)
    met = np.empty(budget + 2 * _LONGEST_LIST + 1, np.uint32)
    totals = np.empty(len(met), np.uint16)
    for row in range(len(classes)):
        later = min(row + 1, len(classes) - 1)
        for p in range(max(row_starts[later], row_starts[later + 1] - _FETCHED), row_starts[later + 1]):
            prefetch(starts, row_features[p])
        features = row_features[row_starts[row] : row_starts[row + 1]]
        values = row_values[row_starts[row] :]
        _rate_lists(starts, features, values, lengths, merits)
        best = chosen[: _choose_lists(lengths[: len(features)], merits[: len(features)], budget, by_merit, chosen)]
        unit = 1e-9
        for p in best:
            unit += values[p] / 65536
            for place in range(0, min(lengths[p], _FETCHED), 16):
                prefetch(postings, starts[features[p]] + place)
        count = np.uint64(0)
        for p in best:
            x = np.uint32(values[p] / unit)
            count = _add_list(postings, starts[features[p]], starts[features[p] + 1], x, sums, met, count)
        for i in range(count):
            totals[i] = sums[met[i]]
            sums[met[i]] = 0
        for i in range(count if len(allowed) else np.uint64(0)):
            totals[i] *= allowed[met[i]]
        _keep_best(met, totals[:count], unit, classes[row], scores[row])


@dataclass(eq=False)
class Index(Part):
    kind = "index"
    version = 2
    class_count: int
    starts: Array  # by feature
    postings: Array
    by_merit: bool = True  # or else a row's budget goes to its rarest features, which suits only short rows

    @classmethod
    def of(cls, profiles: Profiles, column: int = PEAK) -> Self:
        return cls.of_blocks(lambda: [profiles], column)

    @classmethod
    def of_blocks(cls, blocks: Callable[[], Iterable[Profiles]], column: int = PEAK) -> Self:
        """Index one kind of value in blocks of profiles that are equally wide. Only one is held at a time."""
        lengths = None
        for block in blocks():
            lengths = np.zeros(block.width, np.uint32) if lengths is None else lengths
            _count(block.features, lengths)
        assert lengths is not None
        starts = offsets_of(lengths)
        postings = np.empty(starts[-1], np.uint32)
        cursors = starts.astype(np.uint32)
        for block in blocks():
            _post((block.starts, block.features, block.values), block.scales, column, block.classes, cursors, postings)
        return cls(int(block.classes[-1]) + 1, *_truncated(starts, postings))

    @cached_property
    def _sums(self) -> Scratch:
        return Scratch()

    def search(
        self, rows: Sparse, count: int, budget: int, floors: Array | None = None, allowed: Array | None = None
    ) -> tuple[Array, Array]:
        """Find each row's best classes and their scores, in no order, padded with NO_CLASS. Features must ascend."""
        classes, scores = empty_heaps(rows.shape[0], count, 0)
        if floors is not None:
            scores[:] = floors[:, None]
        sums = self._sums.array(self.class_count, np.uint16)
        marks = np.empty(0, bool) if allowed is None else allowed
        _search(self.starts, self.postings, csr(rows), budget, self.by_merit, marks, sums, classes, scores)
        return classes, scores

    def apply(self, batch: Batch) -> None:
        budget = _BUDGET if self.by_merit else _VERSION_1_BUDGET
        batch.classes, _ = self.search(
            batch.features, min(batch.shortlist, self.class_count), budget, allowed=batch.allowed
        )

"""What is known of each class, on the features that its rows have: their centroid, their peak values, and its expert.

Entries are class-major and in no order within a class. To use a class, each of its features' slots in one wide array
is set to the entry's place. The array is never cleared, because a place outside the class's range means "absent".
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from dask_ecoc.kernels.arrays import (
    Array,
    Csr,
    Sparse,
    csr,
    kept_offsets,
    largest_entries,
    offsets_of,
    places_by_key,
    row_lengths,
    sparse,
)
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.simd import prefetch_row
from dask_ecoc.storage.packing import concatenated

CENTROID, PEAK, EXPERT = range(3)

_AHEAD = 4


class Pool(NamedTuple):
    """For every feature that a class's rows have, its sum and its peak. Entries are in no order within a class."""

    starts: Array  # int64, by class
    features: Array  # uint32
    sums: Array
    peaks: Array
    experts: Array  # weights that were learned earlier; 0 for a feature that is new to its class

    @classmethod
    def empty(cls, classes: int, room: int = 0) -> Self:
        values = (np.empty(room, np.float32) for _ in range(3))
        return cls(np.zeros(classes + 1, np.int64), np.empty(room, np.uint32), *values)

    def only(self, kept: Array) -> "Pool":
        """Keep the entries that a mask marks."""
        places = np.flatnonzero(kept)
        return Pool(kept_offsets(self.starts, places), *(each[places] for each in self[1:]))


@kernel
def _pool(rows: Csr, weights: Array, order: Array, bounds: Array, slots: Array, old: Pool, new: Pool) -> None:
    """Fill `new` with each class's `old` entries, and add its rows, which are `order[bounds[c] : bounds[c + 1]]`.

    A feature's slot holds its place in `new` plus one. It is never cleared: a place before the class's means "absent".
    """
    row_starts, row_features, row_values = rows
    starts, features, sums, peaks, experts = new
    end = np.uint32(0)
    one = np.uint32(1)
    for c in range(len(bounds) - 1):
        first = end
        for p in range(old.starts[c], old.starts[c + 1]):
            features[end] = old.features[p]
            sums[end] = old.sums[p]
            peaks[end] = old.peaks[p]
            experts[end] = old.experts[p]
            end = np.uint32(end + one)
            slots[old.features[p]] = end
        for n in range(bounds[c], bounds[c + 1]):
            row = order[n]
            prefetch_row(rows, order[min(n + _AHEAD, len(order) - 1)])
            for p in range(row_starts[row], row_starts[row + 1]):
                feature = row_features[p]
                features[end] = feature  # a free entry is made ready in any case: a branch could not be predicted
                sums[end] = peaks[end] = experts[end] = 0
                is_new = slots[feature] <= first
                end = np.uint32(end + np.uint32(is_new))
                slots[feature] = max(slots[feature], end * np.uint32(is_new))
                place = np.uint32(slots[feature] - one)
                sums[place] += weights[row] * row_values[p]
                peaks[place] = max(peaks[place], row_values[p])
        starts[c + 1] = end


def pooled(rows: Sparse, owners: Array, weights: Array, old: Pool) -> Pool:
    """Add weighted rows to a pool. `owners` gives each row's class."""
    count = len(old.starts) - 1
    new = Pool.empty(count, len(old.features) + rows.nnz + 1)
    _pool(csr(rows), weights, *places_by_key(owners, count), np.zeros(rows.shape[1], np.uint32), old, new)
    return Pool(new.starts, *(each[: new.starts[-1]] for each in new[1:]))


@leaf_kernel
def set_slots(features: Array, first: int, last: int, slots: Array) -> None:
    for place in range(np.uint64(first), np.uint64(last)):
        slots[features[place]] = place + np.uint64(1)


@kernel
def _store(starts: Array, given: Array, limit: float, column: int, values: Array, scales: Array) -> None:
    """Store one kind of value, scaled so that each class's largest is `limit`. Whole numbers are rounded."""
    for c in range(len(scales)):
        own = given[starts[c] : starts[c + 1]]
        stored = values[starts[c] : starts[c + 1]]
        top = np.float32(1e-20)
        for p in range(len(own)):
            top = max(top, abs(own[p]))
        scales[c, column] = top / limit
        factor = np.float32(limit) / top
        for p in range(len(own)):
            stored[p, column] = np.rint(own[p] * factor) if limit > 1 else own[p] * factor


@dataclass(eq=False)
class Profiles:
    """A table of all classes, or a block of some of them."""

    width: int
    classes: Array  # the number of each class here, ascending
    sizes: Array  # by class: rows learned
    starts: Array
    features: Array
    values: Array  # entries by 3; int8 or float32
    scales: Array  # classes by 3

    @classmethod
    def of(
        cls, rows: Sparse, owners: Array, weights: Array, classes: Array, sizes: Array, most: int, quantise: bool
    ) -> Self:
        """Make profiles from the classes' rows.

        `owners` gives each row's place in `classes`. A class keeps the `most` heaviest features of its centroid.
        """
        pool = pooled(rows, owners, weights, Pool.empty(len(classes)))
        pool = pool.only(largest_entries(pool.starts, pool.sums, most)[1])
        return cls.of_pool(pool, rows.shape[1], classes, sizes, quantise)

    @classmethod
    def of_pool(cls, pool: Pool, width: int, classes: Array, sizes: Array, quantise: bool) -> Self:
        values = np.empty((len(pool.features), 3), np.int8 if quantise else np.float32)
        scales = np.empty((len(classes), 3), np.float32)
        profiles = cls(width, classes, sizes, pool.starts, pool.features, values, scales)
        for column, given in ((CENTROID, pool.sums), (PEAK, pool.peaks), (EXPERT, pool.experts)):
            profiles.set_column(column, given)
        scales[:, CENTROID] /= np.maximum(row_lengths(pool.starts, pool.sums), np.float32(1e-20))
        return profiles

    @classmethod
    def joined(cls, blocks: Iterable[Self]) -> Self:
        """Join consecutive blocks."""
        fields = concatenated(vars(block) | {"starts": np.diff(block.starts)} for block in blocks)
        fields["starts"] = offsets_of(fields["starts"])
        return cls(**fields)

    def as_pool(self, masses: Array) -> Pool:
        """Undo `of_pool`, so that rows can be added. `masses` are the lengths that the classes' sums had."""
        sums = self.entry_values(CENTROID) * np.repeat(masses, np.diff(self.starts))
        return Pool(self.starts, self.features, sums, self.entry_values(PEAK), self.entry_values(EXPERT))

    def only(self, kept: Array) -> Self:
        """Keep the entries that a mask marks."""
        places = np.flatnonzero(kept)
        values = self.values.take(places, axis=0)
        return replace(self, starts=kept_offsets(self.starts, places), features=self.features[places], values=values)

    def set_column(self, column: int, given: Array) -> None:
        _store(self.starts, given, 127.0 if self.values.dtype == np.int8 else 1.0, column, self.values, self.scales)

    def entry_values(self, column: int, span: slice = slice(None)) -> Array:
        """One kind of value, for each entry of a span of the classes."""
        first, last, _ = span.indices(len(self.classes))
        factors = np.repeat(self.scales[span, column], np.diff(self.starts[first : last + 1]))
        factors *= self.values[self.starts[first] : self.starts[last], column]
        return factors

    def column(self, column: int, span: slice = slice(None)) -> Sparse:
        """One kind of value, for a span of the classes, as a matrix of its own."""
        first, last, _ = span.indices(len(self.classes))
        starts = self.starts[first : last + 1]
        features = self.features[starts[0] : starts[-1]].copy()
        return sparse(starts - starts[0], features, self.entry_values(column, span), self.width)

"""What is known of each class, on the features that its rows have: their centroid, their peak values, and its expert.

Entries are class-major and in no order within a class. To use a class, each of its features' slots in one wide array
is set to the entry's place. The array is never cleared, because a place outside the class's range means "absent".
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import (
    Array,
    Sparse,
    kept_offsets,
    largest_entries,
    offsets_of,
    row_lengths,
    sparse,
)
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.similarity.pooling import Pool, pooled

CENTROID, PEAK, EXPERT = range(3)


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
    def joined(cls, blocks: Iterable[Self], entries: int) -> Self:
        """Join consecutive blocks, which have so many entries in all. Only one of them is held at a time."""
        features = np.empty(entries, np.uint32)
        values = None
        by_class = []
        width = end = 0
        for block in blocks:
            values = np.empty((entries, 3), block.values.dtype) if values is None else values
            some = slice(end, end + len(block.features))
            features[some] = block.features
            values[some] = block.values
            by_class.append((block.classes.copy(), block.sizes.copy(), np.diff(block.starts), block.scales.copy()))
            width = max(width, block.width)
            end = some.stop
        assert values is not None
        classes, sizes, lengths, scales = map(np.concatenate, zip(*by_class))
        return cls(width, classes, sizes, offsets_of(lengths), features, values, scales)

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

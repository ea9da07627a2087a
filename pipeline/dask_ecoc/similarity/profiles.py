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
    Csr,
    Scalar,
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
from dask_ecoc.kernels.simd import prefetch, prefetch_row
from dask_ecoc.similarity.pooling import Pool, pooled

CENTROID, PEAK, EXPERT = range(3)
MATCHES = ("centroid", "peak", "expert", "covered", "matched", "mass")  # what `Profiles.match` measures
_SUMS = len(MATCHES)
_AHEAD = 4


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


@leaf_kernel
def _match_part(values: Array, slots: Array, first: Scalar, rows: Csr, part: Scalar) -> tuple[Scalar, ...]:
    """One part of a row against the class whose `values` these are, and whose first place is `first`."""
    starts, features, row_values = rows
    count, one = np.uint64(len(values)), np.uint64(1)
    centroid = peak = expert = covered = matched = mass = np.float32(0)
    for p in range(starts[part], starts[part + one]):
        place = np.uint64(slots[features[p]]) - first - one
        present = np.float32(place < count)  # no branch: it could not be predicted
        x = row_values[p] * present
        place = min(place, count - one)
        centroid += x * np.float32(values[place, CENTROID])
        peak += x * np.float32(values[place, PEAK])
        expert += x * np.float32(values[place, EXPERT])
        covered = covered + x * x
        matched = matched + present
        mass = mass + row_values[p] * row_values[p]
    return centroid, peak, expert, covered, matched / np.float32(max(starts[part + one] - starts[part], one)), mass


@kernel
def _match(
    table: Csr, scales: Array, rows: Csr, parts: int, pairs: Array, bounds: Array, slots: Array, found: Array
) -> None:
    """Fill `found` with the matches of each pair of a row and a listed class.

    Pairs of a row and a class are visited class by class, so each class's slots are set once a batch.
    """
    starts, features, values = table
    size = np.uint32(len(found) * parts // (len(rows[0]) - 1))
    for c in range(len(bounds) - 1):
        if bounds[c] == bounds[c + 1] or starts[c] == starts[c + 1]:
            continue
        set_slots(features, starts[c], starts[c + 1], slots)
        own = values[starts[c] : starts[c + 1]]
        for n in range(bounds[c], bounds[c + 1]):
            later = pairs[min(n + _AHEAD, len(pairs) - 1)]
            prefetch_row(rows, np.int64(later // size) * parts)
            for place in range(0, found.shape[1] + 16, 16):
                prefetch(found, later * found.shape[1] + place)
            pair = pairs[n]
            first_part = np.int64(pairs[n] // size) * parts
            for part in range(parts):
                sums = _match_part(own, slots, np.uint64(starts[c]), rows, np.uint64(first_part + part))
                for k in range(3):
                    found[pair, _SUMS * part + k] = sums[k] * scales[c, k]
                    found[pair, _SUMS * part + 3 + k] = sums[3 + k]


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

    def match(self, rows: Sparse, classes: Array) -> Array:
        """Match rows with the classes listed for them: rows by classes by (the row's parts times MATCHES).

        `rows` may hold each row in several consecutive parts. A part's sums are its dot products with the centroid, the
        peaks and the expert; its square and the share of its features that the class has; and its whole square.
        """
        parts = rows.shape[0] // len(classes)
        slots = np.zeros(max(self.width, rows.shape[1]), np.uint32)
        found = np.zeros((classes.size, _SUMS * parts), np.float32)
        table = (self.starts, self.features, self.values)
        pairs = places_by_key(classes.ravel(), len(self.classes))
        _match(table, self.scales, csr(rows), parts, *pairs, slots, found)
        return found.reshape(*classes.shape, -1)

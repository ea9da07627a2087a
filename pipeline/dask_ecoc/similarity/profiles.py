"""What is known of each class, on the features that its rows have: their centroid, their peak values, and its expert.

Entries are class-major and in no order within a class. To use a class, each of its features' slots in one wide array
is set to the entry's place. The array is never cleared, because a place outside the class's range means "absent".
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import (
    Array,
    Csr,
    Scalar,
    Sparse,
    csr,
    largest_entries,
    offsets_of,
    places_by_key,
    sparse,
    unit_rows,
)
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.simd import prefetch

CENTROID, PEAK, EXPERT = range(3)
MATCHES = ("centroid", "peak", "expert", "covered", "matched", "mass")  # what `Profiles.match` measures
_SUMS = len(MATCHES)
_AHEAD = 4


@leaf_kernel
def set_slots(features: Array, first: int, last: int, slots: Array) -> None:
    for place in range(np.uint64(first), np.uint64(last)):
        slots[features[place]] = place + np.uint64(1)


@leaf_kernel
def prefetch_row(rows: Csr, row: Scalar) -> None:
    starts, features, values = rows
    for place in range(starts[row], starts[row] + 48, 16):
        prefetch(features, place)
        prefetch(values, place)


@kernel
def _pool(rows: Csr, weights: Array, order: Array, bounds: Array, slots: Array, pooled: Csr, peaks: Array) -> None:
    """Sum and maximum of each class's rows, which are `order[bounds[c] : bounds[c + 1]]`."""
    row_starts, row_features, row_values = rows
    starts, features, sums = pooled
    end = 0
    for c in range(len(bounds) - 1):
        for n in range(bounds[c], bounds[c + 1]):
            row = order[n]
            prefetch_row(rows, order[min(n + _AHEAD, len(order) - 1)])
            for p in range(row_starts[row], row_starts[row + 1]):
                feature = row_features[p]
                if slots[feature] <= starts[c]:
                    features[end] = feature
                    sums[end] = 0
                    peaks[end] = 0
                    slots[feature] = end + 1
                    end += 1
                place = slots[feature] - 1
                sums[place] += weights[row] * row_values[p]
                peaks[place] = max(peaks[place], row_values[p])
        starts[c + 1] = end


@kernel
def _store(starts: Array, given: Array, limit: float, rounding: float, values: Array, scales: Array) -> None:
    for c in range(len(scales)):
        top = np.float32(1e-20)
        for p in range(starts[c], starts[c + 1]):
            top = max(top, abs(given[p]))
        scales[c] = top / limit
        for p in range(starts[c], starts[c + 1]):
            values[p] = given[p] / top * limit + np.sign(given[p]) * rounding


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


@kernel
def _copy_classes(source_starts: Array, source: Array, wanted: Array, places: Array, target: Array) -> None:
    for i, c in enumerate(wanted):
        piece = source[source_starts[c] : source_starts[c + 1]]
        copy = target[places[i] :]
        for p in range(len(piece)):
            copy[p] = piece[p]


@dataclass(eq=False)
class Profiles:
    """A table of all classes, or a block of some of them."""

    width: int
    classes: Array  # the number of each class here, ascending
    sizes: Array  # by class: rows in the training input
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
        starts = np.zeros(len(classes) + 1, np.int64)
        features = np.empty(rows.nnz, np.uint32)
        sums = np.empty(rows.nnz, np.float32)
        peaks = np.empty(rows.nnz, np.float32)
        slots = np.zeros(rows.shape[1], np.uint32)
        _pool(csr(rows), weights, *places_by_key(owners, len(classes)), slots, (starts, features, sums), peaks)
        features, sums, peaks = (each[: starts[-1]] for each in (features, sums, peaks))
        if np.diff(starts).max(initial=0) > most:
            starts, kept = largest_entries(starts, sums, most)
            features = features[kept]
            sums = sums[kept]
            peaks = peaks[kept]
        values = np.zeros((len(features), 3), np.int8 if quantise else np.float32)
        profiles = cls(rows.shape[1], classes, sizes, starts, features, values, np.zeros((len(classes), 3), np.float32))
        profiles.set_column(CENTROID, unit_rows(sparse(starts, features, sums, rows.shape[1])).data)
        profiles.set_column(PEAK, peaks)
        return profiles

    @classmethod
    def assemble(cls, blocks: Callable[[], Iterable[Self]]) -> Self:
        """Join blocks, read one at a time, into a table of all classes. A later block's classes win."""
        lasts, widths, kinds = zip(*((each.classes.max(initial=0), each.width, each.values.dtype) for each in blocks()))
        count = 1 + int(max(lasts))
        source, lengths = np.empty(count, np.int32), np.empty(count, np.int64)
        sizes, scales = np.empty(count, np.int64), np.empty((count, 3), np.float32)
        for n, block in enumerate(blocks()):
            source[block.classes] = n
            lengths[block.classes] = np.diff(block.starts)
            sizes[block.classes], scales[block.classes] = block.sizes, block.scales
        starts = offsets_of(lengths)
        features, values = np.empty(starts[-1], np.uint32), np.empty((starts[-1], 3), kinds[0])
        for n, block in enumerate(blocks()):
            wanted = np.flatnonzero(source[block.classes] == n)
            places = starts[block.classes[wanted]]
            _copy_classes(block.starts, block.features, wanted, places, features)
            _copy_classes(3 * block.starts, block.values.reshape(-1), wanted, 3 * places, values.reshape(-1))
        return cls(max(widths), np.arange(count, dtype=np.int32), sizes, starts, features, values, scales)

    def set_column(self, column: int, given: Array) -> None:
        limit, rounding = (127.0, 0.5) if self.values.dtype == np.int8 else (1.0, 0.0)
        _store(self.starts, given, limit, rounding, self.values[:, column], self.scales[:, column])

    def column(self, column: int, span: slice = slice(None)) -> Sparse:
        """One kind of value, for a span of the classes, as a matrix of its own."""
        first, last, _ = span.indices(len(self.classes))
        starts = self.starts[first : last + 1]
        entries = slice(self.starts[first], self.starts[last])
        values = self.values[entries, column] * np.repeat(self.scales[span, column], np.diff(starts))
        return sparse(starts - starts[0], self.features[entries].copy(), values, self.width)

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

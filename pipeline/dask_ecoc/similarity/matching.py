"""Match rows with the profiles of the classes that are listed for them.

A row may come in several consecutive parts, each of which has its own MATCHES. A pair of a row and a class is matched
in one of two ways, by their lengths alone, so that the result does not depend on the other rows:

- A short profile is scanned for the row's features, which are in a hash table that stays in the first-level cache.
- A long one is spread over a wide array, once for all the rows that list it, in which their features are looked up.
"""

from typing import NamedTuple

import numpy as np

from dask_ecoc.kernels.arrays import Array, Csr, Scalar, Scratch, Sparse, csr
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.simd import LANES, load, prefetch, splat, store
from dask_ecoc.similarity.profiles import CENTROID, EXPERT, PEAK, Profiles, set_slots

# A part's dot products with the centroid, the peaks and the expert; its square and the share of its features that the
# class has; and its whole square.
MATCHES = ("centroid", "peak", "expert", "covered", "matched", "mass")

COVERED, _MATCHED, _MASS = 3, 4, 5
_SUMS = len(MATCHES)
_PRESENT, _WIDE = 3, 4  # of a long profile's copy
_AHEAD = 4
_BUCKETS = 1 << 13
_BUCKET_MASK = np.uint32(_BUCKETS - 1)
_SCANNED_A_VALUE, _SCANNED_ANYWAY = 3, 200  # a profile is short up to so many entries for a row's values, plus these
_FETCHED = 256  # entries of a profile or a row that are fetched ahead


class _RowTable(NamedTuple):
    """One row's values, hashed by feature. They are numbered from 1, and 0 ends a chain."""

    is_used: Array  # by bucket; bytes, which take less of the cache than `heads`
    heads: Array  # by bucket
    links: Array  # by value, like the rest: the next in its bucket
    features: Array
    values: Array
    columns: Array  # where its part's sums begin
    part_sums: Array  # by part: the inverse of its length, and its square


@leaf_kernel
def _enter_row(rows: Csr, first_part: int, table: _RowTable) -> int:
    """Put a row in an empty table, and count its values."""
    starts, features, values = rows
    number = 0
    for part in range(len(table.part_sums)):
        start, stop = starts[first_part + part], starts[first_part + part + 1]
        mass = np.float32(0)
        for p in range(start, stop):
            number += 1
            bucket = features[p] & _BUCKET_MASK
            table.links[number] = table.heads[bucket] if table.is_used[bucket] else 0
            table.heads[bucket] = number
            table.is_used[bucket] = 1
            table.features[number] = features[p]
            table.values[number] = values[p]
            table.columns[number] = _SUMS * part
            mass += values[p] * values[p]
        table.part_sums[part, 0] = 1 / (stop - start) if stop > start else 0
        table.part_sums[part, 1] = mass
    return number


@leaf_kernel
def _scan(features: Array, values: Array, scales: Array, table: _RowTable, hits: Array, sums: Array) -> None:
    """Match the table's row with one profile."""
    count = np.uint64(0)
    for p in range(len(features)):
        hits[count] = p
        count += table.is_used[features[p] & _BUCKET_MASK]  # no branch: it could not be predicted
    for p in hits[:count]:
        number = table.heads[features[p] & _BUCKET_MASK]
        while number and table.features[number] != features[p]:
            number = table.links[number]
        if number:
            x = table.values[number]
            own = sums[table.columns[number] :]
            own[CENTROID] += x * np.float32(values[p, CENTROID])
            own[PEAK] += x * np.float32(values[p, PEAK])
            own[EXPERT] += x * np.float32(values[p, EXPERT])
            own[COVERED] += x * x
            own[_MATCHED] += np.float32(1)
    for part in range(len(table.part_sums)):
        for kind in range(3):
            sums[_SUMS * part + kind] *= scales[kind]
        sums[_SUMS * part + _MATCHED] *= table.part_sums[part, 0]
        sums[_SUMS * part + _MASS] = table.part_sums[part, 1]


@leaf_kernel
def _prefetch_profile(profiles: Csr, scales: Array, c: int) -> None:
    starts, features, values = profiles
    stop = min(starts[c + 1], starts[c] + _FETCHED)
    for place in range(starts[c], stop, 16):
        prefetch(features, place)
        prefetch(values, 3 * place)
    prefetch(scales, 3 * c)


@kernel
def _match_short(profiles: Csr, scales: Array, rows: Csr, classes: Array, long: Array, found: Array) -> int:
    """Go row by row, matching the short profiles. List the other pairs in `long`, and count them.

    A listed pair is one number: its class, above its place in `classes`.
    """
    starts, features, values = profiles
    parts = found.shape[2] // _SUMS
    longest: Scalar = 0
    for row in range(len(classes)):
        longest = max(longest, np.int64(rows[0][(row + 1) * parts] - rows[0][row * parts]))
    links, row_features, columns = np.empty((3, longest + 1), np.uint32)
    table = _RowTable(
        np.zeros(_BUCKETS, np.uint8),
        np.empty(_BUCKETS, np.uint32),
        links,
        row_features,
        np.empty(longest + 1, np.float32),
        columns,
        np.empty((parts, 2), np.float32),
    )
    hits = np.empty(_SCANNED_A_VALUE * longest + _SCANNED_ANYWAY + 1, np.uint32)
    count = 0
    for row in range(len(classes)):
        listed = classes[row]
        for c in listed:
            prefetch(starts, c)
        length = _enter_row(rows, row * parts, table)
        for i, c in enumerate(listed):
            _prefetch_profile(profiles, scales, listed[min(i + 2, len(listed) - 1)])
            start, stop = starts[c], starts[c + 1]
            if stop - start > _SCANNED_A_VALUE * length + _SCANNED_ANYWAY:
                long[count] = np.int64(c) << 32 | row * len(listed) + i
                count += 1
            elif start < stop:
                _scan(features[start:stop], values[start:stop], scales[c], table, hits, found[row, i])
        for feature in table.features[1 : length + 1]:
            table.is_used[feature & _BUCKET_MASK] = 0
    return count


@leaf_kernel
def _widen(values: Array, wide: Array) -> None:
    """Copy a profile's values, with a 1 beside each entry's three. Zeros follow, for the features that it lacks."""
    for p in range(len(values)):
        wide[p, CENTROID], wide[p, PEAK], wide[p, EXPERT] = values[p, CENTROID], values[p, PEAK], values[p, EXPERT]
        wide[p, _PRESENT] = 1
    for column in range(_WIDE):
        wide[len(values), column] = 0


@leaf_kernel
def _look_up(wide: Array, slots: Array, span: tuple[Scalar, Scalar], rows: Csr, part: Scalar, sums: Array) -> Scalar:
    """Sum the `wide` values of a part's features: times the row's, times their squares, and alone. Give its square.

    `span` is the slot of the class's first entry, and the count of its entries.
    """
    starts, features, row_values = rows
    first, count = span
    products = squares = plain = splat(0)
    mass = np.float32(0)
    for p in range(starts[part], starts[part + np.uint64(1)]):
        values = load(wide, _WIDE * min(np.uint32(slots[features[p]] - first), count))
        x = splat(row_values[p])
        products, squares, plain = products + x * values, squares + x * x * values, plain + values
        mass += row_values[p] * row_values[p]
    store(sums, 0, products)
    store(sums, LANES, squares)
    store(sums, 2 * LANES, plain)
    return mass


@kernel
def _match_long(profiles: Csr, scales: Array, rows: Csr, pairs: Array, slots: Array, found: Array) -> None:
    """Go class by class, through the sorted `pairs` that `_match_short` has listed."""
    starts, features, values = profiles
    row_starts, row_features, row_values = rows
    size = np.uint32(found.shape[1])
    parts = found.shape[2] // _SUMS
    most = 0
    for pair in pairs:
        most = max(most, starts[(pair >> 32) + 1] - starts[pair >> 32])
    wide = np.zeros((most + LANES // _WIDE, _WIDE), values.dtype)  # a load takes more than one entry
    sums = np.empty((3, LANES), np.float32)
    c = -1
    for n in range(len(pairs)):
        if pairs[n] >> 32 != c:
            c = pairs[n] >> 32
            set_slots(features, starts[c], starts[c + 1], slots)
            _widen(values[starts[c] : starts[c + 1]], wide)
        later = np.uint32(pairs[min(n + _AHEAD, len(pairs) - 1)])
        start = np.int64(later // size) * parts
        for place in range(row_starts[start], min(row_starts[start + parts], row_starts[start] + _FETCHED), 16):
            prefetch(row_features, place)
            prefetch(row_values, place)
        for place in range(0, found.shape[2] + 16, 16):
            prefetch(found, later * found.shape[2] + place)
        row, i = np.uint32(pairs[n]) // size, np.uint32(pairs[n]) % size
        span = np.uint32(starts[c] + 1), np.uint32(starts[c + 1] - starts[c])
        for part in range(parts):
            at, column = np.int64(row) * parts + part, _SUMS * part
            found[row, i, column + _MASS] = _look_up(wide, slots, span, rows, np.uint64(at), sums)
            for kind in range(3):
                found[row, i, column + kind] = sums[0, kind] * scales[c, kind]
            found[row, i, column + COVERED] = sums[1, _PRESENT]
            length = int(np.int64(row_starts[at + 1] - row_starts[at]))
            found[row, i, column + _MATCHED] = sums[2, _PRESENT] / np.float32(max(length, 1))


def match(profiles: Profiles, rows: Sparse, classes: Array, scratch: Scratch | None = None) -> Array:
    """Give the matches as rows by listed classes by (the row's parts times MATCHES). An empty profile has zeros.

    A `scratch` must only ever serve these profiles.
    """
    parts = rows.shape[0] // len(classes)
    found = np.zeros((*classes.shape, _SUMS * parts), np.float32)
    table = (profiles.starts, profiles.features, profiles.values)
    entries = csr(rows)
    long = np.empty(classes.size, np.int64)
    if count := _match_short(table, profiles.scales, entries, classes, long, found):
        long[:count].sort()
        slots = (scratch or Scratch()).array(max(profiles.width, rows.shape[1]), np.uint32)
        _match_long(table, profiles.scales, entries, long[:count], slots, found)
    return found

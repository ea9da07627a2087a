"""The numbers of rows as one plain matrix, whether they came as numeric columns or as sparse entries."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_ecoc.features.census import Census, Layout
from dask_ecoc.features.keys import GIVEN, KIND_BITS, has_gaps, numbered, numeric_rows
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.storage.packing import list_parts

_PROBE_ROWS = 32


class DenseRows(NamedTuple):
    """The numeric columns come first, then one column for each sparse index. NaN is a missing number."""

    matrix: Array  # float32
    indices: Array  # ascending; a hashed one has only the bits that a feature's key holds

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        """Take rows in the readers' schema, without text."""
        layout = Layout.of(rows)
        if not layout.given:
            return cls(numeric_rows(rows), np.empty(0, np.int64))
        starts, entries = list_parts(rows["indices"])
        distinct, places = numbered(entries)
        indices, order = np.unique(distinct << KIND_BITS >> KIND_BITS, return_inverse=True)
        values = list_parts(rows["values"])[1]
        columns = (layout.numbers + order).astype(np.int32)[places]
        matrix = sp.csr_array((values, columns, starts), (len(rows), layout.numbers + len(indices))).toarray()
        if layout.numbers:
            matrix[:, : layout.numbers] = numeric_rows(rows)
        return cls(matrix, indices)

    @property
    def numbers(self) -> int:
        """How many numeric columns there are."""
        return int(self.matrix.shape[1]) - len(self.indices)

    def columns(self, layout: Layout) -> dict[str, pa.Array]:
        """Give the feature columns of the readers' schema again."""
        columns = {}
        if layout.given:
            given = self.matrix[:, self.numbers :]
            present = given != 0
            starts = offsets_of(present.sum(axis=1)).astype(np.int32)
            columns["indices"] = pa.ListArray.from_arrays(starts, np.broadcast_to(self.indices, given.shape)[present])
            columns["values"] = pa.ListArray.from_arrays(starts, given[present])
        if self.numbers:
            columns["dense"] = pa.FixedSizeListArray.from_arrays(self.matrix[:, : self.numbers].ravel(), self.numbers)
        return columns


def is_filled(rows: pa.Table, share: float) -> bool:
    """Whether rows have no text, and would fill at least `share` of their matrix."""
    layout = Layout.of(rows)
    if layout.text or not layout.given:
        return not layout.text
    starts, entries = list_parts(rows["indices"])
    most_indices = (layout.numbers + len(entries) / len(rows)) / share - layout.numbers
    probe = entries[: starts[min(_PROBE_ROWS, len(rows))]]  # enough to tell of most sparse rows
    return all(len(numbered(some)[0]) <= most_indices for some in (probe, entries))


@kernel
def _add_moments(matrix: Array, moments: Array) -> None:
    """Add each column's values and their squares to the two rows of `moments`."""
    sums = moments[0]
    squares = moments[1]
    for row in range(len(matrix)):
        values = matrix[row]
        for column in range(len(values)):
            value = np.float64(values[column])
            sums[column] += value
            squares[column] += value * value


def census_of(pieces: Iterable[DenseRows], indices: Array, numbers: int) -> Census:
    """Count rows as `Census.of` does, but with no search for each entry's feature."""
    rows = 0
    whole = True
    gaps = np.zeros(numbers + len(indices), np.int64)
    moments = np.zeros((2, numbers))
    frequencies = np.zeros((2, len(indices)), np.int64)  # of positive values, and of negative ones
    key_moments = np.zeros((2, 2, len(indices)))  # likewise
    for matrix, _ in pieces:
        rows += len(matrix)
        if has_gaps(matrix):
            gaps += np.isnan(matrix).sum(axis=0)
            matrix = np.nan_to_num(matrix)
        _add_moments(np.ascontiguousarray(matrix[:, :numbers]), moments)
        if not len(indices):
            continue
        given = matrix[:, numbers:]
        whole = whole and np.array_equal(given, np.abs(np.rint(given)))
        for sign, sizes in enumerate((np.maximum(given, 0), np.maximum(-given, 0))):
            frequencies[sign] += (sizes > 0).sum(axis=0, dtype=np.int32)
            _add_moments(sizes, key_moments[sign])
    keys = (indices << KIND_BITS) + GIVEN + np.arange(2)[:, None]
    seen = frequencies > 0
    gapped = gaps[numbers:] > 0
    return Census(
        rows=rows,
        values=int(frequencies.sum()),
        whole=whole,
        keys=keys[seen],
        frequencies=frequencies[seen],
        key_moments=key_moments.swapaxes(0, 1)[:, seen],
        moments=moments,
        gaps=gaps[:numbers],
        gap_keys=keys[0, gapped],
        key_gaps=gaps[numbers:][gapped],
    )

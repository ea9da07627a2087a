"""A part: parsed rows of bounded size in the work folder, in the readers' schema plus each row's draw."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dask_ecoc.dataset.draws import content_draws, draws_of, ids_of
from dask_ecoc.dataset.narrow import NarrowMatrix
from dask_ecoc.features.census import Census, Layout
from dask_ecoc.features.dense import DenseRows, census_of, is_filled
from dask_ecoc.features.keys import has_gaps
from dask_ecoc.features.style import TextStyle
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work

_FEATURE_COLUMNS = ("indices", "values", "dense")
_LEAST_NARROW_FILL = 0.25  # emptier rows are smaller as they are
_LEAST_NARROW_ROWS = 16
_LEAST_NARROW_WIDTH = 32  # so few features may need all their digits, as coordinates do
_LEAST_NARROW_BYTES = 1 << 16
_PIECE_VALUES = 1 << 17  # that are worked on at a time, while they are in the cache


@dataclass(frozen=True)
class RowFile:
    """Where a part is. A narrow one has its features in a second file, rounded; its draws are of the exact ones."""

    file: File
    rows: int
    layout: Layout
    missing: int = 0  # numbers
    has_ids: bool = False
    narrow: File | None = None

    def read(self) -> pa.Table:
        """Read all the columns."""
        rows = read_table(self.file)
        if self.narrow:
            matrix, indices = _read_narrow(self.narrow)
            for name, column in DenseRows(matrix.take(np.arange(self.rows)), indices).columns(self.layout).items():
                rows = rows.append_column(name, column)
        return rows

    def read_weighted(self) -> pa.Table:
        """Read the rows, without those of weight 0."""
        rows = self.read()
        kept = rows["weight"].to_numpy() > 0
        return rows if kept.all() else rows.filter(kept)

    def read_dense(self, places: Array) -> Iterator[DenseRows]:
        """Read the features of some dense rows, a few rows at a time."""
        matrix, indices = _read_narrow(self.narrow) if self.narrow else DenseRows.of(read_table(self.file))
        step = _PIECE_VALUES // max(self.layout.numbers + len(indices), 1) + 1
        for first in range(0, len(places), step):
            some = places[first : first + step]
            yield DenseRows(matrix.take(some) if isinstance(matrix, NarrowMatrix) else matrix[some], indices)

    def read_census(self, style: TextStyle) -> tuple[pa.Table, Census]:
        """Count the features of the rows of positive weight. Those rows come with it, perhaps without features."""
        if not self.narrow:
            rows = self.read_weighted()
            return rows, Census.of(rows, style)
        rows = read_table(self.file)
        kept = rows["weight"].to_numpy() > 0
        if not self.layout.given:  # plain numbers have nothing to count
            return rows.filter(kept), Census.of(rows.filter(kept), style)
        indices = _read_narrow(self.narrow)[1]
        return rows.filter(kept), census_of(self.read_dense(np.flatnonzero(kept)), indices)

    def content_draws(self, rows: pa.Table) -> Array:
        """Give the draws that the rows of this part's `file` would have without ids."""
        if self.has_ids and not self.narrow:
            return content_draws(rows)
        return np.asarray(rows["content_draw" if self.has_ids else "draw"].to_numpy())


def write_part(work: Work, rows: pa.Table, narrow: bool) -> RowFile:
    """Write rows in the readers' schema as one part. With `narrow`, it is a narrow one if the rows are dense."""
    rows = rows.combine_chunks()
    has_ids = ids_of(rows).null_count < len(rows)
    facts = len(rows), Layout.of(rows), missing_numbers(rows), has_ids
    rows = rows.append_column("draw", pa.array(draws_of(rows)))
    features = _write_narrow(work, rows) if narrow else None
    if features:
        if has_ids:  # they may prove to be repeated
            rows = rows.append_column("content_draw", pa.array(content_draws(rows)))
        rows = rows.drop_columns([name for name in _FEATURE_COLUMNS if name in rows.column_names])
    return RowFile(work.write_table(rows), *facts, features)


def _write_narrow(work: Work, rows: pa.Table) -> File | None:
    """Write rows' features in the narrow form, if that saves room."""
    size = sum(rows[name].nbytes for name in ("values", "dense") if name in rows.column_names)
    if len(rows) < _LEAST_NARROW_ROWS or size < _LEAST_NARROW_BYTES or not is_filled(rows, _LEAST_NARROW_FILL):
        return None
    exact, indices = DenseRows.of(rows)
    matrix = NarrowMatrix.of(exact) if exact.shape[1] >= _LEAST_NARROW_WIDTH else None
    return work.write_fields(indices=indices, **matrix._asdict()) if matrix else None


def _read_narrow(file: File) -> tuple[NarrowMatrix, Array]:
    fields = read_fields(file)
    indices = fields.pop("indices")
    return NarrowMatrix(**fields), indices


def missing_numbers(rows: pa.Table) -> int:
    chunks = [chunk for name in ("values", "dense") if name in rows.column_names for chunk in rows[name].chunks]
    numbers = (chunk.flatten().to_numpy() for chunk in chunks)
    return sum(int(np.isnan(each).sum()) for each in numbers if has_gaps(each))

"""CSV and TSV."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.readers.arrow_types import mask_of
from dask_ecoc.readers.columns import Converter
from dask_ecoc.readers.cutting import RowRule
from dask_ecoc.readers.dialect import find_dialect
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.first_cells import FirstCells
from dask_ecoc.readers.limits import MAX_COLUMNS
from dask_ecoc.readers.lines import read_head
from dask_ecoc.readers.numerals import kind_of_cells
from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.roles import HEADER_ADVICE, Roles, assign_roles, folded
from dask_ecoc.readers.sources import Source
from dask_ecoc.readers.splitting import Splitter, named_width
from dask_ecoc.settings.reading import Format, ReadOptions

_TOTALS = ("total", "totals", "grand total", "sum")


def delimited_rule(source: Source, format: Format, options: ReadOptions) -> RowRule:
    dialect = _first_cells(source, format, options).dialect
    return RowRule(dialect.header_lines, dialect.delimiter if dialect.quoted else None)


def read_delimited(reading: Reading) -> Iterator[pa.Table]:
    first_cells = _first_cells(reading.block.source, reading.block.format, reading.options)
    dialect = first_cells.dialect
    if not dialect.header:
        return
    if len(dialect.header) > MAX_COLUMNS:
        raise reading.error(f"the header has {len(dialect.header)} columns, above the limit of {MAX_COLUMNS}")
    converter = _converter(first_cells, reading)
    if dialect.titled:
        reading.warn(f"line {dialect.header_lines} is the header, so what stands above it was left out")
    positions = first_cells.positions
    stored = [name for name in converter.roles.used if name in positions]
    keeps_empty_rows = _keeps_empty_rows(dialect.header, converter.roles)
    last_label = ""
    for table, lines, causes in Splitter(dialect, reading).batches():
        is_row = np.asarray(mask_of(pc.not_equal(table, "")).reshape(len(lines), -1).any(axis=1))
        is_row[list(causes)] = True
        is_row |= keeps_empty_rows
        rows = np.flatnonzero(is_row)
        faults = Faults(len(rows))
        for row, cause in zip(np.searchsorted(rows, list(causes)).tolist(), causes.values()):
            faults.add_row(row, cause)
        columns = {name: table.take(rows * len(dialect.header) + positions[name]) for name in stored}
        converted = converter.convert(reading, columns, faults, lines[rows])
        if len(converted):
            last_label = "".join(converted["label"][-1].as_py() or "")  # it may be a list
        yield converted
    if converter.roles.numeric and reading.block.ends_text and folded(last_label) in _TOTALS:
        reading.warn(f"the last row, {shown(last_label)}, is read as a class; delete it if it sums the others")


def _keeps_empty_rows(header: list[str], roles: Roles) -> bool:
    """Whether empty cells alone make a row, as data frames write one whose text, or all of whose numbers, it lacks."""
    features = {*roles.text, *roles.categorical, *roles.numeric}
    return len(header) == 1 or (bool(roles.numeric) and features.issuperset(header))


def _first_cells(source: Source, format: Format, options: ReadOptions) -> FirstCells:
    return _cells_of_head(read_head(source, options), options, "\t" if format == "tsv" else ",")


@lru_cache(maxsize=1)  # for the next block of the same file
def _cells_of_head(head: str, options: ReadOptions, usual_delimiter: str) -> FirstCells:
    return FirstCells(find_dialect(head, options, usual_delimiter))


def _converter(first_cells: FirstCells, reading: Reading) -> Converter:
    dialect = first_cells.dialect
    names = dialect.header[: named_width(dialect.header)]
    roles = assign_roles(names, first_cells.kind_of, reading)
    if not dialect.recognised and _are_measurements(names):
        raise reading.error(f"the first row holds only numbers; {HEADER_ADVICE}")
    numeric = tuple(name for name in (*roles.numeric, roles.weight) if name in first_cells.positions)
    mark = reading.options.decimal or first_cells.decimal_mark(numeric)
    return Converter(reading.options, roles, mark, dated=first_cells.dated(numeric))


def _are_measurements(names: list[str]) -> bool:
    """Whether a header is numbers, other than those with which data frames count their columns."""
    cells = [name.strip() for name in names if name.strip()]
    counts = any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    return not counts and all(kind_of_cells([cell]) != "text" for cell in cells)

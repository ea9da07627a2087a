"""CSV and TSV."""

import csv
import io
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.readers.arrow_types import mask_of
from dask_ecoc.readers.columns import Converter
from dask_ecoc.readers.dialect import Dialect, find_dialect, split_rows
from dask_ecoc.readers.faults import Faults, counted, shown
from dask_ecoc.readers.limits import MAX_COLUMNS, MAX_LINE_LENGTH
from dask_ecoc.readers.lines import plan_lines, read_head, read_lines
from dask_ecoc.readers.numerals import evident_mark, kind_of_cells
from dask_ecoc.readers.reading import BATCH_BYTES, Block, Reading
from dask_ecoc.readers.roles import HEADER_ADVICE, Roles, assign_roles, folded
from dask_ecoc.readers.sources import Source
from dask_ecoc.settings.reading import Format, ReadOptions

_BATCH_CELLS = 2**20
_TOTALS = ("total", "totals", "grand total", "sum")
_QUOTES_ADVICE = "if quote marks are ordinary text here, pass --quotes text"
_TOO_LONG = f"the row is longer than the limit of {MAX_LINE_LENGTH} characters; {_QUOTES_ADVICE}"


def plan_delimited(source: Source, format: Format, options: ReadOptions, block_bytes: int) -> list[Block]:
    """Cut a file into blocks, unless it has quoting: then only reading from the start tells where a row ends."""
    if source.size > block_bytes and not (dialect := _dialect(source, format, options)).quoted:
        return plan_lines(source, format, options, block_bytes, dialect.header_lines)
    return [Block(source, format)]


def read_delimited(reading: Reading) -> Iterator[pa.Table]:
    dialect = _dialect(reading.block.source, reading.block.format, reading.options)
    if not dialect.header:
        return
    if len(dialect.header) > MAX_COLUMNS:
        raise reading.error(f"the header has {len(dialect.header)} columns, above the limit of {MAX_COLUMNS}")
    converter = _converter(dialect, reading)
    if dialect.titled:
        reading.warn(f"line {dialect.header_lines} is the header, so what stands above it was left out")
    positions = {name: position for position, name in enumerate(dialect.header)}
    stored = [name for name in converter.roles.used if name in positions]
    keeps_empty_rows = _keeps_empty_rows(dialect.header, converter.roles)
    last_label = None
    for cells, lines, causes in _Splitter(dialect, reading).batches():
        table = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
        is_row = np.asarray(mask_of(pc.not_equal(table, "")).reshape(len(lines), -1).any(axis=1))
        is_row[list(causes)] = True
        is_row |= keeps_empty_rows
        rows = np.flatnonzero(is_row)
        faults = Faults(len(rows))
        for row, cause in zip(np.searchsorted(rows, list(causes)).tolist(), causes.values()):
            faults.add_row(row, cause)
        columns = {name: table.take(rows * len(dialect.header) + positions[name]) for name in stored}
        converted = converter.convert(reading, columns, faults, np.array(lines)[rows])
        last_label = converted["label"][-1].as_py() if len(converted) else last_label
        yield converted
    is_last_block = reading.block.stop in (None, reading.block.source.size)
    if converter.roles.numeric and is_last_block and folded(last_label or "") in _TOTALS:
        reading.warn(f"the last row, {shown(last_label)}, is read as a class; delete it if it sums the others")


def _keeps_empty_rows(header: list[str], roles: Roles) -> bool:
    """Whether empty cells alone make a row, as data frames write one whose text, or all of whose numbers, it lacks."""
    features = {*roles.text, *roles.categorical, *roles.numeric}
    return len(header) == 1 or (bool(roles.numeric) and features.issuperset(header))


def _dialect(source: Source, format: Format, options: ReadOptions) -> Dialect:
    return find_dialect(read_head(source, options), options, "\t" if format == "tsv" else ",")


def _converter(dialect: Dialect, reading: Reading) -> Converter:
    positions = {name: position for position, name in enumerate(dialect.header)}

    def sample(name: str) -> Iterator[str]:
        return (row[positions[name]] for row in dialect.sample if len(row) > positions[name])

    names = dialect.header[: _named_width(dialect.header)]
    roles = assign_roles(names, lambda name: kind_of_cells(sample(name)) if dialect.sample else "text", reading)
    if not dialect.recognised and _are_measurements(names):
        raise reading.error(f"the first row holds only numbers; {HEADER_ADVICE}")
    numeric = [name for name in (*roles.numeric, roles.weight) if name in positions]
    usual_mark = None if dialect.delimiter == ";" else "."
    cells = list(chain.from_iterable(map(sample, numeric)))
    if any("," in cell for cell in cells):
        usual_mark = None
    return Converter(reading.options, roles, reading.options.decimal or evident_mark(cells, usual_mark))


def _are_measurements(names: list[str]) -> bool:
    """Whether a header is numbers, other than those with which data frames count their columns."""
    cells = [name.strip() for name in names if name.strip()]
    counts = any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    return not counts and all(kind_of_cells([cell]) != "text" for cell in cells)


def _named_width(cells: list[str]) -> int:
    """The number of cells without the empty ones at the end."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


class _Splitter:
    """Splits a block into rows of the header's width."""

    def __init__(self, dialect: Dialect, reading: Reading) -> None:
        self._dialect, self._reading = dialect, reading
        self._named = _named_width(dialect.header)
        self._unflushed = 0  # characters handed to the CSV reader since the last batch
        self._line = 0  # where the next row starts

    def batches(self) -> Iterator[tuple[list[str], list[int], dict[int, str]]]:
        """Cells in row order, each row's first line, and the causes of malformed rows, which are left empty."""
        header = self._dialect.header
        width = len(self._dialect.header)
        padded = self._named < width
        source: Iterator[str] = chain.from_iterable(self._runs())
        if self._reading.block.start == 0:
            for _ in range(self._dialect.header_lines):
                next(source, None)
            self._line = self._dialect.header_lines
        if width == 1:
            source = self._without_spaces_on_blank_lines(source)
        skipped_lines = self._line
        reader = split_rows(source, self._dialect.delimiter, quoted=self._dialect.quoted)
        while True:
            cells: list[str] = []
            lines: list[int] = []
            causes: dict[int, str] = {}
            try:
                for row in reader:
                    if len(row) != width or padded or row == header:
                        row = self._fitted(row, len(lines), causes)
                    if row:
                        cells += row
                        lines.append(self._line)
                    self._line = skipped_lines + reader.line_num
                    if not lines:
                        self._unflushed = 0
                    if self._unflushed > BATCH_BYTES or len(cells) >= _BATCH_CELLS:
                        break
            except csv.Error as error:
                causes[len(lines)] = self._malformed(str(error), skipped_lines + reader.line_num)
                cells += [""] * width
                lines.append(self._line)
                self._line = skipped_lines + reader.line_num
            if not lines:
                return
            self._unflushed = 0
            yield cells, lines, causes

    def _without_spaces_on_blank_lines(self, lines: Iterator[str]) -> Iterator[str]:
        """Empty the blank lines of a file with one column. Some writers mean a missing value by one, so warn of it."""
        after_blank = False
        for line in lines:
            is_blank = not line.strip()
            if after_blank and not is_blank:
                self._reading.warn('blank lines are not rows; if they stand for missing values, write those as ""')
            after_blank = is_blank
            yield "\n" if is_blank else line

    def _runs(self) -> Iterator[io.StringIO]:
        for _, text in read_lines(self._reading):
            if self._unflushed > MAX_LINE_LENGTH + BATCH_BYTES:
                raise self._reading.error(_TOO_LONG, self._line)
            self._unflushed += len(text)
            yield io.StringIO(text, newline="\n")

    def _fitted(self, row: list[str], number: int, causes: dict[int, str]) -> list[str]:
        """Add or drop empty cells beyond the last named column. Gives no cells if this is no row."""
        width = len(self._dialect.header)
        filled = _named_width(row)
        if row == self._dialect.header:
            self._reading.warn("a repeat of the header was left out")
        elif filled <= self._named <= len(row):
            return row[:width] + [""] * (width - len(row))
        elif filled:
            advice = "see --delimiter" if len(row) < width else "a field that holds the separator needs quotes"
            found = len(row) if len(row) < self._named else filled
            causes[number] = f"expected {counted(self._named, 'field')}, found {found}; {advice}"
            return [""] * width
        return []

    def _malformed(self, error: str, end_line: int) -> str:
        if error.startswith("field larger"):
            raise self._reading.error(_TOO_LONG, self._line)
        if error.startswith("new-line"):
            return "a carriage return stands inside a field that has no quotes"
        cause = f"a quoted field is not closed, or has text after its closing quote; {_QUOTES_ADVICE}"
        if end_line > self._line + 1 and self._reading.options.skip_bad_rows:
            raise self._reading.error(cause, self._line)  # it swallowed other lines, so it is not one row to skip
        return cause

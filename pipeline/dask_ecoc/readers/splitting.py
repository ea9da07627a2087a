"""Split the lines of a CSV or TSV block into cells."""

import csv
import io
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.arrow_types import lengths_of, mask_of
from dask_ecoc.readers.dialect import Dialect, split_rows
from dask_ecoc.readers.faults import counted
from dask_ecoc.readers.limits import MAX_LINE_LENGTH
from dask_ecoc.readers.lines import read_lines
from dask_ecoc.readers.reading import BATCH_BYTES, Reading

_BATCH_CELLS = 2**20
_QUOTES_ADVICE = "if quote marks are ordinary text here, pass --quotes text"
_BLANK_LINES = 'blank lines are not rows; if they stand for missing values, write those as ""'
_TOO_LONG = f"the row is longer than the limit of {MAX_LINE_LENGTH} characters; {_QUOTES_ADVICE}"


class Cells(NamedTuple):
    """Some rows, all of the header's width."""

    cells: pa.Array  # in row order, without padding
    lines: Array  # by row: its first line in the block
    causes: dict[int, str]  # by row, for the malformed ones, which are left empty


def named_width(cells: list[str]) -> int:
    """The number of cells without the empty ones at the end."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


class Splitter:
    """Splits a block into rows of the header's width."""

    def __init__(self, dialect: Dialect, reading: Reading) -> None:
        self._dialect, self._reading = dialect, reading
        self._named = named_width(dialect.header)
        self._unflushed = 0  # characters handed to the CSV reader since the last batch
        self._line = 0  # where the next row starts

    def batches(self) -> Iterator[Cells]:
        """Split runs of lines with Arrow for as long as they are simple, and the rest with Python's reader."""
        runs = self._runs_below_header()
        for text in runs:
            simple = self._simple_cells(text)
            if simple is None:
                yield from self._any_cells(chain([text], runs))
                return
            self._line += len(simple.lines)
            yield simple

    def _runs_below_header(self) -> Iterator[str]:
        above = 0 if self._reading.block.start else self._dialect.header_lines
        self._line = above
        for first_line, text in read_lines(self._reading):
            if below := text.split("\n", max(above - first_line, 0))[-1]:
                yield below

    def _simple_cells(self, text: str) -> Cells | None:
        """Split lines at every delimiter, unless one needs more: quotes, another width, or the header again."""
        dialect = self._dialect
        width = len(dialect.header)
        if width == 1 or self._named < width or dialect.delimiter == " ":
            return None
        if "\r" in text or (dialect.quoted and '"' in text):
            return None
        lines = pc.split_pattern(pa.array([text], pa.string()), "\n").flatten()[:-1]
        rows = pc.split_pattern(lines, dialect.delimiter)
        if (lengths_of(rows) != width).any():
            return None
        cells = pc.utf8_trim_whitespace(rows.flatten())
        names = pc.utf8_trim_whitespace(pa.array(dialect.header, pa.string()))
        if mask_of(pc.is_in(cells, names)).reshape(-1, width).all(axis=1).any():
            return None
        return Cells(cells, self._line + np.arange(len(lines)), {})

    def _any_cells(self, runs: Iterator[str]) -> Iterator[Cells]:
        header = self._dialect.header
        width = len(self._dialect.header)
        padded = self._named < width
        source: Iterator[str] = chain.from_iterable(self._bounded(runs))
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
            yield Cells(pc.utf8_trim_whitespace(pa.array(cells, pa.string())), np.array(lines), causes)

    def _without_spaces_on_blank_lines(self, lines: Iterator[str]) -> Iterator[str]:
        """Empty the blank lines of a file with one column. Some writers mean a missing value by one, so warn of it."""
        after_blank = False
        for line in lines:
            is_blank = not line.strip()
            if after_blank and not is_blank:
                self._reading.warn(_BLANK_LINES)
            after_blank = is_blank
            yield "\n" if is_blank else line
        if after_blank and not self._reading.block.ends_text:
            self._reading.warn(_BLANK_LINES)

    def _bounded(self, runs: Iterator[str]) -> Iterator[io.StringIO]:
        """Pass on the lines, until a row has grown too long."""
        for text in runs:
            if self._unflushed > MAX_LINE_LENGTH + BATCH_BYTES:
                raise self._reading.error(_TOO_LONG, self._line)
            self._unflushed += len(text)
            yield io.StringIO(text, newline="\n")

    def _fitted(self, row: list[str], number: int, causes: dict[int, str]) -> list[str]:
        """Add or drop empty cells beyond the last named column. Gives no cells if this is no row."""
        width = len(self._dialect.header)
        filled = named_width(row)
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

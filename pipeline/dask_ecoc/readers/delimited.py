"""CSV and TSV. Arrow splits the fields."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers import cutting
from dask_ecoc.readers.arrow_types import mask_of
from dask_ecoc.readers.dialect import SEARCHED_BYTES, Dialect, find_dialect
from dask_ecoc.readers.faults import Faults, counted, shown
from dask_ecoc.readers.intake import file_rows, schema_of
from dask_ecoc.readers.limits import MAX_COLUMNS, MAX_LINE_LENGTH
from dask_ecoc.readers.lines import NEWLINE, read_head, read_lines
from dask_ecoc.readers.numerals import kind_of_cells
from dask_ecoc.readers.reading import Block, Reading
from dask_ecoc.readers.schema import HEADER_ADVICE, Head, folded
from dask_ecoc.settings.reading import ReadOptions

_BATCH_CELLS = 2**22
_TOTALS = ("total", "totals", "grand total", "sum")
_STAND_IN = "\x1f"  # for a separator that is not ASCII, which Arrow cannot take
_QUOTES_ADVICE = "if quote marks are ordinary text here, pass --quotes text"
_STRAY_TEXT = f"a quoted field is not closed, or has text after its closing quote; {_QUOTES_ADVICE}"
_STRAY_RETURN = "a carriage return stands inside a field that has no quotes"


class _Rows(NamedTuple):
    """Some rows, all of the header's width. The malformed ones are empty, and blank lines are left out."""

    columns: list[pa.Array]  # without padding
    lines: Array  # by row: its first and its last line
    causes: dict[int, str]  # by row, for the malformed ones
    is_filled: Array
    is_header: Array


def dialect_of(block: Block, options: ReadOptions) -> Dialect:
    return _layout(read_head(block.source, options), options, block.format)[0]


def delimited_rule(block: Block, options: ReadOptions) -> cutting.RowRule:
    dialect = dialect_of(block, options)
    return cutting.RowRule(dialect.header_lines, dialect.delimiter if dialect.quoted else None)


def read_delimited(reading: Reading) -> Iterator[pa.Table]:
    dialect, head = _layout(read_head(reading.block.source, reading.options), reading.options, reading.block.format)
    if not dialect.header:
        return
    if len(dialect.header) > MAX_COLUMNS:
        raise reading.error(f"the header has {len(dialect.header)} columns, above the limit of {MAX_COLUMNS}")
    schema = schema_of(head, reading)
    if not dialect.recognised and _are_measurements(dialect.names):
        raise reading.error(f"the first row holds only numbers; {HEADER_ADVICE}")
    if dialect.titled:
        reading.warn(f"line {dialect.header_lines} is the header, so what stands above it was left out")
    used = set(schema.used)
    # Data frames write empty cells alone for a row that lacks its text, or all its numbers.
    keeps_empty = len(dialect.header) == 1 or (bool(schema.numeric) and set(schema.features) >= set(dialect.header))
    last_label, was_kept = "", True
    for rows in _rows_of_block(dialect, reading):
        if rows.is_header.any():
            reading.warn("a repeat of the header was left out")
        is_row = (rows.is_filled | keeps_empty) & ~rows.is_header
        is_row[list(rows.causes)] = True
        is_kept = is_row | rows.is_header
        if (is_row & ~np.r_[was_kept, is_kept[:-1]]).any():  # those that a spreadsheet leaves at the end move no row
            reading.warn("rows whose cells are all empty are left out, and get no result")
        was_kept = is_kept[-1]
        faults = Faults(int(is_row.sum()))
        for row, cause in zip(np.cumsum(is_row)[list(rows.causes)].tolist(), rows.causes.values()):
            faults.add_row(row - 1, cause)
        columns = {name: column for name, column in zip(dialect.names, rows.columns) if name in used}
        if not is_row.all():
            columns = {name: column.filter(is_row) for name, column in columns.items()}
        yield (table := file_rows(schema, reading, columns, faults, rows.lines[is_row, 0]))
        if len(table):
            may_sum = schema.numeric or not (schema.text and table["text"][-1].as_py().strip())
            last_label = "".join(table["label"][-1].as_py() or "") if may_sum else ""  # it may be a list
    if schema.features and reading.block.ends_text and folded(last_label) in _TOTALS:
        reading.warn(f"the last row, {shown(last_label)}, is read as a class; delete it if it sums the others")


@lru_cache(maxsize=1)  # for the next block of the same file
def _layout(text: bytes, options: ReadOptions, format: str) -> tuple[Dialect, Head]:
    searched = text[: max(SEARCHED_BYTES, text.find(b"\n") + 1)].decode(errors="ignore")
    dialect = find_dialect(searched, options, "\t" if format == "tsv" else ",")

    @cache
    def first_rows() -> dict[str, pa.Array]:
        rows = next(_split(text.split(b"\n", dialect.header_lines)[-1], dialect, 0)[0], None)
        columns = [each.filter(rows.is_filled & ~rows.is_header) for each in rows.columns] if rows else []
        return dict(zip(dialect.names, columns))

    none = pa.array([], pa.string())
    return dialect, Head(dialect.names, lambda name: first_rows().get(name, none), delimiter=dialect.delimiter)


def _are_measurements(names: list[str]) -> bool:
    """Whether a header is numbers, other than those with which data frames count their columns."""
    cells = [name.strip() for name in names if name.strip()]
    counts = any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    return not counts and all(kind_of_cells([cell]) != "text" for cell in cells)


def _rows_of_block(dialect: Dialect, reading: Reading) -> Iterator[_Rows]:
    line = 0 if reading.block.start else dialect.header_lines  # at which the `rest` starts
    next_line = line  # after the last row
    rest = b""

    def runs() -> Iterator[bytes]:
        above = line
        for first_line, text in read_lines(reading):
            yield rest + text.split(b"\n", max(above - first_line, 0))[-1]
        yield rest and rest[:-1] + b'"?\n'  # a quote that is never closed is the fault that stray text is

    for text in runs():
        batches, rest, line = _split(text, dialect, line)
        for rows in (each for each in batches if len(each.lines)):
            first, last = rows.lines.T
            spanning = (row for row, cause in rows.causes.items() if cause == _STRAY_TEXT and last[row] > first[row])
            if reading.options.skip_bad_rows and (row := next(spanning, None)) is not None:
                raise reading.error(_STRAY_TEXT, first[row])  # it swallowed other lines, so it is not one row to skip
            if len(dialect.header) == 1 and (first != np.r_[next_line, last[:-1] + 1]).any():
                _warn_of_blank_lines(reading)
            next_line = last[-1] + 1
            yield rows
        if len(rest) > MAX_LINE_LENGTH and len(rest.decode()) > MAX_LINE_LENGTH:
            raise reading.error(
                f"the row is longer than the limit of {MAX_LINE_LENGTH} characters; {_QUOTES_ADVICE}", line
            )
    if len(dialect.header) == 1 and next_line < line and not reading.block.ends_text:
        _warn_of_blank_lines(reading)


def _warn_of_blank_lines(reading: Reading) -> None:
    reading.warn('blank lines are not rows; if they stand for missing values, write those as ""')


def _split(text: bytes, dialect: Dialect, first_line: int) -> tuple[Iterator[_Rows], bytes, int]:
    """Split the whole rows of some lines. The rest, whose quotes are still open, is given with its first line."""
    delimiter = dialect.delimiter if dialect.delimiter.isascii() else _STAND_IN
    content = text if delimiter == dialect.delimiter else text.replace(dialect.delimiter.encode(), delimiter.encode())
    data, states = np.frombuffer(content, np.uint8), cutting.csv_states(content, delimiter, quoted=dialect.quoted)
    line_ends = np.flatnonzero(data == NEWLINE)
    last_lines = np.flatnonzero(states[line_ends] == cutting.ROW_START)
    edges = np.r_[0, line_ends[last_lines] + 1]
    lines = first_line + np.column_stack([np.r_[0, last_lines + 1][:-1], last_lines])
    endings = np.where(np.diff(edges) > 1, states[edges[1:] - 2], cutting.ROW_START)  # before each row's line end
    rows = np.flatnonzero(endings > cutting.INDENT)  # and not blank lines

    def batches() -> Iterator[_Rows]:
        step = _BATCH_CELLS // len(dialect.header) + 1
        for some in (rows[start : start + step] for start in range(0, len(rows), step)):
            span, own = slice(edges[some[0]], edges[some[-1] + 1]), slice(some[0], some[-1] + 1)
            is_sound = (endings[own] > cutting.INDENT) & (endings[own] < cutting.STRAY_TEXT)
            kept, masks = data[span], [] if is_sound.all() else [np.repeat(is_sound, np.diff(edges)[own])]
            if delimiter == " " or (dialect.quoted and b'"' in content):  # Arrow takes a quote after blanks for text
                masks += [states[span] != cutting.INDENT, states[span] != cutting.PADDING]
            if not all(mask.all() for mask in masks):
                kept = kept[reduce(np.logical_and, masks)]
            yield _cells(kept, endings[some], lines[some], dialect)

    rest = content[edges[-1] :].replace(delimiter.encode(), dialect.delimiter.encode())
    return batches(), rest, int(lines[-1, 1]) + 1 if len(lines) else first_line


def _cells(text: Array, endings: Array, lines: Array, dialect: Dialect) -> _Rows:
    """Split the text of the rows whose `endings` show no fault. A row may have any number of empty cells at its end."""
    width, named = len(dialect.header), len(dialect.names)
    delimiter = dialect.delimiter if dialect.delimiter.isascii() else _STAND_IN
    faulty = np.flatnonzero(endings >= cutting.STRAY_TEXT).tolist()
    causes = {row: _STRAY_TEXT if endings[row] == cutting.STRAY_TEXT else _STRAY_RETURN for row in faulty}
    sound = np.flatnonzero(endings < cutting.STRAY_TEXT)
    table, odd = _read_csv(text, width, delimiter, dialect.quoted)
    if odd or faulty:
        mended = {}
        empty_cells = re.compile(rf'(?:(?:"")?[^\S{re.escape(delimiter)}]*{re.escape(delimiter)})*')  # from the end
        for each in odd:
            row, bare = int(sound[each.number - 1]), each.text
            bare = bare[: len(bare) - len(next(empty_cells.finditer(bare[::-1]))[0])]
            filled = each.actual_columns - each.text.count(delimiter, len(bare))
            if filled <= named <= each.actual_columns:
                mended[row] = bare + delimiter * (width - filled)
            elif bare.strip() not in ("", '""'):
                causes[row] = _wrong_width(named, filled if each.actual_columns > named else each.actual_columns)
        again = "".join(f"{each or ' '}\n" for each in mended.values()).encode()
        table = pa.concat_tables([table, _read_csv(again, width, delimiter, dialect.quoted)[0]])
        places = np.full(len(endings), -1)
        places[[*np.delete(sound, [each.number - 1 for each in odd]), *mended]] = np.arange(len(table))
        is_row = places >= 0
        is_row[list(causes)] = True
        causes = dict(zip((np.cumsum(is_row)[list(causes)] - 1).tolist(), causes.values()))
        table, lines = table.take(pa.array(places[is_row], mask=places[is_row] < 0)), lines[is_row]
    cells = pa.chunked_array([chunk for column in table.columns for chunk in column.chunks], pa.string())
    cells = pc.utf8_trim_whitespace(cells.fill_null("") if cells.null_count else cells).combine_chunks()
    if delimiter != dialect.delimiter:
        cells = pc.replace_substring(cells, delimiter, dialect.delimiter)
    has_text = pc.binary_length(cells).to_numpy().reshape(width, len(table)) > 0
    for row in np.flatnonzero(has_text[named:].any(axis=0)).tolist():
        causes[row] = _wrong_width(named, int(np.flatnonzero(has_text[:, row])[-1]) + 1)
    columns = [cells.slice(place * len(table), len(table)) for place in range(named)]
    is_header = np.ones(len(table), bool)
    for name, column in zip(dialect.names, columns):
        if is_header.any():
            is_header &= mask_of(pc.equal(column, name.strip()))
    return _Rows(columns, lines, causes, np.asarray(has_text.any(axis=0)), is_header)


def _wrong_width(expected: int, found: int) -> str:
    advice = "see --delimiter" if found < expected else "a field that holds the separator needs quotes"
    return f"expected {counted(expected, 'field')}, found {found}; {advice}"


def _read_csv(text: Any, width: int, delimiter: str, quoted: bool) -> tuple[pa.Table, list[Any]]:
    """Give the rows that have this width as strings, and Arrow's account of each of the others."""
    names = list(map(str, range(width)))
    odd: list[Any] = []

    def note(row: Any) -> str:
        odd.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.py_buffer(b"".join([b"\n", text])),  # Arrow refuses an empty text, and drops a BOM at its start
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 2),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, quote_char=quoted and '"', newlines_in_values=quoted, invalid_row_handler=note
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, odd

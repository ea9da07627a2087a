"""The separator, quoting and header of a CSV or TSV file, from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dask_ecoc.readers.limits import MAX_LINE_LENGTH
from dask_ecoc.readers.schema import expected_names, folded, label_names
from dask_ecoc.settings.reading import ReadOptions

SEARCHED_BYTES = 2**21  # for the header, unless the first line is longer

_DELIMITERS = ",\t;|"
_HEADER_SEARCH_ROWS = 100
_LONGEST_NAME = 1000
_QUOTED_FIELD = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?=[\t\n])')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool
    header: list[str]
    header_lines: int  # up to the end of the header, with any title above it
    recognised: bool  # whether the header has a name that was expected
    titled: bool  # whether there is text above the header

    @property
    def names(self) -> list[str]:
        """The header without the empty cells at its end."""
        return self.header[: max((place + 1 for place, name in enumerate(self.header) if name.strip()), default=0)]


def find_dialect(head: str, options: ReadOptions, usual_delimiter: str) -> Dialect:
    """The header is the row that has most of the expected names, under whichever separator shows them."""
    candidates: list[tuple[Any, Dialect]] = []
    for delimiter in options.delimiter or dict.fromkeys(usual_delimiter + _DELIMITERS):
        quoted = options.quotes == "csv" if options.quotes else delimiter != "\t" or _shows_quoting(head)
        candidates += _candidates(head, delimiter, quoted, options)
    if not candidates:
        return Dialect(usual_delimiter, True, [], 0, False, False)
    return max(candidates, key=lambda each: each[0])[1]


def _candidates(head: str, delimiter: str, quoted: bool, options: ReadOptions) -> Iterator[tuple[Any, Dialect]]:
    """Give the rows that may be the header, with their ranks. One that continues a table above it is only data."""
    expected, labels = expected_names(options), set(map(folded, label_names(options)))
    rows = _first_rows(head, delimiter, quoted)
    widths = Counter(len(row) for row, _, _ in rows)
    above: Counter[int] = Counter()  # rows that are no title, by width
    headed = set()  # the widths of those that name the label
    for order, (row, first_line, last_line) in enumerate(rows):
        names = {folded(cell) for cell in row if len(cell) <= _LONGEST_NAME}
        is_title = sum(bool(cell.strip()) for cell in row) < min(len(row), 2)
        follows_gap = order > 0 and first_line > rows[order - 1][2] + 1
        if len(row) not in headed and (follows_gap or above[len(row)] < min(len(row), 2)):
            # Failing a match, or between equal ones, the header is as wide as most rows, and is no title.
            fits = widths[len(row)] * 2 > len(rows) and len(row) > 1
            rank = (len(expected & names), fits, not is_title, -order)
            yield rank, Dialect(delimiter, quoted, row, last_line, bool(expected & names), order > 0)
        above[len(row)] += not is_title
        if names & labels and not is_title:
            headed.add(len(row))


def _shows_quoting(head: str) -> bool:
    """Whether tab-separated text was written with CSV's quoting, as spreadsheets and R write it.

    Every quote mark must be explained by it, and some must have been needed or else open the file.
    """
    if '"' not in head:
        return False
    fields = _QUOTED_FIELD.findall(head)
    rest = _QUOTED_FIELD.sub("", head)
    if not fields or '"' in re.sub(r'\t"[^\t]*\Z', "", rest):  # the head may end inside a field
        return False
    needed = any('""' in field[1:-1] or ("\n" in field) != ("\t" in field) for field in fields)
    return needed or head.lstrip().startswith('"')


def _first_rows(head: str, delimiter: str, quoted: bool) -> list[tuple[list[str], int, int]]:
    """Rows of any width that are not empty, each with its first and last line, counted from 1."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(head, newline="\n"), delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    placed = ((row, reader.line_num - "".join(row).count("\n"), reader.line_num) for row in reader)
    rows: list[tuple[list[str], int, int]] = []
    with suppress(csv.Error):  # reading proper reports it, with its line
        rows.extend(islice((each for each in placed if "".join(each[0]).strip()), _HEADER_SEARCH_ROWS))
    return rows

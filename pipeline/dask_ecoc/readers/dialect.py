"""The separator, quoting and header of a CSV or TSV file, from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from dask_ecoc.readers.limits import MAX_LINE_LENGTH
from dask_ecoc.readers.roles import expected_names, folded
from dask_ecoc.settings.reading import ReadOptions

_DELIMITERS = ",\t;|"
_HEADER_SEARCH_ROWS = 100
_QUOTED_FIELD = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?=[\t\n])')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool
    header: list[str]
    header_lines: int  # up to the end of the header, with any title above it
    recognised: bool  # whether the header has a name that was expected
    head: str = ""  # the first lines
    rows_above: int = 0  # those before the header that are not empty

    @property
    def titled(self) -> bool:
        """Whether there is text above the header."""
        return self.rows_above > 0

    @cached_property
    def first_rows(self) -> list[list[str]]:
        """The rows of the head, which are split only if a column is not known to be text."""
        rows = _first_rows(self.head, self.delimiter, self.quoted, None)[self.rows_above + 1 :]
        return [row for row, _ in rows if row != self.header]


def split_rows(lines: Iterable[str], delimiter: str, *, quoted: bool, strict: bool = True) -> Any:
    """A `csv.reader`, which unlike Arrow's knows the physical line of each row."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=strict)


def find_dialect(head: str, options: ReadOptions, usual_delimiter: str) -> Dialect:
    """The header is the row that has most of the expected names, under whichever separator shows them."""
    expected = expected_names(options)
    candidates = []
    for delimiter in options.delimiter or dict.fromkeys(usual_delimiter + _DELIMITERS):
        quoted = options.quotes == "csv" if options.quotes else delimiter != "\t" or _shows_quoting(head)
        rows = _first_rows(head, delimiter, quoted, _HEADER_SEARCH_ROWS)
        widths = Counter(len(row) for row, _ in rows)
        for order, (row, lines) in enumerate(rows):
            matches = len(expected.intersection(map(folded, row)))
            # Failing a match, or between equal ones, the header is as wide as most rows, and is no title.
            fits = widths[len(row)] * 2 > len(rows) and len(row) > 1
            is_titled = sum(bool(cell.strip()) for cell in row) < min(len(row), 2)
            rank = (matches, fits, not is_titled, -order)
            candidates.append((rank, delimiter, quoted, row, lines, order))
    if not candidates:
        return Dialect(usual_delimiter, True, [], 0, False)
    rank, delimiter, quoted, header, lines, order = max(candidates, key=lambda candidate: candidate[0])
    return Dialect(delimiter, quoted, header, lines, rank[0] > 0, head, order)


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


def _first_rows(head: str, delimiter: str, quoted: bool, count: int | None) -> list[tuple[list[str], int]]:
    """Rows that are not empty, each with the number of lines up to its end."""
    reader = split_rows(io.StringIO(head, newline="\n"), delimiter, quoted=quoted, strict=False)
    rows: list[tuple[list[str], int]] = []
    with suppress(csv.Error):  # reading proper reports it, with its line
        rows.extend(islice(((row, reader.line_num) for row in reader if "".join(row).strip()), count))
    return rows

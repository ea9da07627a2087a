"""Tell the line ends that end a CSV row from those inside quotes, without splitting any field.

A table of states follows Python's `csv.reader` as `split_rows` sets it up, on lines as `read_lines` gives them.
"""

import codecs

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel

# After a fault or a carriage return, the reader takes no more of the line: that is _LINE_REST.
_ROW_START, _IN_BOM, _LATE_IN_BOM, _FIELD_START, _IN_FIELD, _IN_QUOTES, _AFTER_QUOTE, _LINE_REST = range(8)
_NEWLINE, _RETURN, _SPACE, _QUOTE = b'\n\r "'


def _transitions(delimiter: int) -> Array:
    """Give the next state, by state and byte."""
    table = np.full((_LINE_REST + 1, 256), _IN_FIELD, np.uint8)
    table[[_AFTER_QUOTE, _LINE_REST]] = _LINE_REST
    table[:_LINE_REST, delimiter] = _FIELD_START
    table[:, _RETURN] = _LINE_REST
    table[:, _NEWLINE] = _ROW_START
    table[[_ROW_START, _FIELD_START], _SPACE] = _FIELD_START
    table[[_ROW_START, _FIELD_START, _AFTER_QUOTE], _QUOTE] = _IN_QUOTES
    table[[_ROW_START, _IN_BOM, _LATE_IN_BOM], list(codecs.BOM_UTF8)] = _IN_BOM, _LATE_IN_BOM, _FIELD_START
    table[_IN_QUOTES] = _IN_QUOTES
    table[_IN_QUOTES, _QUOTE] = _AFTER_QUOTE
    return table


@kernel
def _follow(text: Array, transitions: Array, state: int, ends_row: Array) -> int:
    line = 0
    for byte in text:
        state = transitions[state, byte]
        if byte == _NEWLINE:
            ends_row[line] = state == _ROW_START
            line += 1
    return state


class Quoting:
    """Follows the quote marks through a text that starts with a row. The delimiter is an ASCII character."""

    def __init__(self, delimiter: str) -> None:
        self._transitions = _transitions(ord(delimiter))
        self._state = _ROW_START

    def row_ends(self, text: Array, lines: int) -> Array:
        """Say which of the `lines` line ends in the next bytes end a row."""
        ends_row = np.empty(lines, bool)
        self._state = _follow(text, self._transitions, self._state, ends_row)
        return ends_row

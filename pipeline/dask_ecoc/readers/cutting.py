"""Cut a text file into blocks of whole rows.

Plain lines are cut at any byte, since a line's start can be found from there. Otherwise one pass, far quicker than
parsing, finds where rows start and counts the lines. It stores each block of a compressed file, compressed by itself.
"""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.readers.limits import MAX_LINE_LENGTH
from dask_ecoc.readers.lines import HEAD_BYTES, KEPT_CODEC, NEWLINE, SHORT_HEAD, ends_lines_with_cr, is_utf8
from dask_ecoc.readers.reading import Block
from dask_ecoc.readers.sources import is_web, open_source
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.files import File

Keep: TypeAlias = Callable[[bytes], File]  # stores bytes where every worker can read them

# Where in a CSV row a byte leaves us. INDENT and PADDING are blanks before a field, and the last two states are faults.
ROW_START, INDENT, PADDING, FIELD_START, IN_FIELD, IN_QUOTES, AFTER_QUOTE, STRAY_TEXT, STRAY_RETURN = range(9)
_IN_BOM, _LATE_IN_BOM, _AFTER_BOM = range(9, 12)
_TAB, _RETURN, _SPACE, _QUOTE = b'\t\r "'

_GROWTH = 2  # an archive's blocks have so many times the bytes, since its text is at least so much larger
_MOST_HELD_BYTES = 2**25  # of a block that the pass holds
LONGEST_ROW_BYTES = 4 * MAX_LINE_LENGTH


class RowRule(NamedTuple):
    """Where the rows of a text file start."""

    header_lines: int = 0  # they all belong to the first block
    quoted_delimiter: str | None = None  # if fields between these may be quoted, and so hold line breaks


def cut_text(whole: Block, options: ReadOptions, block_bytes: int, keep: Keep | None, rule: RowRule) -> list[Block]:
    """Cut a file into blocks, or else give it whole. A compressed one is cut only if there is a way to `keep` bytes."""
    source, delimiter = whole.source, rule.quoted_delimiter
    if is_web(source.path) or (source.compression and not keep):
        return [whole]
    with open_source(source) as file:
        head = file.read(HEAD_BYTES)
        is_long = len(head) == HEAD_BYTES and head.rfind(b"\n") < SHORT_HEAD
        head_end = len(head) + len(file.readline(LONGEST_ROW_BYTES)) if is_long else 0
    if (rows_start := rows_start_in(head, options, rule)) is None:
        return [whole]
    block_bytes = max(block_bytes, head_end)  # since each block reads the head too
    if not (source.compression or delimiter or options.purpose.locates_rows):
        starts = [0, *range(max(block_bytes, rows_start), source.size, block_bytes), source.size]
        blocks = [Block(source, whole.format, start, stop, False) for start, stop in pairwise(starts)]
    else:
        blocks = []
        start = lines_before = 0
        size = min(block_bytes * (_GROWTH if source.compression else 1), _MOST_HELD_BYTES)
        with open_source(source) as file:
            for text in whole_rows(file.read, rows_start, size, delimiter):
                kept = keep(pa.compress(text, KEPT_CODEC, asbytes=True)) if keep and source.compression else None
                blocks.append(Block(source, whole.format, start, start + len(text), False, lines_before, kept))
                start += len(text)
                lines_before += text.count(b"\n")
    return [*blocks[:-1], replace(blocks[-1], ends_text=True)] if blocks else [whole]


def rows_start_in(head: bytes, options: ReadOptions, rule: RowRule) -> int | None:
    """Find where the header ends in a file's first bytes, or give None if these show that the file cannot be cut."""
    lines = head.split(b"\n", rule.header_lines)
    is_plain = is_utf8(options) and not ends_lines_with_cr(head) and (rule.quoted_delimiter or "").isascii()
    return len(head) - len(lines[-1]) if is_plain and len(lines) > rule.header_lines else None


def whole_rows(read: Callable[[int], bytes], rows_start: int, size: int, delimiter: str | None) -> Iterator[bytes]:
    """Yield the text in pieces of about one size. A row that is too long ends it, and reading will refuse that."""
    header = read(rows_start)
    text = b""
    while len(text) <= LONGEST_ROW_BYTES and (more := read(max(size, len(text)))):
        text += more
        end = text.rfind(b"\n") + 1
        if delimiter and b'"' in text:
            end = csv_states(text, delimiter, quoted=True).tobytes().rfind(ROW_START, 0, end) + 1
        if end:
            yield header + text[:end]
            header, text = b"", text[end:]
    if header or text:
        yield header + text


def csv_states(text: bytes, delimiter: str, *, quoted: bool) -> Array:
    """Give the state after each byte of a text that starts with a row.

    Arrow splits the fields, but it says neither on which line a row starts nor that a quote is out of place.
    """
    states = np.empty(len(text), np.uint8)
    _follow(np.frombuffer(text, np.uint8), _transitions(ord(delimiter), quoted), states)
    return states


@cache
def _transitions(delimiter: int, quoted: bool) -> Array:
    """Give the next state, by state and byte."""
    table = np.full((_AFTER_BOM + 1, 256), IN_FIELD, np.uint8)
    table[[ROW_START, INDENT], _TAB] = INDENT
    table[AFTER_QUOTE] = STRAY_TEXT
    table[:, delimiter] = FIELD_START
    table[:, _RETURN] = STRAY_RETURN
    table[[ROW_START, INDENT], _SPACE] = INDENT
    table[[FIELD_START, PADDING], _SPACE] = PADDING
    table[[ROW_START, _IN_BOM, _LATE_IN_BOM], list(codecs.BOM_UTF8)] = _IN_BOM, _LATE_IN_BOM, _AFTER_BOM
    table[STRAY_TEXT], table[STRAY_RETURN] = STRAY_TEXT, STRAY_RETURN
    table[:, NEWLINE] = ROW_START
    if quoted:
        table[IN_QUOTES] = IN_QUOTES
        table[[ROW_START, INDENT, PADDING, FIELD_START, AFTER_QUOTE], _QUOTE] = IN_QUOTES
        table[IN_QUOTES, _QUOTE] = AFTER_QUOTE
    table[_AFTER_BOM] = table[ROW_START]
    return table


@kernel
def _follow(text: Array, transitions: Array, states: Array) -> None:
    at, state = 0, ROW_START
    while at < len(text):
        states[at] = state = transitions[state, text[at]]
        at += 1
        while at < len(text) and transitions[state, text[at]] == state:  # these steps need not wait for each other
            states[at] = state
            at += 1

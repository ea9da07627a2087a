"""Cut a text file into blocks of whole rows.

Plain lines are cut at any byte, since a line's start can be found from there. Text that is compressed, or whose rows
may span lines, is first surveyed: one pass, far quicker than parsing, notes where rows start.
"""

import codecs
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from dask_ecoc.readers.archives import Entrance, Keep, first_pass
from dask_ecoc.readers.limits import MAX_LINE_LENGTH
from dask_ecoc.readers.lines import HEAD_BYTES, ends_lines_with_cr
from dask_ecoc.readers.quoting import Quoting
from dask_ecoc.readers.reading import BATCH_BYTES, Block, Survey
from dask_ecoc.readers.sources import Source, open_source, refusing_damage
from dask_ecoc.readers.web import is_web
from dask_ecoc.settings.reading import Format, ReadOptions

_GROWTH = 2  # an archive's blocks have so many times the bytes, since its text is at least so much larger
_LONGEST_ROW_BYTES = 4 * MAX_LINE_LENGTH
_FARTHEST_ENTRANCE = 2**28  # bytes of text that a block may have to pass over


class RowRule(NamedTuple):
    """Where the rows of a text file start."""

    header_lines: int = 0  # they all belong to the first block
    quoted_delimiter: str | None = None  # if fields between these may be quoted, and so hold line breaks


class _Cut(NamedTuple):
    """The start of a block, with an account of all the text before it."""

    start: int
    lines: int
    crc: int


def cut_text(
    source: Source, format: Format, options: ReadOptions, block_bytes: int, keep: Keep | None, rule: RowRule
) -> list[Block]:
    """Cut a file into blocks, or else give it whole. A compressed one is cut only if there is a way to `keep` bytes."""
    whole = [Block(source, format)]
    rows_start = _rows_start(source, options, rule)
    if rows_start is None or is_web(source.path):
        return whole
    if not source.compression and not rule.quoted_delimiter:
        starts = [0, *range(max(block_bytes, rows_start), source.size, block_bytes)]
        return [Block(source, format, start, stop) for start, stop in pairwise([*starts, source.size])]
    entrances: list[Entrance] = []
    if not source.compression:
        text = _plain_text(source)
    elif keep:
        text = first_pass(source, block_bytes, keep, entrances)
        block_bytes *= _GROWTH
    else:
        return whole
    with refusing_damage(source):
        cuts = _survey(text, rows_start, block_bytes, rule)
    return _blocks(source, format, cuts, entrances) if len(cuts) > 2 else whole


def _rows_start(source: Source, options: ReadOptions, rule: RowRule) -> int | None:
    """Give the byte after the header, or None if the file's bytes do not show where its rows end."""
    if not codecs.lookup(options.encoding).name.startswith("utf-8") or not (rule.quoted_delimiter or "").isascii():
        return None
    with open_source(source) as file:
        head = file.read(HEAD_BYTES)
    lines = head.split(b"\n", rule.header_lines)
    if len(lines) <= rule.header_lines or ends_lines_with_cr(head.decode("latin-1")):
        return None
    return len(head) - len(lines[-1])


def _plain_text(source: Source) -> Iterator[bytes]:
    with open_source(source) as file:
        yield from iter(lambda: file.read(BATCH_BYTES), b"")


def _survey(text: Iterable[bytes], rows_start: int, block_bytes: int, rule: RowRule) -> list[_Cut]:
    """Find the start of every block, and the end of the last. Gives nothing once a row is too long to be read."""
    quoting = Quoting(rule.quoted_delimiter) if rule.quoted_delimiter else None
    cuts = [_Cut(0, 0, 0)]
    read = _Cut(0, rule.header_lines, 0)
    for piece in text:
        skipped = max(rows_start - read.start, 0)
        data = np.frombuffer(piece, np.uint8)[skipped:]
        line_ends = np.flatnonzero(data == ord("\n")) + (skipped + 1)
        last_lines = np.flatnonzero(quoting.row_ends(data, len(line_ends))) if quoting else np.arange(len(line_ends))
        row_ends = line_ends[last_lines]
        crc = read.crc
        done = 0
        while (row := np.searchsorted(row_ends, cuts[-1].start + block_bytes - read.start)) < len(row_ends):
            end = int(row_ends[row])
            crc = zlib_ng.crc32(piece[done:end], crc)
            cuts.append(_Cut(read.start + end, read.lines + int(last_lines[row]) + 1, crc))
            done = end
        read = _Cut(read.start + len(piece), read.lines + len(line_ends), zlib_ng.crc32(piece[done:], crc))
        if read.start - cuts[-1].start > block_bytes + _LONGEST_ROW_BYTES:
            return []
    if read.start - cuts[-1].start <= block_bytes // 2:
        cuts.pop()
    return [*cuts, read]


def _blocks(source: Source, format: Format, cuts: list[_Cut], entrances: list[Entrance]) -> list[Block]:
    """Make a block from each cut to the next, with the entrances that lead to its text."""
    starts = [entrance.start for entrance in entrances]

    def entrance_before(cut: _Cut) -> int:
        return bisect_right(starts, cut.start) - 1

    *inner, end = cuts
    if entrances:  # a gzip file of unusual blocks has few
        inner = [cut for cut in inner if cut.start - starts[entrance_before(cut)] <= _FARTHEST_ENTRANCE]
    blocks = []
    for cut, following in pairwise([*inner, end]):
        own = tuple(entrances[entrance_before(cut) : bisect_left(starts, following.start)])
        survey = Survey(cut.lines, cut.crc, following.crc, end.start, own)
        blocks.append(Block(source, format, cut.start, following.start, survey))
    return blocks

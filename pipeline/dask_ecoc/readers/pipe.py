"""Read a pipe as it fills, in blocks of whole rows."""

import select
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from io import BufferedIOBase, UnsupportedOperation

import pyarrow as pa

from dask_ecoc.readers.cutting import LONGEST_ROW_BYTES, Keep, RowRule, rows_start_in, whole_rows
from dask_ecoc.readers.formats import detect_format, row_rule
from dask_ecoc.readers.lines import HEAD_BYTES, KEPT_CODEC, SHORT_HEAD, is_utf8
from dask_ecoc.readers.reading import Block
from dask_ecoc.readers.sources import Source
from dask_ecoc.settings.reading import Format, ReadOptions

_PAUSE_SECONDS = 0.005  # after which the rows that have come are not kept waiting
_GATHERING_SECONDS = 0.1


class Pipe:
    """Opening it waits for the first line, or for all that has come by then, which shows the format."""

    def __init__(self, file: BufferedIOBase, name: str, options: ReadOptions) -> None:
        self._file = file
        self._name = name
        self._options = options
        start = b""
        while b"\n" not in start.lstrip() and len(start) <= LONGEST_ROW_BYTES and (more := self._burst(HEAD_BYTES)):
            start += more
        self.unread = start

    def has_lines(self) -> bool:
        """Whether the format can be read a few rows at a time."""
        return self._layout is not None

    def blocks(self, size: int, keep: Keep) -> Iterator[Block]:
        """The first lines stand for the file, as in any block. They grow for as long as they are few."""
        assert self._layout
        format, rule, rows_start = self._layout
        head = b""
        start = lines = 0
        for text in whole_rows(self._read, rows_start, size, rule.quoted_delimiter):
            head += text * (len(head) < SHORT_HEAD)
            kept = keep(pa.compress(text, KEPT_CODEC, asbytes=True))
            yield Block(
                Source(self._name, len(text), "", content=head), format, start, start + len(text), False, lines, kept
            )
            start += len(text)
            lines += text.count(b"\n")

    @cached_property
    def _layout(self) -> tuple[Format, RowRule, int] | None:
        head = self.unread[: self.unread.rfind(b"\n") + 1]
        if not head or not is_utf8(self._options):
            return None
        source = Source(self._name, len(head), "", content=head)
        whole = Block(source, detect_format(source, self._options))
        rule = row_rule(whole, self._options) if whole.format != "xmc" else None  # its header counts its rows
        rows_start = rows_start_in(head, self._options, rule) if rule else None
        return None if rule is None or rows_start is None else (whole.format, rule, rows_start)

    def _read(self, size: int) -> bytes:
        """Give up to so many bytes, and wait only if there are none."""
        if self.unread or not size:
            given, self.unread = self.unread[:size], self.unread[size:]
            return given
        return self._burst(size)

    def _burst(self, size: int) -> bytes:
        burst = bytearray(self._file.read1(size))
        end = time.monotonic() + _GATHERING_SECONDS
        while 0 < len(burst) < size and time.monotonic() < end and self._has_more():
            if not (more := self._file.read1(size - len(burst))):
                break
            burst += more
        return bytes(burst)

    def _has_more(self) -> bool:
        with suppress(UnsupportedOperation):  # bytes in memory
            return bool(select.select([self._file], [], [], _PAUSE_SECONDS)[0])
        return True

"""Decompress gzip from the start, or from a place in the middle that an earlier pass has found.

Deflate data is a series of blocks. One can be decompressed by itself, given the 32 KiB of text before it: its window.
Blocks start at any bit, and zlib takes only whole bytes, so the one block in eight that starts on a byte is of use.
"""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from zlib_ng import zlib_ng

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel, leaf_kernel

INFLATE_ERROR = cast(type[Exception], zlib_ng.error)  # its stubs call it an instance
FEED_BYTES = 2**18  # of the archive at a time
TRIAL_BYTES = 2**13  # of the archive, which are enough for the text of a trial
_TRIAL_TEXT = 2**12
_PIECE_BYTES = 2**20  # of text at a time
_WINDOW_BYTES = 2**15
_TRAILER_BYTES = 8
_WITH_HEADER, _WITHOUT_HEADER = 31, -15  # as zlib's `wbits`
_LONGEST_BLOCK_HEADER = 11  # bytes, up to the end of its first code
_HAS_OWN_CODES = 2  # the type of nearly all blocks


class Inflater:
    """Turns the bytes of a gzip file, fed in order, into text. With a `window`, they start at a deflate block."""

    def __init__(self, window: bytes | None = None) -> None:
        self._member: Any = zlib_ng.decompressobj(_WITH_HEADER) if window is None else _resumed(window)
        self._trailer = 0 if window is None else _TRAILER_BYTES  # zlib reads the trailer only if it read the header
        self.window = window or b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield all the text that these bytes complete."""
        while True:
            if self._member.eof:
                skipped = min(self._trailer, len(data))
                self._trailer -= skipped
                data = data[skipped:].lstrip(b"\0")
                if not data:
                    return
                self._member = zlib_ng.decompressobj(_WITH_HEADER)
            text = self._member.decompress(data, _PIECE_BYTES)
            data = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
            if text:
                self.window = (self.window + text[-_WINDOW_BYTES:])[-_WINDOW_BYTES:]
                yield text
            elif not data:
                return

    def finish(self) -> None:
        """Refuse an archive that ends here, unless it is whole."""
        if not self._member.eof:
            raise EOFError("Compressed file ended before the end-of-stream marker was reached")

    def can_resume_at(self, data: bytes) -> bool:
        """Whether the bytes that come next give the same text when they are decompressed from the window alone."""
        try:
            text = _resumed(self.window).decompress(data, _TRIAL_TEXT)
            return len(text) == _TRIAL_TEXT and text == self._member.copy().decompress(data, _TRIAL_TEXT)
        except INFLATE_ERROR:
            return False


def _resumed(window: bytes) -> Any:
    return zlib_ng.decompressobj(_WITHOUT_HEADER, zdict=window)


@leaf_kernel
def _bits(data: Array, at: int, first: int, count: int) -> int:
    """Read up to 8 bits, from the bit `first` after the start of byte `at`."""
    at += first >> 3
    pair: int = data[at] | data[at + 1] << 8
    return pair >> (first & 7) & (1 << count) - 1


@kernel
def _mark_headers(data: Array, marks: Array) -> None:
    """Mark where the bytes read as a block's header, in which the lengths of the first code add up to a whole code.

    RFC 1951, section 3.2.7, has the layout: the type at bit 1, the count of lengths at 13, and the lengths from 17.
    """
    for at in range(len(data) - _LONGEST_BLOCK_HEADER):
        if _bits(data, at, 1, 2) == _HAS_OWN_CODES:
            share = 0  # of all bit strings that start with a codeword, in 128ths
            for symbol in range(4 + _bits(data, at, 13, 4)):
                share += 128 >> _bits(data, at, 17 + 3 * symbol, 3) & 127
            marks[at] = share == 128


def possible_blocks(data: bytes) -> list[int]:
    """List the places at which a deflate block may start. About one byte in a thousand passes by chance."""
    marks = np.zeros(len(data), bool)
    _mark_headers(np.frombuffer(data, np.uint8), marks)
    return list(map(int, np.flatnonzero(marks)))

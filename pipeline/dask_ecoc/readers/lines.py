"""Text files as runs of whole lines, in bounded memory."""

import codecs
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa

from dask_ecoc.readers.limits import MAX_LINE_LENGTH
from dask_ecoc.readers.reading import BATCH_BYTES, Block, Reading
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.settings.reading import ReadOptions

Runs: TypeAlias = Generator[tuple[int, bytes], None, None]  # each after the count of the lines before it

HEAD_BYTES = 2**18
KEPT_CODEC = "zstd"
NEWLINE = ord("\n")
ENCODING_ADVICE = "give the file's encoding with --encoding, such as cp1252, latin-1 or utf-16"
SHORT_HEAD = 2**15  # bytes; such a head is worth the next run too, which may be a last line without its end
_BOMS = re.compile(rb"^(?:\xef\xbb\xbf)+", re.MULTILINE)  # also at the joins of concatenated files


def read_lines(reading: Reading, piece_bytes: int = BATCH_BYTES) -> Runs:
    """Yield a block's text in runs of lines, which are in UTF-8, end in LF and have no BOM."""
    encoding = reading.options.encoding
    decoder = codecs.getincrementaldecoder(encoding)()
    line = length = 0  # the latter of the pending line, in characters
    pending: list[bytes] = []
    old_mac = None
    with closing(_block_bytes(reading.block, piece_bytes)) as pieces:
        for piece in chain(pieces, [b""]):
            try:
                decoded = decoder.decode(piece, final=not piece)
                text = piece if is_utf8(reading.options) else decoded.encode()
            except UnicodeError as error:
                before = piece[: getattr(error, "start", 0)].count(b"\n")
                raise reading.error(f"the text is not {encoding.upper()}; {ENCODING_ADVICE}", line + before) from None
            if old_mac is None:
                old_mac = reading.block.stop is None and ends_lines_with_cr(text[:HEAD_BYTES])
            if old_mac:
                text, decoded = text.replace(b"\r", b"\n"), decoded.replace("\r", "\n")
            if not piece and any(pending):
                text += b"\n"
            if length + (decoded.find("\n") if "\n" in decoded else len(decoded)) > MAX_LINE_LENGTH:
                raise reading.error(f"the line is longer than the limit of {MAX_LINE_LENGTH} characters", line)
            if end := text.rfind(b"\n") + 1:
                lines, pending, length = _plain(b"".join([*pending, memoryview(text)[:end]])), [], 0
                yield line, lines
                line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == NEWLINE))
            pending.append(text[end:])
            length += len(decoded) - decoded.rfind("\n") - 1


def read_head(source: Source, options: ReadOptions, read: Callable[[Reading, int], Runs] = read_lines) -> bytes:
    """The first lines. Every decision about a file's layout rests on them alone, so all its blocks agree."""
    reading = Reading(Block(source, "fasttext" if read is read_lines else "json"), options, labelled=False)
    head = b""
    with closing(read(reading, HEAD_BYTES)) as runs:
        for _, text in runs:
            head = head[:HEAD_BYTES] + text
            if len(head) >= SHORT_HEAD and not text.isspace():
                break
    if head.find(b"\0", 0, head.find(b"\n")) >= 0:
        raise reading.error(f"this is not {options.encoding.upper()} text; {ENCODING_ADVICE}", 0)
    return head


def lines_of(text: bytes) -> pa.Array:
    """Give a run's lines as strings that share its memory. Each has its line end."""
    offsets = np.r_[0, np.flatnonzero(np.frombuffer(text, np.uint8) == NEWLINE) + 1].astype(np.int32)
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))


def ends_lines_with_cr(head: bytes) -> bool:
    """Whether a text's first bytes show the line ends of the old Mac OS."""
    return b"\r" in head and b"\r\n" not in head and head.count(b"\r", 0, -1) > head.count(b"\n")


def is_utf8(options: ReadOptions) -> bool:
    return codecs.lookup(options.encoding).name.startswith("utf-8")


def _plain(lines: bytes) -> bytes:
    if b"\r" in lines:  # Python's CSV writer on Windows gives two
        lines = lines.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
    return _BOMS.sub(b"", lines) if codecs.BOM_UTF8[:1] in lines and codecs.BOM_UTF8 in lines else lines


def _block_bytes(block: Block, piece_bytes: int) -> Generator[bytes, None, None]:
    """Yield non-empty pieces of the lines that start in the block's range."""
    with pa.input_stream(block.kept.read(), KEPT_CODEC) if block.kept else open_source(block.source) as file:
        if block.kept or block.stop is None:
            yield from iter(lambda: file.read(piece_bytes), b"")
        else:
            yield from _lines_between(file, block.start, block.stop, piece_bytes)


def _lines_between(file: IO[bytes], start: int, stop: int, piece_bytes: int) -> Iterator[bytes]:
    position = max(start - 1, 0)
    file.seek(position)
    in_earlier_line = start > 0
    while piece := file.read(min(piece_bytes, max(stop - position, HEAD_BYTES))):
        last = piece.find(b"\n", max(stop - 1 - position, 0))
        position += len(piece)
        if last >= 0:
            piece = piece[: last + 1]
        if in_earlier_line:
            _, newline, piece = piece.partition(b"\n")
            in_earlier_line = not newline
        if piece:
            yield piece
        if last >= 0 or (in_earlier_line and position >= stop):
            return

"""Read a compressed file from the middle, through entrances that one pass over all of it has made.

A gzip file needs only a window at each entrance. Other archives cannot be entered, so the pass stores their text again,
in pieces that are compressed one by one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from dask_ecoc.readers.inflating import FEED_BYTES, TRIAL_BYTES, Inflater, possible_blocks
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.storage.files import File

Keep: TypeAlias = Callable[[bytes], File]  # stores bytes where every worker can read them

_CODEC = "zstd"
_LEAST_GZIP_SPACING = 2**22  # bytes of text; finding an entrance costs about as much as decompressing these


@dataclass(frozen=True)
class Entrance:
    """A place from which an archive's text can be read."""

    start: int  # in the text
    kept: File | None = None  # the text from here to the next entrance, or for gzip the window
    position: int = 0  # in a gzip file


def first_pass(source: Source, spacing: int, keep: Keep, entrances: list[Entrance]) -> Iterator[bytes]:
    """Yield all of an archive's text, and add to `entrances` after about every `spacing` bytes of it."""
    if source.compression == "gzip":
        return _first_gzip_pass(source, max(spacing, _LEAST_GZIP_SPACING), keep, entrances)
    return _repacking_pass(source, spacing, keep, entrances)


def read_from(source: Source, entrances: Sequence[Entrance]) -> Iterator[bytes]:
    """Yield the text from the first of some successive entrances, at least until the next after them."""
    first = entrances[0]
    if source.compression == "gzip":
        inflater = Inflater(bytes(first.kept.read()) if first.kept else None)
        for data in _gzip_bytes(source, first.position):
            yield from inflater.feed(data)
    else:
        for kept in filter(None, (each.kept for each in entrances)):
            yield pa.input_stream(kept.read(), _CODEC).read()


def _repacking_pass(source: Source, spacing: int, keep: Keep, entrances: list[Entrance]) -> Iterator[bytes]:
    start = 0
    with open_source(source) as file:
        while text := file.read(spacing):
            entrances.append(Entrance(start, keep(pa.compress(text, _CODEC, asbytes=True))))
            start += len(text)
            yield text


def _first_gzip_pass(source: Source, spacing: int, keep: Keep, entrances: list[Entrance]) -> Iterator[bytes]:
    inflater = Inflater()
    entrances.append(Entrance(0))
    start = position = 0
    for data in _gzip_bytes(source, 0):
        is_due = start - entrances[-1].start >= spacing
        fed = 0
        for stop in [*(possible_blocks(data) if is_due else []), len(data)]:
            for text in inflater.feed(data[fed:stop]):
                start += len(text)
                yield text
            fed = stop
            if is_due and inflater.can_resume_at(data[stop : stop + TRIAL_BYTES]):
                entrances.append(Entrance(start, keep(inflater.window), position + stop))
                is_due = False
        position += len(data)
    inflater.finish()


def _gzip_bytes(source: Source, position: int) -> Iterator[bytes]:
    with open_source(source, decompressed=False) as file:
        file.seek(position)
        yield from iter(lambda: file.read(FEED_BYTES), b"")

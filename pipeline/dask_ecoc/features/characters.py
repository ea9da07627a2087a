"""Texts as arrays of characters, which kernels can read.

Working on a character takes up to some hundreds of bytes, so texts are taken in short runs, and a long one in pieces.
"""

import unicodedata
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.features.keys import numbered
from dask_ecoc.kernels.arrays import Array, offsets_of

_FEW_CHARACTERS = 100  # which Python numbers sooner than the kernels can be called
_RUN_BYTES = 1 << 17
_PIECE_CHARACTERS = 1 << 15


def text_runs(text: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    """Cut a column into at least one run of whole rows. A row that is longer than a run is alone in its own."""
    if len(text) <= 1 or text.get_total_buffer_size() <= _RUN_BYTES:
        yield text
        return
    ends = np.cumsum(pc.binary_length(text).to_numpy(), dtype=np.int64)
    first = 0
    while first < len(text):
        before = ends[first - 1] if first else 0
        stop = max(int(ends.searchsorted(before + _RUN_BYTES, "right")), first + 1)
        yield text[first:stop]
        first = stop


def _pieces(text: str) -> Iterator[str]:
    """Cut a text at spaces, or anywhere if it has none."""
    first = 0
    while first < len(text):
        stop = first + _PIECE_CHARACTERS
        if stop < len(text):
            stop = text.rfind(" ", first, stop) + 1 or stop
        yield text[first:stop]
        first = stop


class Characters(NamedTuple):
    """Row r is `letters[ends[r] : ends[r + 1]]`. It is in Unicode's form NFKC, and a space is added at its end."""

    alphabet: list[int]  # the code points that occur
    letters: Array  # places in the alphabet
    ends: Array

    @classmethod
    def of_run(cls, run: pa.ChunkedArray) -> Iterator[Self]:
        """Give all the rows of a run at once, or its one long row piece by piece."""
        texts = run.to_pylist()
        if len(texts) == 1 and run[0].as_buffer().size > _RUN_BYTES:
            return (cls.of([piece]) for piece in _pieces(texts[0]))
        return iter([cls.of(texts)])

    @classmethod
    def of(cls, texts: list[str]) -> Self:
        rows = list(map(unicodedata.normalize, repeat("NFKC"), texts))
        ends = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)) + 1)
        joined = " ".join([*rows, ""])
        if len(joined) > _FEW_CHARACTERS:
            alphabet, letters = numbered(np.frombuffer(joined.encode("utf-32-le"), np.int32))
            return cls(alphabet.tolist(), letters, ends)
        places: dict[str, int] = {}
        letters = np.array([places.setdefault(character, len(places)) for character in joined], np.int32)
        return cls(list(map(ord, places)), letters, ends)

"""Texts as one array of characters, which kernels can read."""

import unicodedata
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dask_ecoc.features.keys import numbered
from dask_ecoc.kernels.arrays import Array, offsets_of


class Characters(NamedTuple):
    """Row r is `letters[ends[r] : ends[r + 1]]`. It is in Unicode's form NFKC, and a space is added at its end."""

    alphabet: list[int]  # the code points that occur
    letters: Array  # places in the alphabet
    ends: Array

    @classmethod
    def of(cls, text: pa.ChunkedArray) -> Self:
        rows = [unicodedata.normalize("NFKC", row) for row in text.to_pylist()]
        ends = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)) + 1)
        alphabet, letters = numbered(np.frombuffer(" ".join([*rows, ""]).encode("utf-32-le"), np.int32))
        return cls(alphabet.tolist(), letters, ends)

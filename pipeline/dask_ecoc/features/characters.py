"""Texts as one array of characters, which kernels can read."""

import unicodedata
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dask_ecoc.features.keys import numbered
from dask_ecoc.kernels.arrays import Array

_FEW_CHARACTERS = 100  # which Python numbers sooner than the kernels can be called


class Characters(NamedTuple):
    """Row r is `letters[ends[r] : ends[r + 1]]`. It is in Unicode's form NFKC, and a space is added at its end."""

    alphabet: list[int]  # the code points that occur
    letters: Array  # places in the alphabet
    ends: Array

    @classmethod
    def of(cls, text: pa.ChunkedArray) -> Self:
        rows = [unicodedata.normalize("NFKC", row) for row in text.to_pylist()]
        ends = np.array([0, *accumulate(len(row) + 1 for row in rows)], np.int64)
        joined = " ".join([*rows, ""])
        if len(joined) > _FEW_CHARACTERS:
            alphabet, letters = numbered(np.frombuffer(joined.encode("utf-32-le"), np.int32))
            return cls(alphabet.tolist(), letters, ends)
        places: dict[str, int] = {}
        letters = np.array([places.setdefault(character, len(places)) for character in joined], np.int32)
        return cls(list(map(ord, places)), letters, ends)

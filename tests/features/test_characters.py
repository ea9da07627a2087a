import unicodedata
from itertools import pairwise

import numpy as np

from dask_ecoc.features.characters import Characters

# Latin and its marks, Indian vowels, Hangul's letters and syllables, kana, ligatures, full and half widths, and beyond
BLOCKS = [
    (0x20, 0x370),
    (0x900, 0xE80),
    (0x1100, 0x1200),
    (0x2000, 0x2190),
    (0x3040, 0x3200),
    (0xAC00, 0xAC40),
    (0xFB00, 0xFB50),
    (0xFF00, 0xFFE0),
    (0x11080, 0x11380),
    (0x1D400, 0x1D500),
]


def test_characters_are_those_of_pythons_nfkc():
    rng = np.random.default_rng(0)
    texts = ["".join(map(chr, rng.integers(*block, rng.integers(5)))) for block in BLOCKS for _ in range(500)]
    letters, ends = Characters.of(texts)
    found = ["".join(map(chr, letters[first:stop])) for first, stop in pairwise(ends)]
    assert found == [unicodedata.normalize("NFKC", text) + " " for text in texts]

"""Texts as arrays of characters, which kernels can read.

Working on a character takes up to some hundreds of bytes, so texts are taken in short runs, and a long one in pieces.
"""

import re
import threading
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii

from dask_ecoc.kernels.arrays import Array, offsets_of

# A character's form is its code point in lower case, above three bits for one of these types.
SPACE, INVISIBLE, SYMBOL, DIGIT, PLAIN, MARKED, UNSPACED, IDEOGRAPH = range(8)
TYPE_BITS, TYPE_MASK = 3, 7

_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "HIRAGANA", "KATAKANA")
_CODE_POINTS = 0x110000
_UNMET, _CONTEXTUAL = 0, -1
_HANGUL_ENDINGS = range(0x1160, 0x1200)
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


def _form(character: str) -> int:
    kind = _type(character)
    if kind == SYMBOL and (unicodedata.category(character)[0] == "P" or character == "\N{MINUS SIGN}"):
        plain = anyascii(character)
        character = plain if len(plain) == 1 else character
    folded = character.casefold()
    return ord(folded if len(folded) == 1 else character.lower()[0]) << TYPE_BITS | kind


def _type(character: str) -> int:
    category = unicodedata.category(character)
    name = unicodedata.name(character, "")
    if category[0] == "Z" or category == "Cc":
        return SPACE
    if category == "Cf" or name.startswith("VARIATION SELECTOR"):
        return INVISIBLE
    if category[0] == "N":
        return DIGIT
    if category[0] not in "LM":
        return SYMBOL
    if name.startswith("CJK"):
        return IDEOGRAPH
    if name.startswith(_UNSPACED_SCRIPTS):
        return UNSPACED
    return PLAIN if character.isascii() else MARKED


def _spelling(character: str) -> list[int]:
    """Spell a character in ASCII. Apostrophes vanish, and other punctuation separates words."""
    latin = anyascii(character)
    spelling = re.sub(r"[^a-z0-9+#]", " ", re.sub(r"['`]", "", latin.lower()))
    if character.isalnum() and (not latin or unicodedata.name(character, "").startswith("CJK")):
        spelling += character
    return list(map(ord, spelling))


def _normal(character: str) -> int:
    """Give the one character that stands for this one in the form NFKC, unless its neighbours may have a say."""
    normal = unicodedata.normalize("NFKC", character)
    if len(normal) > 1 or unicodedata.category(normal)[0] == "M" or ord(normal) in _HANGUL_ENDINGS or normal > "\uffff":
        return _CONTEXTUAL
    return ord(normal) or ord(" ")


class _Alphabet:
    """Tables by code point, filled in as the process meets characters. Pages that are never written take no memory."""

    def __init__(self) -> None:
        self.forms = np.zeros(_CODE_POINTS, np.int64)
        self.spans = np.zeros((_CODE_POINTS, 2), np.uint32)  # of its spelling, in `spellings`
        self.spellings = np.zeros(4 * _CODE_POINTS, np.int32)
        self._normals = np.zeros(_CODE_POINTS, np.int32)
        self._spelled = 0
        self._lock = threading.Lock()

    def normals(self, codes: Array) -> Array:
        """Give `_normal` of some characters. The tables then have them, and those."""
        normals: Array = self._normals.take(codes)
        if normals.all():
            return normals
        with self._lock:
            for code in set(codes[normals == _UNMET].tolist()):
                self._meet(code)
        return self._normals.take(codes)

    def _meet(self, code: int) -> None:
        if self._normals[code] != _UNMET:
            return
        normal, spelling = _normal(chr(code)), _spelling(chr(code))
        if normal not in (code, _CONTEXTUAL):
            self._meet(normal)
        self.forms[code] = _form(chr(code))
        self.spans[code] = self._spelled, self._spelled + len(spelling)
        self.spellings[self._spelled : self._spelled + len(spelling)] = spelling
        self._spelled += len(spelling)
        self._normals[code] = normal  # last, since other threads go by it


ALPHABET = _Alphabet()


class Characters(NamedTuple):
    """Row r is `letters[ends[r] : ends[r + 1]]`. It is in Unicode's form NFKC, and a space is added at its end."""

    letters: Array  # code points, all of which ALPHABET has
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
        """Most rows are normalised letter by letter, which is many times sooner than Python does it."""
        codes, ends = _code_points(texts)
        letters = ALPHABET.normals(codes)
        if letters.min(initial=0) == _CONTEXTUAL:
            hard = set(ends.searchsorted(np.flatnonzero(letters == _CONTEXTUAL), "right").tolist())
            normal = [unicodedata.normalize("NFKC", text) if n in hard else text for n, text in enumerate(texts, 1)]
            if normal != texts:
                codes, ends = _code_points(normal)
                letters = ALPHABET.normals(codes)
            np.copyto(letters, codes, where=letters == _CONTEXTUAL)
        return cls(letters.view(np.uint32), ends)


def _code_points(texts: list[str]) -> tuple[Array, Array]:
    ends = offsets_of(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    return np.frombuffer(" ".join([*texts, ""]).encode("utf-32-le"), np.int32), ends

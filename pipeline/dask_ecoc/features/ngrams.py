"""Word and character n-grams of text, as 64-bit keys. Saved models hold these keys, so they can never change.

Text is spelled in lower-case ASCII first, so that a name shares n-grams across scripts. Ideographs also count as
themselves, alone and in pairs. Short texts are told apart by their characters and long ones by their words, so the
weights of the two shift with the number of words.
"""

import re
import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
from anyascii import anyascii

from dask_ecoc.features.keys import GRAM, KIND_BITS, KIND_MASK, PAIR, SHORT_GRAM, WORD, Entries, numbered, spread
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.kernels.compiling import kernel, leaf_kernel

_SPACE = 32
_MOST_KEYS_A_CHARACTER = 5
_NAME_WORDS, _SENTENCE_WORDS = 2, 10
_PRIME = 0x100000001B3


@cache
def _spelling(code: int) -> bytes:
    """Spell a character, in UTF-32. Apostrophes vanish, and other punctuation separates words."""
    character = chr(code)
    latin = anyascii(character)
    spelling = re.sub(r"[^a-z0-9+#]", " ", re.sub(r"['`]", "", latin.lower()))
    if character.isalnum() and (not latin or unicodedata.name(character, "").startswith("CJK")):
        spelling += character
    return spelling.encode("utf-32-le")


@kernel
def _spell(characters: Array, ends: Array, spellings: Array, starts: Array, codes: Array) -> None:
    """Write the spellings of `characters` into `codes`, and move the rows' `ends` from the former to the latter.

    Character c is spelled by `spellings[starts[c] : starts[c + 1]]`.
    """
    first = end = 0
    for row in range(1, len(ends)):
        for character in characters[first : ends[row]]:
            for p in range(starts[character], starts[character + 1]):
                codes[end] = spellings[p]
                end += 1
        first = ends[row]
        ends[row] = end


def _spelled(text: pa.ChunkedArray) -> tuple[Array, Array]:
    """Give the code points of all rows' spellings, each ending in a space, and the rows' offsets among them."""
    rows = [unicodedata.normalize("NFKC", row) for row in text.to_pylist()]
    ends = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)) + 1)
    alphabet, characters = numbered(np.frombuffer(" ".join([*rows, ""]).encode("utf-32-le"), np.int32))
    spellings = list(map(_spelling, alphabet.tolist()))
    lengths = np.fromiter(map(len, spellings), np.int64, len(spellings)) // 4
    codes = np.empty(lengths[characters].sum(), np.int32)
    _spell(characters, ends, np.frombuffer(b"".join(spellings), np.int32), offsets_of(lengths), codes)
    return codes, ends


@leaf_kernel
def _emit(keys: Array, count: int, payload: int, kind: int) -> int:
    keys[count] = payload << KIND_BITS | kind
    return count + 1


@leaf_kernel
def _row_keys(codes: Array, keys: Array) -> tuple[int, int]:
    """Write every n-gram's key, with repeats; returns their count and that of the words. `codes` end in a space."""
    count = words = length = word = previous = ideograph = 0
    window = _SPACE
    for code in codes:
        if code > 127:
            count = _emit(keys, count, code << 32, GRAM)
            if ideograph:
                count = _emit(keys, count, code << 32 | ideograph, GRAM)
            ideograph = code
        elif length or code != _SPACE:
            window = (window << 8 | code) & 0xFFFFFFFF
            length = length + 1
            count = _emit(keys, count, window & 0xFFFF, SHORT_GRAM)
            if length > 1:
                count = _emit(keys, count, window & 0xFFFFFF, GRAM)
            if length > 2:
                count = _emit(keys, count, window, GRAM)
            word = (word ^ code) * _PRIME
            if code == _SPACE:
                count = _emit(keys, count, word, WORD)
                if words:
                    count = _emit(keys, count, (previous ^ previous >> 29) * _PRIME + word, PAIR)
                words = words + 1
                previous = word
                word = 0
                length = 0
                window = _SPACE
                ideograph = 0
    return count, words


@leaf_kernel
def _weight(kind: int, words: int) -> float:
    prose = min(max((words - _NAME_WORDS) / (_SENTENCE_WORDS - _NAME_WORDS), 0.0), 1.0)
    if kind == WORD:
        return 1 + 2 * prose
    if kind == PAIR:
        return 1 + prose
    return 1 - prose if kind == SHORT_GRAM else 1.0


@kernel
def _count(codes: Array, ends: Array, starts: Array, keys: Array, values: Array, repeated: Array, slots: Array) -> None:
    """Count each row's distinct n-grams into `keys` and `values`.

    `slots` is a hash table of places in `keys`. It is never cleared: a place before this row's is an empty slot.
    """
    end = 0
    for row in range(len(starts) - 1):
        count, words = _row_keys(codes[ends[row] : ends[row + 1]], repeated)
        first = end
        mask = 255
        while mask < 2 * count:
            mask = 2 * mask + 1
        for key in repeated[:count]:
            if key & KIND_MASK == SHORT_GRAM and words >= _SENTENCE_WORDS:
                continue
            slot = spread(key) & mask
            while slots[slot] >= first and keys[slots[slot]] != key:
                slot = (slot + 1) & mask
            if slots[slot] < first:
                slots[slot] = end
                keys[end] = key
                values[end] = 0
                end += 1
            values[slots[slot]] += 1
        for p in range(first, end):
            values[p] = _weight(keys[p] & KIND_MASK, words) * (1 + np.log(values[p]) if values[p] > 1 else 1)
        starts[row + 1] = end


def text_entries(text: pa.ChunkedArray) -> Entries:
    """Find each row's distinct n-grams, with their weights times 1 + log(count)."""
    codes, ends = _spelled(text)
    room = _MOST_KEYS_A_CHARACTER * len(codes)
    row_room = _MOST_KEYS_A_CHARACTER * np.diff(ends).max(initial=0)
    starts = np.zeros(len(ends), np.int32)
    keys = np.empty(room, np.int64)
    values = np.empty(room, np.float32)
    slots = np.full(4 * row_room + 256, -1, np.int32)
    _count(codes, ends, starts, keys, values, np.empty(row_room, np.int64), slots)
    return Entries(starts, keys[: starts[-1]], values[: starts[-1]])

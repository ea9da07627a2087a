"""Word and character n-grams of text, as 64-bit keys. Saved models hold these keys, so they can never change.

Text is spelled in lower-case ASCII first, so that a name shares n-grams across scripts. Ideographs also count as
themselves, alone and in pairs, and `marks.py` keeps what else the spelling loses. Short texts are told apart by their
characters and long ones by their words, so the weights of the two shift with the number of words.

A `TextStyle` changes that for sentences without spaces, and for documents. In those, character n-grams would be most of
the work and add little to a word's first letters, which stand for its stem. A document often begins with its title.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dask_ecoc.features.characters import ALPHABET, TYPE_MASK, UNSPACED, Characters, text_runs
from dask_ecoc.features.keys import (
    GRAM,
    HASH_PRIME,
    KIND_MASK,
    PAIR,
    SHORT_GRAM,
    WORD,
    Entries,
    emit_key,
    numbered,
    scramble,
    spread,
)
from dask_ecoc.features.marks import mark_keys, unspaced_keys
from dask_ecoc.features.style import TextStyle
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.kernels.compiling import kernel, leaf_kernel

_SPACE = 32
_MOST_KEYS_A_CHARACTER, _MOST_KEYS_A_LETTER = 5, 4  # of a spelling, and of the text as it is written
_NAME_WORDS, _SENTENCE_WORDS = 2, 10
_STEM_LETTERS = 5
_TITLE_WORDS, _TITLE_REPEATS = 10, 5
_MOST_KEYS_A_ROW = 1 << 20  # a longer text keeps its commonest


class _Counts(NamedTuple):
    """How often rows have each of their n-grams."""

    starts: Array
    keys: Array
    values: Array
    words: Array  # by row


@kernel
def _spell(written: tuple[Array, ...], spans: Array, spellings: Array, unspaced: bool) -> tuple[Array, Array]:
    """Give the code points of all rows' spellings, each ending in a space, and the rows' offsets among them.

    With `unspaced`, a letter of a script without spaces is spelled as a space.
    """
    letters, letter_ends, forms = written
    end = np.uint64(len(letters))
    for letter in letters:
        end += np.uint32(spans[letter, 1] - spans[letter, 0])
    codes = np.empty(end, np.int32)
    ends = np.zeros(len(letter_ends), np.int64)
    end = np.uint64(0)
    for row in range(1, len(ends)):
        for letter in letters[letter_ends[row - 1] : letter_ends[row]]:
            if unspaced and forms[letter] & TYPE_MASK >= UNSPACED:
                letter = np.uint32(_SPACE)
            start, stop = spans[letter, 0], spans[letter, 1]
            codes[end] = spellings[start]  # most have one, and a loop would cost more than that
            for p in range(start + np.uint32(1), stop):
                codes[end + p - start] = spellings[p]
            end += np.uint32(stop - start)
        ends[row] = end
    return codes[: ends[-1]], ends


@leaf_kernel
def _row_keys(codes: Array, keys: Array, documents: bool) -> tuple[int, int]:
    """Write every n-gram's key, with repeats; returns their count and that of the words. `codes` end in a space."""
    count = words = length = word = previous = ideograph = 0
    window = _SPACE
    for code in codes:
        if code > 127:
            count = emit_key(keys, count, code << 32, GRAM)
            if ideograph:
                count = emit_key(keys, count, code << 32 | ideograph, GRAM)
            ideograph = code
        elif length or code != _SPACE:
            window = (window << 8 | code) & 0xFFFFFFFFFFFF
            length = length + 1
            if not documents:
                count = emit_key(keys, count, window & 0xFFFF, SHORT_GRAM)
                if length > 1:
                    count = emit_key(keys, count, window & 0xFFFFFF, GRAM)
                if length > 2:
                    count = emit_key(keys, count, window & 0xFFFFFFFF, GRAM)
            elif length == _STEM_LETTERS and code != _SPACE:
                count = emit_key(keys, count, window, GRAM)
            word = (word ^ code) * HASH_PRIME
            if code == _SPACE:
                count = emit_key(keys, count, word, WORD)
                if words:
                    count = emit_key(keys, count, (previous ^ previous >> 29) * HASH_PRIME + word, PAIR)
                words = words + 1
                previous = word
                word = 0
                length = 0
                window = _SPACE
                ideograph = 0
    return count, words


@leaf_kernel
def _weight(kind: int, words: int, documents: bool) -> float:
    if documents:
        return 3 if kind == WORD else 2
    prose = min(max((words - _NAME_WORDS) / (_SENTENCE_WORDS - _NAME_WORDS), 0.0), 1.0)
    if kind == WORD:
        return 1 + 2 * prose
    if kind == PAIR:
        return 1 + prose
    return 1 - prose if kind == SHORT_GRAM else 1.0


@kernel
def _count(spelled: tuple[Array, Array], written: tuple[Array, ...], style: TextStyle, counts: _Counts) -> None:
    """Count each row's distinct n-grams into `counts`.

    `slots` is a hash table of places in `keys`. It is never cleared: a place before this row's is an empty slot.
    """
    codes, ends = spelled
    letters, letter_ends, forms = written
    starts, keys, values, row_words = counts
    most = 0
    for row in range(len(starts) - 1):
        room = _MOST_KEYS_A_CHARACTER * (ends[row + 1] - ends[row])
        most = max(most, room + _MOST_KEYS_A_LETTER * (letter_ends[row + 1] - letter_ends[row]))
    repeated = np.empty(most, np.int64)
    slots = np.full(4 * most + 256, -1, np.int32)
    end = 0
    for row in range(len(starts) - 1):
        count, words = _row_keys(codes[ends[row] : ends[row + 1]], repeated, style.documents)
        own = letters[letter_ends[row] : letter_ends[row + 1]]
        if style.marks:
            count = mark_keys(own, forms, repeated, count, not style.unspaced)
        if style.unspaced:
            count, more_words = unspaced_keys(own, forms, repeated, count)
            words += more_words
        title_words = _TITLE_WORDS if style.documents else 0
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
            values[slots[slot]] += _TITLE_REPEATS if title_words > 0 else 1
            title_words -= key & KIND_MASK == WORD
        starts[row + 1] = end
        row_words[row] = words


@kernel
def _weigh(starts: Array, keys: Array, values: Array, words: Array, documents: bool) -> None:
    for row in range(len(words)):
        for p in range(starts[row], starts[row + 1]):
            weight = _weight(keys[p] & KIND_MASK, words[row], documents)
            values[p] = weight * (1 + np.log(values[p]) if values[p] > 1 else 1)


def _counted(characters: Characters, style: TextStyle) -> _Counts:
    written = *characters, ALPHABET.forms
    codes, ends = _spell(written, ALPHABET.spans, ALPHABET.spellings, style.unspaced)
    room = _MOST_KEYS_A_CHARACTER * len(codes) + _MOST_KEYS_A_LETTER * len(characters.letters)
    starts, keys, values = np.zeros(len(ends), np.int32), np.empty(room, np.int64), np.empty(room, np.float32)
    counts = _Counts(starts, keys, values, np.empty(len(ends) - 1, np.int64))
    _count((codes, ends), written, style, counts)
    keys.resize(starts[-1], refcheck=False)
    values.resize(starts[-1], refcheck=False)
    return counts


def _added(pieces: list[_Counts]) -> _Counts:
    """Add up the counts of the pieces of one row."""
    keys, places = numbered(np.concatenate([each.keys for each in pieces]))
    values = np.bincount(places, np.concatenate([each.values for each in pieces])).astype(np.float32)
    if len(keys) > _MOST_KEYS_A_ROW:
        kept = np.argsort(-values, kind="stable")[:_MOST_KEYS_A_ROW]
        keys, values = keys[kept], values[kept]
    return _Counts(np.array([0, len(keys)], np.int32), keys, values, np.sum([each.words for each in pieces], axis=0))


def text_entries(texts: pa.ChunkedArray, style: TextStyle) -> Entries:
    """Find the distinct n-grams of each text, with their weights times 1 + log(count)."""
    runs = [_run_entries(run, style) for run in text_runs(texts)]
    if len(runs) == 1:
        return runs[0]
    starts, keys, values = zip(*runs)
    lengths = np.concatenate(list(map(np.diff, starts)))
    return Entries(offsets_of(lengths).astype(np.int32), np.concatenate(keys), np.concatenate(values))


def _run_entries(run: pa.ChunkedArray, style: TextStyle) -> Entries:
    pieces: list[_Counts] = []
    for characters in Characters.of_run(run):
        if sum(len(each.keys) for each in pieces[1:]) > _MOST_KEYS_A_ROW // 2:
            pieces = [_added(pieces)]
        pieces.append(_counted(characters, style))
    counts = _added(pieces) if len(pieces) > 1 else pieces[0]
    _weigh(*counts, style.documents)
    scramble(counts.keys)
    return Entries(*counts[:3])

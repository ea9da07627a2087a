"""Hashes by which rows are known again, whatever their labels. Saved models hold the exact ones.

Rows with one exact hash are copies: their features are the same, apart from case and spacing. Near copies are found by
a sample of each text's words: those with the least hashes, so that alike texts have alike samples.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.features.census import Layout
from dask_ecoc.features.characters import ALPHABET, DIGIT, INVISIBLE, SPACE, TYPE_MASK, UNSPACED, Characters, text_runs
from dask_ecoc.features.keys import HASH_PRIME, mixed, numeric_rows
from dask_ecoc.kernels.arrays import Array, Scalar
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.storage.packing import list_parts

_NAN_BITS = 0x7FC00000
_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000
NO_WORD = 0x7FFFFFFF


class Identities(NamedTuple):
    exact: Array  # int64, by row
    words: Array  # int32, rows by hashes, which rise and are padded with NO_WORD


@kernel
def _hash_texts(letters: Array, ends: Array, forms: Array, exact: Array) -> None:
    """Go on from the hashes so far."""
    for row in range(len(exact)):
        word = 0
        for letter in letters[ends[row] : ends[row + 1]]:
            kind = forms[letter] & TYPE_MASK
            if kind == SPACE and word:
                exact[row] = mixed(exact[row] ^ word)
                word = 0
            elif kind > INVISIBLE:
                word = (word ^ forms[letter]) * HASH_PRIME


@leaf_kernel
def _offer(sample: Array, word: Scalar, shifted: Array) -> None:
    """Put a word in its place, if it has one. No further branch is taken, so that the loops vectorise."""
    if word >= sample[-1]:
        return
    copies = 0
    for place in range(len(sample)):
        copies += sample[place] == word
    word = np.int32(NO_WORD if copies else word)
    for place in range(len(sample)):
        shifted[place + 1] = sample[place]
    for place in range(len(sample)):
        sample[place] = min(sample[place], max(shifted[place], word))


@kernel
def _sample_words(letters: Array, ends: Array, forms: Array, samples: Array) -> None:
    """A word is a run of letters and digits, or two letters of a script that has no spaces."""
    shifted = np.zeros(samples.shape[1] + 1, np.int32)
    for row in range(len(samples)):
        sample = samples[row]
        word = previous = 0
        for letter in letters[ends[row] : ends[row + 1]]:
            form = forms[letter]
            kind = form & TYPE_MASK
            if DIGIT <= kind < UNSPACED:
                word = (word ^ form) * HASH_PRIME
            elif kind != INVISIBLE:
                if kind >= UNSPACED and not word:
                    word = previous * HASH_PRIME + form
                if word:
                    _offer(sample, np.int32(mixed(word) & NO_WORD), shifted)
                word, previous = 0, form * (kind >= UNSPACED)


@kernel
def _add_entries(starts: Array, indices: Array, bits: Array, sums: Array) -> None:
    """Add a hash of each entry that is not zero to its row's sum, which so does not depend on their order."""
    for row in range(len(sums)):
        total = 0
        for p in range(starts[row], starts[row + 1]):
            size = bits[p] & _MAGNITUDE
            if size:
                total += mixed(indices[p] * HASH_PRIME + (_NAN_BITS if size > _INFINITY else bits[p]))
        sums[row] = mixed(sums[row]) + total


def are_blank(rows: pa.Table) -> Array:
    """Mark the rows that have no text but spaces, no sparse entry and no number."""
    layout, blank = Layout.of(rows), np.ones(len(rows), bool)
    if layout.text:
        blank &= pc.binary_length(pc.utf8_trim_whitespace(rows["text"])).to_numpy() == 0
    if layout.given:
        blank &= np.diff(list_parts(rows["indices"])[0]) == 0
    if layout.numbers:
        blank &= np.isnan(numeric_rows(rows)).all(axis=1)
    return blank


def identities(rows: pa.Table, most_words: int = 0) -> Identities:
    """Hash rows in the readers' schema."""
    layout = Layout.of(rows)
    exact, words = np.zeros(len(rows), np.int64), np.full((len(rows), most_words), NO_WORD, np.int32)
    some = slice(0, 0)
    for run in text_runs(rows["text"]) if layout.text else ():
        some = slice(some.stop, some.stop + len(run))
        for piece in Characters.of_run(run):
            _hash_texts(piece.letters, piece.ends, ALPHABET.forms, exact[some])
            if most_words:
                _sample_words(piece.letters, piece.ends, ALPHABET.forms, words[some])
    if layout.given:
        starts, indices = list_parts(rows["indices"])
        _add_entries(starts, indices, list_parts(rows["values"])[1].view(np.int32), exact)
    if layout.numbers:
        starts, values = list_parts(rows["dense"])
        _add_entries(starts, np.tile(np.arange(layout.numbers), len(rows)), values.view(np.int32), exact)
    return Identities(exact, words)

"""TF-IDF rows, from any mix of text, sparse features and numbers.

A row has unit length with the features that training never saw. Those are then dropped, so the more of a row is
unknown, the shorter it is, and the less it says for any class.

Columns are ordered from the commonest feature to the rarest, so that later parts can keep weights for a prefix of
them, and can find a row's most telling features at its end.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dask_ecoc.features.census import MAX_FEATURES, Census, Layout
from dask_ecoc.features.cleaning import Cleaning, ColumnSums
from dask_ecoc.features.featuriser import Featuriser
from dask_ecoc.features.keys import (
    ABSENT,
    KIND_BITS,
    KIND_MASK,
    NUMERIC,
    PAIR,
    WORD,
    Entries,
    Vocabulary,
    given_entries,
    has_gaps,
    numbered,
    numeric_rows,
    signed_entries,
)
from dask_ecoc.features.ngrams import text_entries
from dask_ecoc.features.style import TextStyle
from dask_ecoc.kernels.arrays import Array, Sparse, offsets_of, sparse
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.parts import Batch, shared_property

_BESIDE_TEXT = 0.5  # length of a row's other features, when its text has length 1
_DIGITS = 3
_LEAST_TEXT = 1.5  # in unknown features: a text that weighs less, such as "the", stays short
_MOST_DEVIATIONS = 5
_ROUNDED_BITS = 12
_FEW_KEYS = 4096
_KNOTS = 11  # half a deviation apart, around the mean
_MOST_KNOTTED = 16  # numeric columns; more are taken for an embedding, in which directions matter and not ranges
_EMBEDDING_WIDTHS = range(32, 4097)


@leaf_kernel
def _find_cursors(columns: Array, bits: int, cursors: Array) -> None:
    """Find where each value of each digit starts, once the columns are ordered by that digit."""
    mask = (1 << bits) - 1
    for digit in range(_DIGITS):
        for value in range(mask + 1):
            cursors[digit, value] = 0
    for column in columns:
        for digit in range(_DIGITS):
            cursors[digit, np.uint32(column >> digit * bits & mask)] += 1
    low = middle = high = 0
    for value in range(mask + 1):
        cursors[0, value], low = low, low + cursors[0, value]
        cursors[1, value], middle = middle, middle + cursors[1, value]
        cursors[2, value], high = high, high + cursors[2, value]


@leaf_kernel
def _advance(cursors: Array, digit: int, bits: int, column: int) -> int:
    """Give the next free place for a column, in the order of one digit."""
    value = np.uint32(column >> digit * bits & (1 << bits) - 1)
    place: int = cursors[digit, value]
    cursors[digit, value] = place + 1
    return place


@kernel
def _sort(starts: Array, all_columns: Array, all_values: Array, bits: int) -> None:
    """Radix-sort each row. Between digits an entry lies in `spare` as one number: its column above its value's bits."""
    cursors = np.empty((_DIGITS, 1 << bits), np.uint32)
    longest = 0
    for row in range(len(starts) - 1):
        longest = max(longest, starts[row + 1] - starts[row])
    spare = np.empty((2, longest), np.int64)
    for row in range(len(starts) - 1):
        columns = all_columns[starts[row] : starts[row + 1]]
        values = all_values[starts[row] : starts[row + 1]]
        _find_cursors(columns, bits, cursors)
        for p in range(len(columns)):
            spare[0, _advance(cursors, 0, bits, columns[p])] = np.int64(columns[p]) << 32 | values[p]
        for p in range(len(columns)):
            spare[1, _advance(cursors, 1, bits, spare[0, p] >> 32)] = spare[0, p]
        for p in range(len(columns)):
            entry = spare[1, p]
            place = _advance(cursors, 2, bits, entry >> 32)
            columns[place] = entry >> 32
            values[place] = entry


def sort_rows(matrix: Sparse) -> None:
    """Order each row's entries by column, in place. SciPy compares them, which takes several times as long."""
    bits = -(-int(matrix.shape[1]).bit_length() // _DIGITS)
    _sort(matrix.indptr, matrix.indices, matrix.data.view(np.uint32), bits)
    matrix.has_sorted_indices = True


@kernel
def _weigh(starts: Array, columns: Array, values: Array, idf: Array, unseen_idf: float, squares: Array) -> None:
    """Multiply values by their idf, put each row's squared length in `squares`, and drop absent features, in place."""
    end = first = 0
    for row in range(len(starts) - 1):
        square = 0.0
        for p in range(first, starts[row + 1]):
            value = values[p] * (unseen_idf if columns[p] == ABSENT else np.float64(idf[columns[p]]))
            square += value * value
            if columns[p] != ABSENT and value > 0:
                columns[end], values[end] = columns[p], value
                end += 1
        squares[row] = square
        first = starts[row + 1]
        starts[row + 1] = end


@kernel
def _divide_rows(starts: Array, values: Array, lengths: Array) -> None:
    for row in range(len(lengths)):
        for p in range(starts[row], starts[row + 1]):
            values[p] /= lengths[row]


def _divided(rows: Sparse, squares: Array, least: float = 0) -> Sparse:
    """Divide each row by the root of its square, or of the `least` one, in place."""
    _divide_rows(rows.indptr, rows.data, np.sqrt(np.maximum(squares, max(least, 1e-300))))
    return rows


def _without_gaps(entries: Entries) -> Entries:
    """Drop missing values. Sparse features are not centred, and the usual value of one is to be absent."""
    if not has_gaps(entries.values):
        return entries
    kept = ~np.isnan(entries.values)
    return Entries(offsets_of(kept)[entries.starts].astype(np.int32), entries.keys[kept], entries.values[kept])


def _dampen(counts: Array) -> None:
    """Replace each count above 1 by 1 + log(count), in place."""
    damped = np.maximum(counts, 1)
    np.log(damped, out=damped)
    damped += 1
    np.minimum(counts, damped, out=counts)


def _gap_keys(columns: Array, width: int) -> Array:
    """Key the features that say that a number is missing. They are numbered after the `width` numbers themselves."""
    return (width + columns) << KIND_BITS | NUMERIC


def _knot_keys(knots: Array, width: int) -> Array:
    """Key the features that say in what range a number lies. They come after the gaps', `_KNOTS` to a column."""
    return (2 * width + knots) << KIND_BITS | NUMERIC


def _numeric_entries(deviations: Array) -> Entries:
    count, width = deviations.shape
    deviations = np.nan_to_num(np.clip(deviations, -_MOST_DEVIATIONS, _MOST_DEVIATIONS))  # a missing number is the mean
    values = (deviations.ravel() / np.sqrt(width)).astype(np.float32)
    return signed_entries(np.arange(count + 1) * width, np.tile(np.arange(width), count), values, NUMERIC)


def _knot_entries(deviations: Array) -> Entries:
    """Share each number between the two nearest knots, so that a class can own a middle range, as of prices."""
    count, width = deviations.shape
    places = np.clip(2 * deviations + _KNOTS // 2, 0, _KNOTS - 1)[:, :, None]
    knots = np.minimum(np.nan_to_num(places), _KNOTS - 2).astype(np.int64) + np.arange(2)
    shares = np.nan_to_num(1 - np.abs(places - knots)) / np.sqrt(width)
    keys = _knot_keys(knots + _KNOTS * np.arange(width)[:, None], width)
    return Entries(np.arange(count + 1, dtype=np.int32) * 2 * width, keys.ravel(), shares.ravel().astype(np.float32))


def _idf(keys: Array, frequencies: Array, rows: int, counts: bool) -> Array:
    """Give the inverse document frequencies, or 1 for sparse values that are not counts and so are weighted already."""
    idf = 1 + np.log((1 + rows) / (1 + frequencies), dtype=np.float32)
    return np.where(counts | (keys & KIND_MASK >= WORD), idf, 1).astype(np.float16)


def _rounded(mean: Array, scale: Array) -> tuple[Array, Array]:
    """Round to a small part of a deviation, which hides the order in which the rows were added up."""
    fractions, exponents = np.frexp(scale)
    coarse = np.ldexp(np.rint(np.ldexp(mean, exponents + _ROUNDED_BITS)), -exponents - _ROUNDED_BITS)
    return coarse + 0, np.ldexp(np.rint(np.ldexp(fractions, _ROUNDED_BITS)), exponents - _ROUNDED_BITS)


@dataclass(eq=False)
class SparseFeaturiser(Featuriser):
    kind = "sparse-featuriser"
    version = 3
    text: bool
    given: bool
    counts: bool  # the given values are counts
    keys: Array  # by column
    idf: Array  # by column; float16, or in version 1 float32
    shared: int  # columns from this one on were seen in a single row, or were appended by a warm start
    mean: Array  # by numeric column
    scale: Array
    codes: Array
    tails: Array
    fences: Array
    marks: bool  # as in TextStyle, like `documents` and `unspaced`
    unseen_idf: float  # of a feature that training never saw; at 0, as in version 1, every row has unit length
    embeds: bool = False  # the numbers are an embedding of the text, and become the rows' vectors instead of features
    documents: bool = False
    unspaced: bool = False

    @classmethod
    def of(
        cls,
        census: Census,
        layout: Layout,
        style: TextStyle,
        cleaning: Cleaning,
        sums: ColumnSums,
        vectors: bool = False,
    ) -> Self:
        """Make a featuriser of all the features of a census, which are public and in the order of `commonest`.

        `cleaning` and `sums` are of the numeric columns. With `vectors`, it may embed.
        """
        embeds = vectors and layout.text and layout.numbers in _EMBEDDING_WIDTHS
        numeric = np.arange(layout.numbers).repeat(2) << KIND_BITS | np.tile([NUMERIC, NUMERIC + 1], layout.numbers)
        knots = np.arange(_KNOTS * layout.numbers if layout.numbers <= _MOST_KNOTTED else 0)
        gaps = np.flatnonzero(sums.gaps)
        numeric = np.r_[numeric, _gap_keys(gaps, layout.numbers), _knot_keys(knots, layout.numbers)][
            : 0 if embeds else None
        ]
        keys, frequencies = census.keys, census.frequencies
        mean, scale = _rounded(*sums.mean_and_scale())
        return cls(
            text=layout.text,
            given=layout.given,
            counts=census.whole,
            keys=np.r_[numeric, keys],
            idf=np.r_[np.ones(len(numeric), np.float16), _idf(keys, frequencies, census.rows, census.whole)],
            shared=len(numeric) + int(np.count_nonzero(frequencies > 1)),
            mean=mean,
            scale=scale,
            unseen_idf=float(1 + np.log((1 + census.rows) / 2)),
            embeds=embeds,
            **style._asdict(),
            **cleaning._asdict(),
        )

    def extended(self, census: Census, rows: int) -> Self:
        """Append the features of further rows; `rows` counts all. Earlier rows' features stay as they were."""
        new = census.take(self._vocabulary.find(census.keys) == ABSENT).public
        new = new.commonest(max(2 * MAX_FEATURES - self.width, 0))
        idf = _idf(new.keys, new.frequencies, rows, self.counts)
        return dataclasses.replace(self, keys=np.r_[self.keys, new.keys], idf=np.r_[self.idf, idf])

    @cached_property
    def layout(self) -> Layout:
        return Layout(text=self.text, given=self.given, numbers=len(self.mean))

    @property
    def style(self) -> TextStyle:
        return TextStyle(self.documents, self.unspaced, self.marks)

    @property
    def width(self) -> int:
        return len(self.keys)

    @property
    def numbers_as_features(self) -> int:
        return 0 if self.embeds else len(self.mean)

    def is_counted(self, keys: Array) -> Array:
        """Whether features come from text or counts, and so are weighted by their idf."""
        return np.asarray(self.counts & (keys & KIND_MASK < NUMERIC) | (keys & KIND_MASK >= WORD))

    @shared_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.keys)

    @shared_property
    def _idf(self) -> Array:
        return self.idf.astype(np.float32)

    def apply(self, batch: Batch) -> None:
        batch.rows = self.layout.required(batch.rows)
        blocks = []
        squares = np.zeros(len(batch.rows))  # of the rows, with what is unknown in them
        if self.text:
            text, own = self._columns(text_entries(batch.rows["text"], self.style), batch, self.unseen_idf)
            blocks.append(_divided(text, own, least=(_LEAST_TEXT * self.unseen_idf) ** 2))
            squares.fill(1)  # an empty text is wholly unknown
            if not self.unseen_idf:
                squares *= own > 0
        weight = _BESIDE_TEXT if self.text else 1
        for block, own in self._other_blocks(batch):
            block.data *= weight
            blocks.append(block)
            squares += weight**2 * own
        for block in blocks:
            sort_rows(block)
        batch.features = _divided(sum(blocks[1:], blocks[0]), squares) if len(blocks) > 1 else blocks[0]

    def as_unseen(self, features: Sparse, known: Array | int, known_pairs: Array | int) -> Sparse:
        """Rewrite rows as they would be if only the first `known` features, which may differ by row, had been seen.

        Word pairs have a limit of their own.
        """
        rows = np.arange(features.shape[0]).repeat(np.diff(features.indptr))
        limits = (np.broadcast_to(each, features.shape[0])[rows] for each in (known_pairs, known))
        kept = features.indices < np.where(self.keys[features.indices] & KIND_MASK == PAIR, *limits)
        lost = features.indices[~kept]
        growth = np.where(self.is_counted(self.keys[lost]), self.unseen_idf / self._idf[lost], 1)
        added = np.bincount(rows[~kept], features.data[~kept] ** 2 * (growth**2 - 1), features.shape[0])
        cut = sparse(offsets_of(kept)[features.indptr], features.indices[kept], features.data[kept], self.width)
        return _divided(cut, 1 + added)

    def _other_blocks(self, batch: Batch) -> Iterator[tuple[Sparse, Array]]:
        """Give the features of each kind but text, with the rows' squared lengths."""
        if self.given:
            starts, keys, values = _without_gaps(given_entries(batch.rows))
            if self.counts:
                _dampen(values)
            unseen_idf = self.unseen_idf if self.counts else min(self.unseen_idf, 1)
            given, squares = self._columns(Entries(starts, keys, values), batch, unseen_idf)
            yield _divided(given, squares), squares > 0
        if len(self.mean):
            numbers, batch.wild_numbers = self.cleaning.reshaped_later(numeric_rows(batch.rows))
            deviations = (np.clip(numbers, *self.fences) - self.mean) * self.scale
            if self.embeds:
                own = np.nan_to_num(np.clip(deviations, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)).astype(np.float16)
                batch.vectors = own if batch.vectors is None else np.hstack([batch.vectors, own])
                return
            yield self._columns(_numeric_entries(deviations), batch)
            if len(self.mean) <= _MOST_KNOTTED:
                yield self._columns(_knot_entries(deviations), Batch())  # which version 1 lacks
            if has_gaps(numbers):
                yield self._gap_features(numbers)

    def _columns(self, entries: Entries, batch: Batch, unseen_idf: float = 0) -> tuple[Sparse, Array]:
        """Give the known entries, weighted, and the squared lengths that the rows have with the unknown ones."""
        starts = entries.starts
        columns = self._find(entries.keys)
        values = entries.values
        squares = np.empty(len(starts) - 1)
        batch.unseen_features += int(np.count_nonzero(columns == ABSENT))
        _weigh(starts, columns, values, self._idf, float(unseen_idf), squares)
        count = int(starts[-1])
        return sparse(starts, columns[:count], values[:count], self.width), squares

    def _find(self, keys: Array) -> Array:
        """Give the keys' columns. The first are found by one scan, which is sooner than making the vocabulary."""
        is_first = "_has_served" not in vars(self)
        vars(self)["_has_served"] = True
        if not is_first or len(keys) > self.width // 2:
            return self._vocabulary.find(keys)
        distinct, places = numbered(keys)
        found = Vocabulary(distinct, room=max(_FEW_KEYS, 2 * len(distinct))).find(self.keys)
        columns = np.full(len(distinct), ABSENT, np.int32)
        known = np.flatnonzero(found != ABSENT)
        columns[found[known]] = known
        return columns[places]

    def _gap_features(self, numbers: Array) -> tuple[Sparse, Array]:
        """Mark the missing numbers, so that such rows do not pass for average ones. Training must have had some too."""
        missing = np.isnan(numbers)
        width = numbers.shape[1]
        starts = offsets_of(missing.sum(axis=1)).astype(np.int32)
        values = np.full(starts[-1], 1 / np.sqrt(width), np.float32)
        return self._columns(Entries(starts, _gap_keys(missing.nonzero()[1], width), values), Batch())

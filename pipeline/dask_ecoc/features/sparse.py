"""TF-IDF rows of unit length, from any mix of text, sparse features and numbers.

Columns are ordered from the commonest feature to the rarest, so that later parts can keep weights for a prefix of
them, and can find a row's most telling features at its end.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from dask_ecoc.features.census import MAX_FEATURES, Census, Layout, commonest, mean_and_deviation
from dask_ecoc.features.featuriser import Featuriser
from dask_ecoc.features.keys import (
    ABSENT,
    KIND_BITS,
    KIND_MASK,
    NUMERIC,
    WORD,
    Entries,
    Vocabulary,
    given_entries,
    has_gaps,
    numeric_rows,
    signed_entries,
)
from dask_ecoc.features.ngrams import text_entries
from dask_ecoc.features.sorting import sort_rows
from dask_ecoc.kernels.arrays import Array, Sparse, offsets_of, sparse, unit_rows
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.parts import Batch

_BESIDE_TEXT = 0.5  # length of a row's other features, when its text has length 1
_MOST_DEVIATIONS = 5


@kernel
def _weigh(starts: Array, columns: Array, values: Array, idf: Array) -> None:
    """Drop absent features, and multiply the others by their idf, in place."""
    end = first = 0
    for row in range(len(starts) - 1):
        for p in range(first, starts[row + 1]):
            if columns[p] != ABSENT and values[p] > 0:
                columns[end], values[end] = columns[p], values[p] * idf[columns[p]]
                end += 1
        first = starts[row + 1]
        starts[row + 1] = end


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


def _idf(keys: Array, frequencies: Array, rows: int, counts: bool) -> Array:
    """Give the inverse document frequencies, or 1 for sparse values that are not counts and so are weighted already."""
    idf = 1 + np.log((1 + rows) / (1 + frequencies), dtype=np.float32)
    return np.where(counts | (keys & KIND_MASK >= WORD), idf, 1).astype(np.float32)


@dataclass(eq=False)
class SparseFeaturiser(Featuriser):
    kind = "sparse-featuriser"
    text: bool
    given: bool
    counts: bool  # the given values are counts
    keys: Array  # by column
    idf: Array  # by column
    shared: int  # columns from this one on were seen in a single row, or were appended by a warm start
    mean: Array  # by numeric column
    scale: Array

    @classmethod
    def of(cls, census: Census, layout: Layout) -> Self:
        order = commonest(census.frequencies, MAX_FEATURES)
        numeric = np.arange(layout.numbers).repeat(2) << KIND_BITS | np.tile([NUMERIC, NUMERIC + 1], layout.numbers)
        numeric = np.r_[numeric, _gap_keys(np.flatnonzero(census.gaps), layout.numbers)]
        keys = census.keys[order]
        frequencies = census.frequencies[order]
        idf = np.r_[np.ones(len(numeric), np.float32), _idf(keys, frequencies, census.rows, census.whole)]
        mean, deviation = mean_and_deviation(census.moments, census.rows - census.gaps)
        scale = np.divide(1, deviation, out=np.zeros_like(mean), where=deviation > 0)
        shared = len(numeric) + int(np.count_nonzero(frequencies > 1))
        return cls(layout.text, layout.given, census.whole, np.r_[numeric, keys], idf, shared, mean, scale)

    def extended(self, census: Census, rows: int) -> Self:
        """Append the features of further rows; `rows` counts all. Earlier rows' features stay as they were."""
        new = np.flatnonzero(self._vocabulary.find(census.keys) == ABSENT)
        new = new[commonest(census.frequencies[new], max(2 * MAX_FEATURES - self.width, 0))]
        idf = _idf(census.keys[new], census.frequencies[new], rows, self.counts)
        return dataclasses.replace(self, keys=np.r_[self.keys, census.keys[new]], idf=np.r_[self.idf, idf])

    @property
    def layout(self) -> Layout:
        return Layout(text=self.text, given=self.given, numbers=len(self.mean))

    @property
    def width(self) -> int:
        return len(self.keys)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.keys)

    def apply(self, batch: Batch) -> None:
        self.layout.require(batch.rows)
        blocks = []
        if self.text:
            blocks.append(unit_rows(self._columns(text_entries(batch.rows["text"]), batch)))
        if self.given:
            starts, keys, values = _without_gaps(given_entries(batch.rows))
            if self.counts:
                _dampen(values)
            blocks.append(unit_rows(self._columns(Entries(starts, keys, values), batch)))
        if len(self.mean):
            blocks.append(self._columns(self._numeric_entries(batch.rows), batch))
            if has_gaps(numbers := numeric_rows(batch.rows)):
                blocks.append(self._gap_features(numbers))
        if self.text:
            for block in blocks[1:]:
                block.data *= _BESIDE_TEXT
        for block in blocks:
            sort_rows(block)
        batch.features = unit_rows(sum(blocks[1:], blocks[0])) if len(blocks) > 1 else blocks[0]

    def as_unseen(self, features: Sparse) -> Sparse:
        """Drop from rows that were counted the features that only they have, so that they look like new rows."""
        features = unit_rows(features[:, : self.shared])
        features.resize(features.shape[0], self.width)
        return features

    def _columns(self, entries: Entries, batch: Batch) -> Sparse:
        starts = entries.starts
        columns = self._vocabulary.find(entries.keys)
        values = entries.values
        batch.unseen_features += int(np.count_nonzero(columns == ABSENT))
        _weigh(starts, columns, values, self.idf)
        return sparse(starts, columns[: starts[-1]], values[: starts[-1]], self.width)

    def _gap_features(self, numbers: Array) -> Sparse:
        """Mark the missing numbers, so that such rows do not pass for average ones. Training must have had some too."""
        missing = np.isnan(numbers)
        width = numbers.shape[1]
        starts = offsets_of(missing.sum(axis=1)).astype(np.int32)
        values = np.full(starts[-1], 1 / np.sqrt(width), np.float32)
        return self._columns(Entries(starts, _gap_keys(missing.nonzero()[1], width), values), Batch())

    def _numeric_entries(self, rows: pa.Table) -> Entries:
        count, width = len(rows), len(self.mean)
        deviations = np.clip((numeric_rows(rows) - self.mean) * self.scale, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        if has_gaps(deviations):
            deviations = np.nan_to_num(deviations)  # a missing number is the mean
        values = (deviations.ravel() / np.sqrt(width)).astype(np.float32)
        return signed_entries(np.arange(count + 1) * width, np.tile(np.arange(width), count), values, NUMERIC)

"""Centred float32 rows, from numbers and from sparse features that are in fact dense."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dask_ecoc.arrays import Array
from dask_ecoc.features.census import Census, Layout, mean_and_deviation
from dask_ecoc.features.keys import ABSENT, KIND_BITS, Vocabulary, given_entries, numeric_rows
from dask_ecoc.model.parts import Batch, Part

_LEAST_DENSITY = 0.1


def is_dense(census: Census, layout: Layout) -> bool:
    if layout.text:
        return False
    width = layout.numbers + len(np.unique(census.keys >> KIND_BITS))
    return width > 0 and census.values / census.rows + layout.numbers >= _LEAST_DENSITY * width


@dataclass(eq=False)
class DenseFeaturiser(Part):
    """The numeric columns come first, then one column for each sparse index."""

    kind = "dense-featuriser"
    given: bool
    indices: Array
    mean: Array
    scale: Array  # 0 for a constant column

    @classmethod
    def of(cls, census: Census, layout: Layout) -> Self:
        indices, places = np.unique(census.keys >> KIND_BITS, return_inverse=True)
        sums, squares = census.key_moments
        given = [np.bincount(places, each, len(indices)) for each in (np.where(census.keys & 1, -sums, sums), squares)]
        mean, deviation = mean_and_deviation(np.hstack([census.moments, np.stack(given)]), census.rows)
        scale = np.divide(1, deviation, out=np.zeros_like(mean), where=deviation > 0)
        return cls(layout.given, indices, mean.astype(np.float32), scale.astype(np.float32))

    @property
    def width(self) -> int:
        return len(self.mean)

    @property
    def row_bytes(self) -> int:
        return 4 * self.width

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.indices)

    def apply(self, batch: Batch) -> None:
        numbers = self.width - len(self.indices)
        Layout(False, self.given, numbers).require(batch.rows)
        features = np.zeros((len(batch.rows), self.width), np.float32)
        if numbers:
            features[:, :numbers] = numeric_rows(batch.rows)
        if self.given:
            starts, keys, values = given_entries(batch.rows)
            columns = self._vocabulary.find(keys >> KIND_BITS)
            rows, seen = np.arange(len(features)).repeat(np.diff(starts)), columns != ABSENT
            features[rows[seen], numbers + columns[seen]] = np.where(keys & 1, -values, values)[seen]
            batch.unseen_features += int(np.count_nonzero(~seen))
        features -= self.mean
        features *= self.scale
        batch.features = features

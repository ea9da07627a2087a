"""Fitted decoding: a class's codeword is its mean output, and the nearest codewords win."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dask_ecoc.codes.matrix_decoder import offer_block
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.heaps import best_first, empty_heaps
from dask_ecoc.parts import Batch, Part
from dask_ecoc.recipes.dense.statistics import ClassSums

_TILE_ROWS, _TILE_CLASSES = 256, 1024  # scores are made and searched a tile at a time, while it is in the cache


@dataclass(eq=False)
class FittedDecoder(Part):
    """A score is minus half the squared distance from a row's outputs to a class's word."""

    kind = "fitted-decoder"
    weights: Array  # features by outputs: the columns, whitened and cut to the chosen rank
    words: Array  # classes by outputs

    @classmethod
    def fit(cls, weights: Array, blocks: Iterable[ClassSums], classes: int) -> Self:
        words = np.empty((classes, weights.shape[1]), np.float32)
        for block in blocks:
            words[block.classes] = block.mean_outputs(weights)
        return cls(weights, words)

    @property
    def row_bytes(self) -> int:
        return 4 * self.weights.shape[1]

    @cached_property
    def _biases(self) -> Array:
        return _minus_half_squares(self.words)

    def apply(self, batch: Batch) -> None:
        batch.outputs = batch.features @ self.weights
        classes, scores = empty_heaps(len(batch.outputs), min(batch.shortlist, len(self.words)))
        for first in range(0, len(self.words), _TILE_CLASSES):
            some = slice(first, first + _TILE_CLASSES)
            for start in range(0, len(classes), _TILE_ROWS):
                rows = slice(start, start + _TILE_ROWS)
                tile = batch.outputs[rows] @ self.words[some].T
                tile += self._biases[some]
                offer_block(tile, first, classes[rows], scores[rows])
        batch.classes, batch.scores = best_first(classes, scores)
        batch.scores += _minus_half_squares(batch.outputs)[:, None]


def _minus_half_squares(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows) / np.float32(-2))

"""Exact decoding of any code, zeros included, by a matrix product in blocks."""

from dataclasses import dataclass

import numpy as np

from dask_ecoc.codes.decoder import ClassCode
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.heaps import best_first, empty_heaps, hardened, replace_worst
from dask_ecoc.parts import Batch

_BLOCK = 512  # classes


@kernel
def offer_block(block: Array, first_class: int, classes: Array, scores: Array) -> None:
    """Offer a block of scores, rows by consecutive classes, to the rows' heaps."""
    for row in range(len(block)):
        best_classes = classes[row]
        best_scores = scores[row]
        for i, score in enumerate(block[row]):
            if score > best_scores[0]:
                replace_worst(best_classes, best_scores, first_class + i, score)


@dataclass(eq=False)
class MatrixDecoder(ClassCode):
    kind = "matrix-decoder"
    words: Array  # int8, classes by columns
    hard: bool

    @property
    def columns(self) -> int:
        return int(self.words.shape[1])

    @property
    def row_bytes(self) -> int:
        return 8 * (self.columns + _BLOCK)

    def targets(self, span: range) -> Array:
        return self.words[:, span.start : span.stop]

    def words_of(self, classes: Array) -> Array:
        return self.words[classes]

    def apply(self, batch: Batch) -> None:
        outputs = hardened(batch.outputs) if self.hard else np.asarray(batch.outputs, np.float32)
        classes, scores = empty_heaps(len(outputs), min(batch.shortlist, len(self.words)))
        for first in range(0, len(self.words), _BLOCK):
            offer_block(outputs @ self.words[first : first + _BLOCK].astype(np.float32).T, first, classes, scores)
        batch.classes, batch.scores = best_first(classes, scores)

"""The parts that list classes by a row's embedding, and that give the ranker its signals about them."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dask_ecoc.kernels.arrays import Array, unit_vectors
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.heaps import NO_SCORE, empty_heaps, replace_worst
from dask_ecoc.parts import Batch, Part, Signals

CANDIDATES = 16  # that are listed besides the index's and the code's
EMBEDDING_SIGNALS = ("embedding.centroid", "embedding.nearest")

_SIGNAL_START = (10, 5)
_CLASSES_A_STEP = 4096


class Space(NamedTuple):
    """Where embeddings are compared. It is fitted to the classes at hand."""

    centre: Array
    whitening: Array  # the embeddings' width by directions
    mapping: Array  # directions by directions

    def whitened(self, vectors: Array) -> Array:
        """Give unit rows. A row without an embedding is all zeros, and stays so."""
        is_present = vectors.any(axis=1, keepdims=True)
        return unit_vectors((vectors.astype(np.float32) - self.centre) @ self.whitening) * is_present

    def mapped(self, whitened: Array) -> Array:
        return unit_vectors(whitened @ self.mapping)


def narrowed(vectors: Array) -> tuple[Array, Array]:
    """Give directions in 8 bits, with the factors that bring them to unit length."""
    peaks = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-20)
    codes = np.rint(vectors / peaks * 127).astype(np.int8)
    return codes, 1 / np.maximum(np.linalg.norm(codes.astype(np.float32), axis=1), np.float32(1))


@kernel
def _offer(dots: Array, scales: Array, first: int, listed: Array, classes: Array, scores: Array) -> None:
    """Offer the classes from `first` on to each row's heap, unless they are `listed` already. Overwrites `dots`."""
    for row in range(len(dots)):
        for known in listed[row]:
            if first <= known < first + len(scales):
                dots[row, known - first] = NO_SCORE
        for c in range(len(scales)):
            score = dots[row, c] * scales[c]
            if score > scores[row, 0]:
                replace_worst(classes[row], scores[row], first + c, score)


@leaf_kernel
def _dot(vector: Array, codes: Array) -> float:
    total = np.float32(0)
    for i in range(len(vector)):
        total += vector[i] * np.float32(codes[i])
    return total  # type: ignore[return-value]


@kernel
def _compare(
    whitened: Array, mapped: Array, listed: Array, centroids: tuple, prototypes: tuple, starts: Array, values: Array
) -> None:
    """Fill in the signals. Each table is codes and scales. A class without prototypes has its centroid for one."""
    for row in range(len(listed)):
        for place, c in enumerate(listed[row]):
            values[row, place, 0] = _dot(mapped[row], centroids[0][c]) * centroids[1][c]
            nearest = np.float32(-1)
            for p in range(starts[c], starts[c + 1]):
                nearest = max(nearest, _dot(whitened[row], prototypes[0][p]) * prototypes[1][p])
            if starts[c] == starts[c + 1]:
                nearest = _dot(whitened[row], centroids[0][c]) * centroids[1][c]
            values[row, place, 1] = nearest


@dataclass(eq=False)
class VectorIndex(Part):
    """Each class's centroid and prototypes, whitened. It adds the classes with the nearest centroids to the list."""

    kind = "vector-index"
    centre: Array  # these three as in Space
    whitening: Array
    mapping: Array
    centroids: Array  # classes by directions; int8
    centroid_scales: Array
    starts: Array  # by class: where its prototypes begin
    prototypes: Array
    prototype_scales: Array

    @property
    def row_bytes(self) -> int:
        return 4 * (min(len(self.centroids), _CLASSES_A_STEP) + 2 * sum(self.whitening.shape))

    def apply(self, batch: Batch) -> None:
        assert batch.vectors is not None
        space = Space(self.centre, self.whitening, self.mapping)
        whitened = space.whitened(batch.vectors)
        mapped = space.mapped(whitened)
        classes, scores = empty_heaps(len(mapped), CANDIDATES, 0)
        for first in range(0, len(self.centroids), _CLASSES_A_STEP):
            some = slice(first, first + _CLASSES_A_STEP)
            dots = mapped @ self.centroids[some].astype(np.float32).T
            if batch.allowed is not None:
                dots[:, ~batch.allowed[some]] = 0
            _offer(dots, self.centroid_scales[some], first, batch.classes, classes, scores)
        batch.classes = np.hstack([batch.classes, classes])
        batch.vector_signals = partial(self._signals, whitened, mapped)

    def _signals(self, whitened: Array, mapped: Array, listed: Array) -> Signals:
        values = np.empty((*listed.shape, len(EMBEDDING_SIGNALS)), np.float32)
        centroids = self.centroids, self.centroid_scales
        _compare(whitened, mapped, listed, centroids, (self.prototypes, self.prototype_scales), self.starts, values)
        return Signals(EMBEDDING_SIGNALS, _SIGNAL_START, values)


@dataclass(eq=False)
class VectorSignals(Part):
    """Gives the signals of the vector index, which comes earlier in a model, once the shortlist is final."""

    kind = "vector-signals"

    def apply(self, batch: Batch) -> None:
        assert batch.vector_signals is not None
        batch.signals.append(batch.vector_signals(batch.classes))

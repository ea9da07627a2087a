"""The space in which embeddings are compared, fitted to the classes at hand.

Whitening plays down the directions in which the rows of one class differ. A linear map then takes a whitened row
nearer to its class's centroid than to the others', and is learned by a softmax over those centroids.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_ecoc.kernels.arrays import Array, unit_vectors

MOST_DIRECTIONS = 512  # wider embeddings are cut to their principal axes

_SHRINKAGE = 1.0  # of the mean variance, added to each direction's
_STEPS, _STEP_ROWS = 200, 256
_MOST_PASSES = 8
_RATE = 0.0015
_SHARPNESS = 20.0
_PRIOR = 0.5  # the power of a class's size, in the softmax


class Space(NamedTuple):
    centre: Array
    whitening: Array  # the embeddings' width by directions
    mapping: Array  # directions by directions

    @classmethod
    def fit(cls, vectors: Array, classes: Array, seed: int) -> Self:
        """Fit the space to some rows, of which there may be none."""
        vectors = vectors.astype(np.float32)
        _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
        centre = vectors.sum(axis=0) / np.float32(max(len(vectors), 1))
        vectors -= centre
        whitening = _whitening(vectors, classes, sizes)
        mapping = _mapping(unit_vectors(vectors @ whitening), classes, sizes, np.random.default_rng(seed))
        return cls(centre, whitening, mapping)

    def whitened(self, vectors: Array) -> Array:
        """Give unit rows. A row without an embedding is all zeros, and stays so."""
        is_present = vectors.any(axis=1, keepdims=True)
        return unit_vectors((vectors.astype(np.float32) - self.centre) @ self.whitening) * is_present

    def mapped(self, whitened: Array) -> Array:
        return unit_vectors(whitened @ self.mapping)


def class_sums(vectors: Array, classes: Array, count: int, weights: Array | None = None) -> Array:
    weights = np.ones(len(classes), np.float32) if weights is None else weights
    membership = sp.csr_array((weights, (classes, np.arange(len(classes)))), shape=(count, len(classes)))
    return np.asarray(membership @ vectors.astype(np.float32, copy=False))


def _whitening(centred: Array, classes: Array, sizes: Array) -> Array:
    width = centred.shape[1]
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -MOST_DIRECTIONS:] if width > MOST_DIRECTIONS else np.eye(width)
    reduced = centred @ axes.astype(np.float32)
    residues = reduced - (class_sums(reduced, classes, len(sizes)) / sizes[:, None].astype(np.float32))[classes]
    variances, directions = np.linalg.eigh((residues.T @ residues).astype(float) / max(len(residues), 1))
    scales = (np.maximum(variances, 0) + _SHRINKAGE * variances.mean() + 1e-4) ** -0.5
    return np.ascontiguousarray(axes @ (directions * scales), np.float32)


def _mapping(rows: Array, classes: Array, sizes: Array, rng: np.random.Generator) -> Array:
    """Learn the map by Adam with one second moment. A row is left out of its own class's centroid."""
    mapping = np.eye(rows.shape[1], dtype=np.float32)
    usable = np.flatnonzero(sizes[classes] > 1)
    steps = min(_STEPS, _MOST_PASSES * len(usable) // _STEP_ROWS)
    sums = class_sums(rows, classes, len(sizes))
    centroids = unit_vectors(sums)
    priors = _PRIOR * np.log(sizes, dtype=np.float32)
    mean = np.zeros_like(mapping)
    square = 0.0
    for step in range(1, steps + 1):
        some = rng.choice(usable, _STEP_ROWS)
        own = unit_vectors(sums[classes[some]] - rows[some])
        gradient = _gradient(mapping, rows[some], classes[some], own, centroids, priors)
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (float(np.mean(gradient**2)) - square)
        rate = _RATE * min(1, 2 - 2 * step / steps)
        mapping -= np.float32(rate / (square / (1 - 0.99**step) + 1e-20) ** 0.5) * mean
    return mapping


def _gradient(mapping: Array, rows: Array, classes: Array, own: Array, centroids: Array, priors: Array) -> Array:
    """The gradient of the softmax's loss, up to a factor. `own` stands for the centroid of each row's class."""
    mapped = rows @ mapping
    lengths = np.maximum(np.linalg.norm(mapped, axis=1, keepdims=True), 1e-6)
    mapped /= lengths
    true = np.arange(len(rows)), classes
    shares = mapped @ centroids.T
    shares[true] = np.sum(mapped * own, axis=1)
    np.exp(_SHARPNESS * shares + priors, out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    pull = (shares[true] - 1)[:, None] * own
    shares[true] = 0
    change = shares @ centroids + pull
    change -= mapped * np.sum(change * mapped, axis=1, keepdims=True)  # a change of length has no effect
    return np.asarray(rows.T @ (change / lengths) / len(rows))

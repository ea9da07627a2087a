"""Prototypes: means of a few near rows, for classes that have several modes and so no single mean and shape.

The distance to a class is to the flat through its few prototypes nearest the row. That fills the gaps between rows,
as between two views of one object, and is more accurate than the nearest prototype alone. All prototypes are searched,
since the decoder's shortlist often lacks such a class.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_ecoc.kernels.arrays import Array, Scalar
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.heaps import NO_SCORE, best_first, empty_heaps, replace_worst
from dask_ecoc.parts import SHORTLIST, Batch, Part, shared_property

START = (0.0, 0.0, 10.0)  # weights of the signals that suit most data: the earlier score, nearest prototype, flat

_NEIGHBOURS = 8  # prototypes that span a flat
_RIDGE = 0.1  # keeps the flat from reaching far beyond them
_CHUNK_VALUES = 1 << 23
_FEW_FEATURES = 32  # with fewer, points can lie closer than a search by 32-bit products can tell


def _half_squares(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows) / np.float32(2))


@leaf_kernel
def _closest(products: Array, halves: Array) -> Scalar:
    best = products.dtype.type(NO_SCORE)
    for i in range(len(products)):
        best = max(best, products[i] - halves[i])
    return best


@kernel
def _search(products: Array, halves: Array, starts: Array, sure: Array, listed: Array, neighbours: Array) -> None:
    """List each row's `sure` classes and then the nearest others, and find each listed class's nearest prototypes.

    A prototype is the nearer, the more its product with the row exceeds half its square.
    """
    closeness = np.empty(len(starts) - 1, products.dtype)
    class_heap = np.empty(listed.shape[1], products.dtype)
    heap = np.empty(neighbours.shape[2], products.dtype)
    for row in range(len(listed)):
        own = products[row]
        for c in range(len(closeness)):
            closeness[c] = _closest(own[starts[c] : starts[c + 1]], halves[starts[c] : starts[c + 1]])
        closeness[sure[row]] = -NO_SCORE
        class_heap[:] = NO_SCORE
        for c in range(len(closeness)):
            if closeness[c] > class_heap[0]:
                replace_worst(listed[row], class_heap, c, closeness[c])
        for place, c in enumerate(listed[row]):
            nearest = neighbours[row, place]
            nearest[:] = starts[c]  # a class with too few has its first one several times
            heap[:] = NO_SCORE
            for p in range(starts[c], starts[c + 1]):
                if own[p] - halves[p] > heap[0]:
                    replace_worst(nearest, heap, p, own[p] - halves[p])


@leaf_kernel
def _dot(first: Array, second: Array) -> Scalar:
    total = first.dtype.type(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _offset_products(features: Array, points: Array, neighbours: Array) -> Array:
    """For each row and listed class, take the row from the class's neighbours, and multiply each with each."""
    rows, size, count = neighbours.shape
    products = np.empty((rows, size, count, count))
    offsets = np.empty((count, points.shape[1]), points.dtype)
    for row in range(rows):
        own = features[row]
        for place in range(size):
            for i in range(count):
                point = points[neighbours[row, place, i]]
                offset = offsets[i]
                for feature in range(len(own)):
                    offset[feature] = point[feature] - own[feature]
                for j in range(i + 1):
                    products[row, place, i, j] = products[row, place, j, i] = _dot(offset, offsets[j])
    return products


def _distances(products: Array) -> Array:
    """From `_offset_products`, give the squared distances to the nearest point and to the flat."""
    squares = np.diagonal(products, axis1=-2, axis2=-1)
    ridges = _RIDGE * squares.mean(axis=-1) + 1e-12
    shares = np.linalg.solve(products + ridges[..., None, None] * np.eye(_NEIGHBOURS), np.ones(_NEIGHBOURS))
    return np.stack([squares.min(axis=-1), 1 / shares.sum(axis=-1)], axis=-1)


class Found(NamedTuple):
    classes: Array  # rows by shortlist
    gaps: Array  # like classes: how far the earlier parts' score is below their best
    distances: Array  # rows by shortlist by 2, as `_distances` gives them

    def signals(self, floor: float) -> Array:
        """Give what `START` weighs. Distances well under `floor` are all alike."""
        return -np.log(np.concatenate([1 + self.gaps[..., None], 1 + self.distances / floor], axis=2), dtype=np.float32)


@dataclass(eq=False)
class Prototypes(Part):
    """Lists classes anew: the better half of the shortlist so far, and those with the nearest prototypes."""

    kind = "prototypes"
    role = "ranker"
    metric: Array  # by feature: its factor in a distance
    points: Array  # prototypes by features, in that metric, class after class; int8, int16 or float32
    steps: Array  # by feature: what 1 stands for in `points`
    starts: Array  # by class: its first prototype
    floor: float
    weights: list[float]  # of the signals

    @shared_property
    def _floats(self) -> tuple[Array, Array]:
        points = self.points * self.steps.astype(float if len(self.steps) < _FEW_FEATURES else np.float32)
        return points, _half_squares(points)

    @property
    def rounding(self) -> float:
        """The mean squared distance by which storing has moved a prototype."""
        return 0.0 if self.points.dtype == np.float32 else float(self.steps @ self.steps) / 12

    def find(self, batch: Batch) -> Found:
        points, halves = self._floats
        if batch.allowed is not None:
            halves = np.where(batch.allowed.repeat(np.diff(self.starts)), halves, -NO_SCORE)
        rows, size = batch.classes.shape
        listed, _ = empty_heaps(rows, size)
        distances = np.empty((rows, size, 2), np.float32)
        step = max(_CHUNK_VALUES // max(len(points), 8 * size * _NEIGHBOURS**2), 1)
        for first in range(0, rows, step):
            some = slice(first, first + step)
            features = batch.features[some] * self.metric
            sure = np.ascontiguousarray(batch.classes[some, : size // 2])
            neighbours = np.empty((len(features), size, _NEIGHBOURS), np.int32)
            _search(features @ points.T, halves, self.starts, sure, listed[some], neighbours)
            distances[some] = _distances(_offset_products(features, points, neighbours))
        return Found(listed, _gaps(listed, batch.classes[:, :SHORTLIST], batch.scores[:, :SHORTLIST]), distances)

    def apply(self, batch: Batch) -> None:
        found = self.find(batch)
        scores = found.signals(self.floor) @ np.array(self.weights, np.float32)
        batch.classes, batch.scores = best_first(found.classes, scores)


def _gaps(listed: Array, earlier: Array, scores: Array) -> Array:
    """Look classes up in an earlier shortlist, best first. Those that it lacks count as its last."""
    gaps = scores[:, :1] - scores
    found = np.repeat(gaps[:, -1:], listed.shape[1], axis=1)
    for place in range(earlier.shape[1]):
        np.copyto(found, gaps[:, place, None], where=listed == earlier[:, place, None])
    return found

"""Sufficient statistics of dense rows: X'X and each class's sum. They add up across shards.

Rows are centred and scaled beforehand, which is what lets float32 BLAS do the work. BLAS fills one triangle of a
symmetric matrix: here the lower one, in C order, and the other stays zero.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.blas import ssyrk

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel


def add_gram(gram: Array, rows: Array, weights: Array) -> None:
    """Add X' diag(weights) X to the lower triangle of `gram`, in place."""
    if not len(rows):
        return
    factor = float(weights[0])
    if np.any(weights != factor):
        rows = rows * np.sqrt(weights, dtype=np.float32)[:, None]
        factor = 1.0
    ssyrk(factor, rows.T, 1.0, gram.T, overwrite_c=True)  # transposes are Fortran's order, so nothing is copied


@kernel
def _add_rows(rows: Array, places: Array, weights: Array, sums: Array, totals: Array) -> None:
    for row, place in enumerate(places):
        if 0 <= place < len(sums):
            totals[place] += weights[row]
            source = rows[row]
            target = sums[place]
            weight = weights[row]
            for feature in range(len(target)):
                target[feature] += weight * source[feature]


class ClassSums(NamedTuple):
    """Weighted sums of the rows of consecutive classes."""

    first: int
    sums: Array  # classes by features
    totals: Array  # by class: the weight of its rows

    @classmethod
    def zeros(cls, classes: range, width: int) -> Self:
        return cls(classes.start, np.zeros((len(classes), width), np.float32), np.zeros(len(classes)))

    @property
    def classes(self) -> slice:
        return slice(self.first, self.first + len(self.totals))

    def part(self, classes: range) -> "ClassSums":
        own = slice(classes.start - self.first, classes.stop - self.first)
        return ClassSums(classes.start, self.sums[own], self.totals[own])

    def add(self, rows: Array, classes: Array, weights: Array) -> None:
        """Add rows to their classes' sums. Rows of other classes are passed over."""
        _add_rows(rows, classes - self.first, weights, self.sums, self.totals)

    def mean_outputs(self, weights: Array) -> Array:
        """Each class's mean of `rows @ weights`."""
        return np.asarray(self.sums @ weights * _reciprocal(self.totals)[:, None], np.float32)


class Scatter(NamedTuple):
    """The covariance of rows, split in two. Both are lower triangles."""

    within: Array  # of rows about their class's mean
    between: Array  # of the class means
    mean: Array

    @classmethod
    def of(cls, grams: Iterable[Array], blocks: Iterable[ClassSums], width: int) -> Self:
        """Work out the covariances from every piece of X'X, and complete sums of every class."""
        within, between = (np.zeros((width, width), np.float32) for _ in range(2))
        for gram in grams:
            within += gram
        mean = np.zeros(width)
        weight = 0.0
        for block in blocks:
            add_gram(between, block.sums, _reciprocal(block.totals))
            mean += block.sums.sum(axis=0, dtype=float)
            weight += float(block.totals.sum())
        within -= between
        within /= weight
        between /= weight
        centre = (mean / weight).astype(np.float32)
        add_gram(between, centre[None], np.array([-1.0]))
        return cls(within, between, centre)


def _reciprocal(totals: Array) -> Array:
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 1e-30)

"""Sufficient statistics of dense rows: X'X and each class's sum. They add up across shards.

Rows are centred and scaled beforehand, which is what lets float32 BLAS do the work. BLAS fills one triangle of a
symmetric matrix: here the lower one, in C order, and the other stays zero.
"""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.blas import ssyrk
from scipy.linalg.lapack import stpttr, strttp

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

    def means(self) -> Array:
        return np.asarray(self.sums * _reciprocal(self.totals).astype(np.float32)[:, None])

    def mean_outputs(self, weights: Array) -> Array:
        """Each class's mean of `rows @ weights`."""
        return np.asarray(self.sums @ weights * _reciprocal(self.totals)[:, None], np.float32)


class Moments(NamedTuple):
    """Weighted sums over some rows, which add up."""

    triangle: Array  # of X'X, packed row after row
    sums: Array  # by feature
    weight: float

    @classmethod
    def of(cls, pieces: Iterable[tuple[Array, Array]], width: int) -> Self:
        """Sum over pieces, each of which is some rows and their weights."""
        gram = np.zeros((width, width), np.float32)
        sums = np.zeros(width)
        weight = 0.0
        for rows, weights in pieces:
            add_gram(gram, rows, weights)
            sums += weights.astype(np.float32) @ rows
            weight += float(weights.sum(dtype=float))
            del rows  # or two pieces would be held while the next is read
        return cls(strttp(gram.T)[0], sums, weight)

    @classmethod
    def of_means(cls, blocks: Iterable[ClassSums], width: int) -> Self:
        """Sum as if each row were its class's mean."""
        return cls.of(((block.means(), block.totals) for block in blocks), width)

    @classmethod
    def total(cls, pieces: Iterable[Self]) -> Self:
        return reduce(lambda one, other: cls(*map(add, one, other)), pieces)

    def mean_products(self) -> Array:
        """Give X'X over the weight, as a lower triangle."""
        return np.asarray(stpttr(len(self.sums), self.triangle / np.float32(self.weight))[0].T)


class Scatter(NamedTuple):
    """The covariance of rows, split in two. Both are lower triangles."""

    within: Array  # of rows about their class's mean
    between: Array  # of the class means
    mean: Array

    @classmethod
    def of(cls, rows: Moments, means: Moments) -> Self:
        """Work out the covariances from the moments of all rows, and those of their classes' means."""
        within = rows.mean_products()
        between = means.mean_products()
        within -= between
        centre = (means.sums / means.weight).astype(np.float32)
        add_gram(between, centre[None], np.array([-1.0]))
        return cls(within, between, centre)


def _reciprocal(totals: Array) -> Array:
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 1e-30)

"""Fisher discriminants of many columns at once, in random projections of the rows.

A column's pooled covariance is the rows' total covariance less one outer product, that of the difference between its
two means. So one factorisation of the total covariance serves every column, by the Sherman-Morrison formula.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.projection import Projection

MOST_DEFAULT_DIMENSIONS = 1024
_NEGLIGIBLE = 1e-12  # a variance below this share of the largest is rounding error
_NO_SCATTER = 1e-8  # likewise, the share of a direction's variance that lies within the classes
_OVERSAMPLING = 8


@dataclass(frozen=True)
class Member:
    """The discriminants in one projection: `weights` is dimension by columns."""

    projection: Projection
    weights: Array
    biases: Array

    def outputs(self, rows: Matrix) -> Array:
        return self.projection.apply(rows) @ self.weights + self.biases


def fit_members(rows: Matrix, signs: Array, projections: Sequence[Projection]) -> Iterator[Member]:
    """Fit each column of `signs` (rows by columns, -1 or +1), with its threshold halfway between the two means.

    When dense rows have few features, the members share one pass over them, and project its moments.
    """
    balance = signs.mean(axis=0, dtype=np.float64)
    between = (1 - balance**2) / 4
    shared = None
    if not sp.issparse(rows) and rows.shape[1] < min(rows.shape[0] / 2, 8 * projections[0].dimension):
        shared = _moments(rows.astype(np.float64), signs, between)
    for projection in projections:
        if shared is None:
            mean, total, differences = _moments(projection.apply(rows).astype(np.float64, copy=False), signs, between)
        else:
            mean, half, differences = (projection.apply(each.T).T for each in shared)
            total = projection.apply(half)
        weights = _solve(total, differences, between)
        # With shares p and q of the rows, the two means are at q and -p times their difference from the overall mean.
        midpoints = mean - differences * balance / 2
        yield Member(projection, weights, -(weights * midpoints).sum(axis=0))


def member_projections(kind: str, features: int, dimension: int, seed: int, members: range) -> list[Projection]:
    return [Projection(kind=kind, features=features, dimension=dimension, seed=seed << 32 | each) for each in members]


def _moments(rows: Array, signs: Array, between: Array) -> tuple[Array, Array, Array]:
    """The mean as a column, the total covariance, and each column's difference of means. Overwrites `rows`."""
    mean = rows.mean(axis=0)
    rows -= mean
    return mean[:, None], rows.T @ rows / len(rows), rows.T @ signs / (2 * len(rows) * between)


def default_dimension(rows: Matrix, seed: int) -> int:
    """Half the rank of the pooled covariance, where an ensemble is best conditioned, up to a limit."""
    most = min(rows.shape[0] - 2, rows.shape[1], 2 * MOST_DEFAULT_DIMENSIONS)
    sketch = Projection(kind="gaussian", features=rows.shape[1], dimension=max(most, 0) + _OVERSAMPLING, seed=seed)
    projected = sketch.apply(rows.astype(np.float64, copy=False))
    projected -= projected.mean(axis=0)
    variances = np.linalg.eigvalsh(projected.T @ projected)
    return max(1, min(most, int((variances > _NEGLIGIBLE * variances[-1]).sum())) // 2)


def member_bytes(rows: int, features: int, sparse: bool, dimension: int | None) -> int:
    """The memory that fitting members needs: projected rows twice, a factorisation, and any shared moments."""
    dimension = dimension or min(rows, features, 2 * MOST_DEFAULT_DIMENSIONS)
    shared = 0 if sparse else (rows + min(rows, features)) * features
    return 8 * (2 * rows * dimension + 4 * dimension**2 + shared)


def _solve(total: Array, differences: Array, between: Array) -> Array:
    """Multiply each difference u by the pseudo-inverse of (total - c u u'), where c is its share of `between`."""
    invert = _pseudo_inverse(total)
    solved = invert(differences)
    within = 1 - between * (differences * solved).sum(axis=0)
    singular = within < _NO_SCATTER
    if singular.any():
        # Neither class varies along the solved direction, so the pseudo-inverse works at right angles to it.
        null = solved[:, singular] / np.linalg.norm(solved[:, singular], axis=0)
        solved[:, singular] = _without(null, invert(_without(null, differences[:, singular])))
    return solved / np.where(singular, 1, within)


def _pseudo_inverse(covariance: Array) -> Callable[[Array], Array]:
    """Give a function that multiplies by the pseudo-inverse. Cholesky's factor is far cheaper, but needs full rank."""
    factor, failed = lapack.dpotrf(covariance)
    if not failed and lapack.dpocon(factor, covariance.trace())[0] > _NEGLIGIBLE:
        return lambda vectors: lapack.dpotrs(factor, vectors)[0]
    variances, axes = np.linalg.eigh(covariance)
    varies = variances > _NEGLIGIBLE * variances[-1]
    return lambda vectors: axes[:, varies] @ (axes[:, varies].T @ vectors / variances[varies, None])


def _without(directions: Array, vectors: Array) -> Array:
    return vectors - directions * (directions * vectors).sum(axis=0)

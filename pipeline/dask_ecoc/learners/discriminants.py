"""Fisher discriminants of many columns at once, in random projections of the rows.

A column's pooled covariance is the rows' total covariance less one outer product, that of the difference between its
two means. So one factorisation of the total covariance serves every column, by the Sherman-Morrison formula.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from dask_ecoc.arrays import Array, Matrix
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


def fit_member(rows: Matrix, signs: Array, projection: Projection) -> Member:
    """Fit each column of `signs` (rows by columns, -1 or +1), with its threshold halfway between the two means."""
    projected = projection.apply(rows).astype(np.float64, copy=False)
    mean = projected.mean(axis=0)
    projected -= mean
    # With shares p and q of the rows, the two means are at q and -p times their difference from the overall mean.
    balance = signs.mean(axis=0, dtype=np.float64)
    between = (1 - balance**2) / 4
    differences = projected.T @ signs / (2 * len(signs) * between)
    weights = _solve(projected.T @ projected / len(signs), differences, between)
    midpoints = mean[:, None] - differences * balance / 2
    return Member(projection, weights, -(weights * midpoints).sum(axis=0))


def default_dimension(rows: Matrix, seed: int) -> int:
    """Half the rank of the pooled covariance, where an ensemble is best conditioned, up to a limit."""
    most = min(rows.shape[0] - 2, rows.shape[1], 2 * MOST_DEFAULT_DIMENSIONS)
    sketch = Projection(kind="gaussian", features=rows.shape[1], dimension=max(most, 0) + _OVERSAMPLING, seed=seed)
    projected = sketch.apply(rows.astype(np.float64, copy=False))
    projected -= projected.mean(axis=0)
    variances = np.linalg.eigvalsh(projected.T @ projected)
    return max(1, min(most, int((variances > _NEGLIGIBLE * variances[-1]).sum())) // 2)


def member_bytes(rows: int, dimension: int) -> int:
    """The memory that fitting one member needs: its projected rows twice, and the factorisation."""
    return 8 * (2 * rows * dimension + 4 * dimension**2)


def _solve(total: Array, differences: Array, between: Array) -> Array:
    """For each difference u and its share c of `between`: the pseudo-inverse of (total - c u u'), times u."""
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
    """Multiplication by it. Cholesky's factor is ten times cheaper than eigenvectors, but needs full rank."""
    factor, failed = lapack.dpotrf(covariance)
    if not failed and lapack.dpocon(factor, covariance.trace())[0] > _NEGLIGIBLE:
        return lambda vectors: lapack.dpotrs(factor, vectors)[0]
    variances, axes = np.linalg.eigh(covariance)
    varies = variances > _NEGLIGIBLE * variances[-1]
    return lambda vectors: axes[:, varies] @ (axes[:, varies].T @ vectors / variances[varies, None])


def _without(directions: Array, vectors: Array) -> Array:
    return vectors - directions * (directions * vectors).sum(axis=0)

"""What a sample's margins say about compression, before any model is trained on projected rows.

The margins are those of ridge regressions on random, balanced splits of the classes, which is what a code's columns
look like. Rows are taken about their mean, so that each column passes through the origin, as the theory needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

from dask_ecoc import bounds
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.projection import Projection

COLUMNS = 64
PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True)
class Geometry:
    rows: int  # that the columns were fitted on
    classes: int  # of those rows
    effective_dimension: float  # the covariance's trace over its largest eigenvalue
    margins: list[float]  # `PERCENTILES` of the cosine between a column and a validation row, times its label
    column_error: float  # share of those that are not positive
    predicted_flips: list[float]  # by dimension: the mean over Gaussian projections
    measured_flips: list[float]  # by dimension: under the projection that was asked for


def survey(
    training: tuple[Matrix, Array], validation: tuple[Matrix, Array], projections: Sequence[Projection], seed: int
) -> Geometry:
    """Measure a sample's effective dimension, its margins, and the signs that each projection flips.

    Each sample is rows and their class numbers. The `projections` differ in dimension alone, and ascend.
    """
    features, classes = training
    other_features, other_classes = validation
    used = _used_features(features, other_features)
    rows = _narrowed(features, used)
    others = _narrowed(other_features, used)
    mean = rows.mean(axis=0)
    variance = float(np.mean(_lengths(rows, mean) ** 2))
    if variance <= 1e-12 * (mean @ mean):
        raise InputError("every row of the sample has the same features, so there is nothing to compress")
    present = np.union1d(classes, other_classes)
    code = _balanced_code(len(present), seed)
    gram = _gram(rows, mean)
    weights = _ridge(rows, mean, gram, code[np.searchsorted(present, classes)], ridge=variance)
    outputs = others @ weights - mean @ weights
    scales = np.outer(_lengths(others, mean), np.linalg.norm(weights, axis=0))
    cosines = np.clip(outputs / np.where(scales > 0, scales, np.inf), -1, 1)
    margins = cosines * code[np.searchsorted(present, other_classes)]
    mean_and_columns = _widened(np.vstack([mean, weights.T]), used, features.shape[1])
    return Geometry(
        rows=len(classes),
        classes=len(np.unique(classes)),
        effective_dimension=variance * len(classes) / _largest_eigenvalue(gram, seed),
        margins=np.percentile(margins, PERCENTILES).tolist(),
        column_error=float(np.mean(margins <= 0)),
        predicted_flips=[bounds.flip_share(cosines, dimension=each.dimension).value for each in projections],
        measured_flips=_flips(other_features, mean_and_columns, outputs, projections),
    )


def _balanced_code(classes: int, seed: int) -> Array:
    signs = np.tile(1.0 - 2 * (np.arange(classes) % 2), (COLUMNS, 1))
    return np.random.default_rng(seed).permuted(signs, axis=1).T


def _used_features(rows: Matrix, others: Matrix) -> Array | None:
    """The features that any of the sparse rows has; None for dense rows."""
    return np.union1d(rows.indices, others.indices) if sp.issparse(rows) else None


def _narrowed(rows: Matrix, used: Array | None) -> Matrix:
    """The rows in double precision, with the `used` features alone."""
    return (rows if used is None else rows[:, used]).astype(np.float64)


def _widened(rows: Array, used: Array | None, width: int) -> Matrix:
    """Dense rows of the `used` features, as rows of all features in single precision."""
    rows = rows.astype(np.float32)
    if used is None:
        return rows
    starts = np.arange(len(rows) + 1) * len(used)
    return sp.csr_array((rows.ravel(), np.tile(used, len(rows)), starts), shape=(len(rows), width))


def _lengths(rows: Matrix, mean: Array) -> Array:
    """Give the lengths of the rows about the mean. Sparse rows stay sparse."""
    if not sp.issparse(rows):
        return np.asarray(np.linalg.norm(rows - mean, axis=1))
    return np.sqrt(np.maximum(0, (rows * rows).sum(axis=1) - 2 * (rows @ mean) + mean @ mean))


def _by_rows(rows: Matrix) -> bool:
    """Whether the regressions are solved for a weight a row, and not for one a feature."""
    return bool(sp.issparse(rows) or rows.shape[0] < rows.shape[1])


def _gram(rows: Matrix, mean: Array) -> Array:
    """XX' of the centred rows if they are solved by rows, and otherwise X'X. Both have the same eigenvalues."""
    if sp.issparse(rows):
        gram = (rows @ rows.T).toarray()
        gram -= gram.mean(axis=0)
        return np.asarray(gram - gram.mean(axis=1, keepdims=True))
    centred = rows - mean
    return np.asarray(centred @ centred.T if _by_rows(rows) else centred.T @ centred)


def _ridge(rows: Matrix, mean: Array, gram: Array, targets: Array, ridge: float) -> Array:
    """The weights, features by columns, of ridge regressions on the centred rows."""

    def by_feature(by_row: Array) -> Array:
        return np.asarray(rows.T @ by_row - np.outer(mean, by_row.sum(axis=0)))

    shrunk = gram + ridge * np.eye(len(gram))
    if _by_rows(rows):
        return by_feature(np.linalg.solve(shrunk, targets))
    return np.linalg.solve(shrunk, by_feature(targets))


def _largest_eigenvalue(gram: Array, seed: int) -> float:
    if len(gram) == 1:
        return float(gram[0, 0])
    start = np.random.default_rng(seed).standard_normal(len(gram))
    return float(eigsh(gram, k=1, tol=1e-4, v0=start, return_eigenvectors=False)[0])


def _flips(rows: Matrix, mean_and_columns: Matrix, outputs: Array, projections: Sequence[Projection]) -> list[float]:
    """The share of signs that change when both sides are projected. Each projection is the start of the widest."""
    if not projections:
        return []
    widest = projections[-1]
    origin, columns = np.split(widest.apply(mean_and_columns), [1])
    projected = widest.apply(rows.astype(np.float32)) - origin
    after = (projected[:, : each.dimension] @ columns[:, : each.dimension].T for each in projections)
    return [float(np.mean((products > 0) != (outputs > 0))) for products in after]

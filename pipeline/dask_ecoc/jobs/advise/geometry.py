"""What a sample's margins say about compression, before any model is trained on projected rows.

The margins are those of ridge regressions on random, balanced splits of the classes, which is what a code's columns
look like. Rows are taken about their mean, so that each column passes through the origin, as the theory needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator, svds
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import row_norms

from dask_ecoc import bounds
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.projection import Projection

COLUMNS = 64
PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True)
class Geometry:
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
    rows, classes = training
    others, other_classes = validation
    rows = rows.astype(np.float64)
    others = others.astype(np.float64)
    mean = rows.mean(axis=0)
    variance = float(np.mean(_lengths(rows, mean) ** 2))
    if variance <= 1e-12 * (mean @ mean):
        raise InputError("every row of the sample has the same features, so there is nothing to compress")
    code = _balanced_code(max(classes.max(), other_classes.max()) + 1, seed)
    weights = Ridge(alpha=variance, tol=1e-2).fit(rows, code[classes]).coef_.T
    outputs = others @ weights - mean @ weights
    scales = np.outer(_lengths(others, mean), np.linalg.norm(weights, axis=0))
    cosines = np.clip(outputs / np.where(scales > 0, scales, np.inf), -1, 1)
    margins = cosines * code[other_classes]
    return Geometry(
        effective_dimension=variance / _largest_variance(rows, mean, variance, seed),
        margins=np.percentile(margins, PERCENTILES).tolist(),
        column_error=float(np.mean(margins <= 0)),
        predicted_flips=[bounds.flip_share(cosines, dimension=each.dimension).value for each in projections],
        measured_flips=_flips(others, mean, weights, outputs, projections),
    )


def _balanced_code(classes: int, seed: int) -> Array:
    signs = np.tile(1.0 - 2 * (np.arange(classes) % 2), (COLUMNS, 1))
    return np.random.default_rng(seed).permuted(signs, axis=1).T


def _lengths(rows: Matrix, mean: Array) -> Array:
    """Give the lengths of the rows about the mean. Sparse rows stay sparse."""
    if not sp.issparse(rows):
        return row_norms(rows - mean)
    return np.sqrt(np.maximum(0, row_norms(rows, squared=True) - 2 * (rows @ mean) + mean @ mean))


def _largest_variance(rows: Matrix, mean: Array, total: float, seed: int) -> float:
    if min(rows.shape) < 2:
        return total
    ones = aslinearoperator(np.ones((rows.shape[0], 1)))
    centred: LinearOperator = aslinearoperator(rows) - ones @ aslinearoperator(mean[None])
    start = np.random.default_rng(seed).standard_normal(min(rows.shape))
    return float(svds(centred, k=1, tol=1e-3, v0=start, return_singular_vectors=False)[0] ** 2 / rows.shape[0])


def _flips(rows: Matrix, mean: Array, weights: Array, outputs: Array, projections: Sequence[Projection]) -> list[float]:
    """The share of signs that change when both sides are projected. Each projection is the start of the widest."""
    if not projections:
        return []
    widest = projections[-1]
    origin, columns = np.split(widest.apply(np.vstack([mean, weights.T]).astype(np.float32)), [1])
    projected = widest.apply(rows.astype(np.float32)) - origin
    after = (projected[:, : each.dimension] @ columns[:, : each.dimension].T for each in projections)
    return [float(np.mean((products > 0) != (outputs > 0))) for products in after]

"""The linear classifier that minimises the data-space bound's loss: its mean flip probability (Kaban 2018)."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.sparse.linalg import lsqr
from sklearn.preprocessing import normalize

from dask_ecoc.bounds import flip_probability, flip_slope
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.learners.binary import DOUBLE, BinaryClassifier, whole_number

DIMENSIONS = (2, 8, 32, 128, 512)
_FOLDS = 5
_MOST_STEPS = 100
_START_DAMPING = 0.1


class BoundMinimiser(BinaryClassifier):
    """Minimise the chance that a random projection to `dimension` would misclassify a training row.

    Nothing is projected: `dimension` sets how sharply the loss falls with the angle. Given several, it takes the most
    accurate in 5-fold cross-validation, as `dimension_`. The bias is the weight of a constant feature of 1, so
    standardise the features first. Together, `coef_` (1 by features) and `intercept_` have unit length.
    """

    def __init__(self, *, dimension: int | Sequence[int] = DIMENSIONS) -> None:
        self.dimension = dimension

    def _fit(self, rows: Matrix, signs: Array) -> None:
        choices = sorted(whole_number("dimension", each, least=2) for each in np.ravel(self.dimension).tolist())
        if not choices:
            raise InputError("dimension must be a number, or a list of at least one")
        units = unit_rows(rows)
        self.dimension_ = choose_dimension(units, signs[:, None], choices)
        weights, self.intercept_ = fit_columns(units, signs[:, None], self.dimension_)
        self.coef_ = weights.T

    def _working_bytes(self, rows: int, features: int, sparse: bool) -> int:
        return working_bytes(rows, features, sparse)


def working_bytes(rows: int, features: int, sparse: bool) -> int:
    """The rows at unit length, a fold of them, and the optimiser's history."""
    return DOUBLE * (30 * features + 10 * rows + (0 if sparse else 2 * rows * features))


def unit_rows(rows: Matrix) -> Matrix:
    """The rows with a constant feature appended, each at unit length."""
    ones = np.ones((rows.shape[0], 1))
    return normalize(
        sp.hstack([rows, ones], format="csr") if sp.issparse(rows) else np.hstack([rows, ones]), copy=False
    )


def fit_columns(units: Matrix, signs: Array, dimension: int) -> tuple[Array, Array]:
    """Weights (features by columns) and biases for each column of `signs`, on the result of `unit_rows`."""
    directions = [_descend(_start(units, column), units, column, dimension) for column in signs.T]
    return np.column_stack(directions)[:-1], np.array(directions)[:, -1]


def choose_dimension(units: Matrix, signs: Array, choices: Sequence[int]) -> int:
    """The choice with the fewest cross-validated errors over the columns of `signs`, and the first among equals."""
    if len(choices) == 1:
        return choices[0]
    errors = np.zeros(len(choices))
    for fold in range(min(_FOLDS, len(signs))):
        held_out = np.arange(len(signs)) % _FOLDS == fold
        kept, others = units[~held_out], units[held_out]
        for column in signs.T:
            start = _start(kept, column[~held_out])
            for index, dimension in enumerate(choices):
                direction = _descend(start, kept, column[~held_out], dimension)
                errors[index] += np.sum((others @ direction > 0) != (column[held_out] > 0))
    return choices[int(errors.argmin())]


def flip_loss(weights: Array, units: Matrix, signs: Array, dimension: int) -> tuple[float, Array]:
    """The mean flip probability and its gradient. Only the direction of `weights` matters."""
    length = np.linalg.norm(weights)
    direction = weights / length
    cosines = signs * (units @ direction)
    slopes = flip_slope(cosines, dimension) / len(signs)
    gradient = (units.T @ (slopes * signs) - (slopes @ cosines) * direction) / length
    return float(flip_probability(cosines, dimension).mean()), gradient


def _start(units: Matrix, signs: Array) -> Array:
    """Find a starting direction by ridge regression, since the loss is not convex and the start matters."""
    weights = lsqr(units, signs.astype(np.float64), damp=_START_DAMPING)[0]
    if not weights.any():  # the classes' sums cancel exactly, so no direction is favoured
        weights[-1] = 1
    return weights / np.linalg.norm(weights)


def _descend(start: Array, units: Matrix, signs: Array, dimension: int) -> Array:
    options = {"maxiter": _MOST_STEPS}
    weights = minimize(flip_loss, start, (units, signs, dimension), method="L-BFGS-B", jac=True, options=options).x
    return weights / np.linalg.norm(weights)

"""The learners that hold their rows in memory, on a block of a code's columns. A sign of 0 leaves its row out."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from dask_ecoc.errors import EcocError, InputError
from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.learners import bound_minimiser, hard_margin
from dask_ecoc.learners.discriminants import fit_members
from dask_ecoc.projection import Projection
from dask_ecoc.recipes.whole_data.scorers import estimator_outputs

Columns = tuple[Array, Array]  # weights and biases, each with the columns on its last axis

_ROWS_TO_COMPARE = 256


def hard_svm(rows: Matrix, signs: Array) -> Columns:
    try:
        return _without_zeros(hard_margin.fit_columns, rows, signs)
    except hard_margin.NotSeparableError:
        raise hard_margin.NotSeparableError(
            "a column of the code is not separable: no hyperplane has its two sets of classes on different sides. "
            "Use a soft margin (learner sgd, loss hinge), or a code with easier columns, such as one-vs-all."
        ) from None


def minimiser(rows: Matrix, signs: Array, dimension: int) -> Columns:
    units = bound_minimiser.unit_rows(rows)
    return _without_zeros(lambda some, sides: bound_minimiser.fit_columns(some, sides, dimension), units, signs)


def minimiser_dimension(rows: Matrix, signs: Array) -> int:
    """The most accurate in cross-validation, on the first column that `signs` has, or on all if they have no zeros."""
    some, sides = next(_problems(bound_minimiser.unit_rows(rows), signs))
    return bound_minimiser.choose_dimension(some, sides, bound_minimiser.DIMENSIONS)


def fisher_sum(rows: Matrix, signs: Array, projections: Sequence[Projection]) -> Columns:
    """The sum of the members' rules, on the original features."""

    def fit(some: Matrix, sides: Array) -> Columns:
        weights, biases = np.zeros((rows.shape[1], sides.shape[1]), np.float32), np.zeros(sides.shape[1])
        for member in fit_members(some, sides, projections):
            weights += member.projection.lift(member.weights.astype(np.float32))
            biases += member.biases
        return weights, biases

    return _without_zeros(fit, rows, signs)


def fisher_voters(rows: Matrix, signs: Array, projections: Sequence[Projection]) -> Columns:
    """Fit each member's rule in its own projection, with the members on the first axis."""

    def fit(some: Matrix, sides: Array) -> Columns:
        members = list(fit_members(some, sides, projections))
        return np.stack([each.weights for each in members]), np.stack([each.biases for each in members])

    return _without_zeros(fit, rows, signs)


def fit_estimators(estimator: Any, rows: Matrix, signs: Array, weights: Array, seed: int) -> list[Any]:
    """Fit a clone for each column, to labels 0 and 1. Any `random_state` that was left open becomes `seed`."""
    settled = clone(estimator)
    open_states = [key for key, value in settled.get_params().items() if key.endswith("random_state") and value is None]
    settled.set_params(**dict.fromkeys(open_states, seed % 2**32))
    weighted = takes_weights(estimator) and np.ptp(weights) > 0
    fitted = []
    for column in signs.T:
        kept = np.flatnonzero(column)  # indexing copies, so an estimator may overwrite its rows
        options = {"sample_weight": weights[kept]} if weighted else {}
        try:
            fitted.append(clone(settled).fit(rows[kept], (column[kept] > 0).astype(int), **options))
        except EcocError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"{type(estimator).__name__} could not learn a column: {error}") from error
    return fitted


def takes_weights(estimator: Any) -> bool:
    return bool(has_fit_parameter(estimator, "sample_weight"))


def as_linear(estimators: Sequence[Any], rows: Matrix) -> Columns | None:
    """The estimators' `coef_` and `intercept_`, if those give their outputs."""
    some = rows[:: -(-rows.shape[0] // _ROWS_TO_COMPARE)]
    weights = []
    biases = []
    for each in estimators:
        slopes = getattr(each, "coef_", None)
        bias = np.ravel(getattr(each, "intercept_", []))
        if slopes is None or len(bias) != 1 or not hasattr(each, "decision_function"):
            return None
        slopes = np.ravel(slopes.toarray() if hasattr(slopes, "toarray") else slopes)
        outputs = estimator_outputs(each, some)
        if len(slopes) != rows.shape[1] or np.abs(some @ slopes + bias - outputs).max() > 1e-3 * np.abs(outputs).max():
            return None
        weights.append(slopes)
        biases.append(bias[0])
    return np.column_stack(weights), np.array(biases)


def _problems(rows: Matrix, signs: Array) -> Iterator[tuple[Matrix, Array]]:
    """Yield rows with their signs. Columns without zeros have the same rows, so they go together and share work."""
    if signs.all():
        yield rows, signs
        return
    for column in signs.T:
        kept = np.flatnonzero(column)
        yield rows[kept], column[kept, None]


def _without_zeros(fit: Callable[[Matrix, Array], Columns], rows: Matrix, signs: Array) -> Columns:
    weights, biases = zip(*(fit(some, sides) for some, sides in _problems(rows, signs)))
    return np.concatenate(weights, axis=-1, dtype=np.float32), np.concatenate(biases, axis=-1, dtype=np.float32)

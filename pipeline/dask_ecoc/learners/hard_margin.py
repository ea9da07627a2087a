"""The hard-margin SVM with an unpenalised bias: the plane halfway between the nearest points of two convex hulls.

Two established solvers look for those points. LIBSVM is quick when the margin is fair, but cannot tell a thin margin
from none; Lawson and Hanson's active-set method is slower and ends either way. Neither is trusted: an answer stands
only if the margin that it achieves matches the distance between its hull points, which no margin can exceed.
"""

import warnings
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from dask_ecoc.errors import EcocError, InputError
from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.learners.binary import DOUBLE, BinaryClassifier

TOUCHING = 1e-7  # hulls nearer than this share of the rows' radius cannot be told from hulls that meet
OPTIMALITY = 1e-3  # the margin is certified to be within this share of the widest

_TALL = 8  # with more rows than this for each feature, the active-set method is the quicker, and needs no Gram matrix
_LIBSVM_STEPS_PER_ROW = 200
_BIAS_FEATURE = 1e3  # the active-set method's bias is the weight of so large a feature that its penalty vanishes


class NotSeparableError(InputError):
    """No hyperplane has one class on each side."""


class HardMarginSVM(BinaryClassifier):
    """Minimise |w| subject to y (w.x + b) >= 1 for every row. `fit` raises `NotSeparableError` if none can.

    After fitting, `coef_` (1 by features) is w, `intercept_` is b, and `margin_` is 1 / |w|.
    """

    def _fit(self, rows: Matrix, signs: Array) -> None:
        weights, self.intercept_ = fit_columns(rows, signs[:, None])
        self.coef_ = weights.T
        self.margin_ = float(1 / np.linalg.norm(weights))

    def _working_bytes(self, rows: int, features: int, sparse: bool) -> int:
        return working_bytes(rows, features, sparse)


def working_bytes(rows: int, features: int, sparse: bool) -> int:
    """The solvers' copies of the rows, or of their Gram matrix where that takes their place."""
    coordinates = 4 * rows * min(rows, features)
    gram = 0 if rows > _TALL * features else 2 * rows * rows
    return DOUBLE * (coordinates + gram + (0 if sparse else rows * features))


def fit_columns(rows: Matrix, signs: Array) -> tuple[Array, Array]:
    """Weights (features by columns) and biases for each column of `signs`. The columns share one Gram matrix."""
    hulls = _Hulls(rows)
    weights, biases = zip(*(hulls.separate(column) for column in signs.T))
    return np.column_stack(weights), np.array(biases)


class _Hulls:
    """Rows about their mean and at unit radius, so that the tolerances depend on neither offset nor unit."""

    def __init__(self, rows: Matrix) -> None:
        self.tall = rows.shape[0] > _TALL * rows.shape[1]
        if sp.issparse(rows) and rows.shape[1] <= rows.shape[0]:
            rows = rows.toarray()
        self.origin = np.zeros(rows.shape[1]) if sp.issparse(rows) else rows.mean(axis=0, dtype=np.float64)
        self.rows = rows.astype(np.float64) if sp.issparse(rows) else rows - self.origin
        self.radius = float(row_norms(self.rows).max()) or 1.0
        self.rows /= self.radius

    @cached_property
    def gram(self) -> Array:
        return safe_sparse_dot(self.rows, self.rows.T, dense_output=True)

    @cached_property
    def coordinates(self) -> Array:
        """Dense rows with the same inner products, in no more dimensions than there are rows."""
        if self.rows.shape[1] <= self.rows.shape[0]:
            return self.rows
        values, vectors = np.linalg.eigh(self.gram)
        return vectors * np.sqrt(np.maximum(values, 0))

    def separate(self, signs: Array) -> tuple[Array, float]:
        positive = signs > 0
        for shares in self._candidates(signs):
            totals = np.where(positive, shares[positive].sum(), -shares[~positive].sum())
            between = self.rows.T @ (shares / totals)
            distance = np.linalg.norm(between)
            if distance < TOUCHING:
                raise NotSeparableError("the two classes are not separable: their convex hulls meet")
            # Rounding in a short difference of long vectors turns it, so its direction is tried a second way too.
            for direction in self._directions(between, shares, signs):
                heights = self.rows @ direction
                floor = heights[positive].min()
                ceiling = heights[~positive].max()
                if floor - ceiling >= (1 - OPTIMALITY) * distance * np.linalg.norm(direction):
                    weights = direction * 2 / ((floor - ceiling) * self.radius)
                    return weights, -(floor + ceiling) / (floor - ceiling) - weights @ self.origin
        raise EcocError(
            f"the widest margin is at most {distance / 2:.1e} of the rows' radius, and too thin to find. "
            "Standardise the features, or use a soft-margin learner."
        )

    def _directions(self, between: Array, shares: Array, signs: Array) -> Iterator[Array]:
        """The difference of the hull points, then the shortest weights that put their rows exactly on the margins."""
        yield between
        if not sp.issparse(self.rows):
            support = self.rows[shares > 0]
            targets = signs[shares > 0]
            yield np.linalg.lstsq(support - support.mean(axis=0), targets - targets.mean())[0]

    def _candidates(self, signs: Array) -> Iterator[Array]:
        """Non-negative shares of the rows, whose weighted means in each class should be the nearest points."""
        if not self.tall:
            solver = SVC(kernel="precomputed", C=TOUCHING**-2, tol=1e-4, max_iter=_LIBSVM_STEPS_PER_ROW * len(signs))
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                solver.fit(self.gram, signs)
            shares = np.zeros(len(signs))
            shares[solver.support_] = np.abs(solver.dual_coef_[0])
            yield shares
        # Least-distance programming, as in chapter 23 of Lawson and Hanson's "Solving Least Squares Problems".
        system = np.vstack([self.coordinates.T * signs, _BIAS_FEATURE * signs, np.ones(len(signs))])
        target = np.zeros(len(system))
        target[-1] = 1
        yield nnls(system, target, maxiter=30 * len(signs))[0]

"""What the scikit-learn classifiers share: checking their input, two class names, and refusing what will not fit."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import psutil
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, Matrix

DOUBLE = 8  # bytes


class BinaryClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of two classes, which says the second of `classes_` where its output is positive."""

    coef_: Array
    intercept_: Array

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Learn from `X` (rows by features, dense or sparse) and `y` (one of two labels for each row)."""
        X, labels = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(labels)
        classes, second = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            raise InputError(
                f"Only binary classification is supported, but y has {len(classes)} class(es). "
                f"For more than two, use ECOCClassifier(estimator={type(self).__name__}())."
            )
        needed = self._working_bytes(X.shape[0], X.shape[1], sp.issparse(X))
        free = psutil.virtual_memory().available
        if needed > free:
            raise InputError(
                f"{type(self).__name__} needs about {needed / 1e9:,.1f} GB for {X.shape[0]:,} rows of {X.shape[1]:,} "
                f"features, and {free / 1e9:,.1f} GB is free. Use fewer rows or features."
            )
        self._fit(sp.csr_array(X) if sp.issparse(X) else X, 2.0 * second - 1)
        self.classes_ = classes
        return self

    def decision_function(self, X: Matrix) -> Array:
        """One output for each row, positive for the second class."""
        check_is_fitted(self, "classes_")
        return self._outputs(validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False))

    def predict(self, X: Matrix) -> Array:
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def _fit(self, rows: Matrix, signs: Array) -> None:
        raise NotImplementedError

    def _working_bytes(self, rows: int, features: int, sparse: bool) -> int:
        """The memory that fitting needs beside the rows themselves."""
        raise NotImplementedError

    def _outputs(self, rows: Matrix) -> Array:
        return rows @ self.coef_[0] + self.intercept_[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)

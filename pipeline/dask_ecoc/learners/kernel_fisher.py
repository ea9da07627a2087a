"""The kernel form of the compressive Fisher discriminant (Kaban 2018)."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.learners.binary import DOUBLE, BinaryClassifier
from dask_ecoc.learners.fisher import CompressiveFisher
from dask_ecoc.learners.kernel_rows import default_gamma, kernel_rows

_ROWS_AT_ONCE = 1024


@dataclass(eq=False, repr=False, kw_only=True)
class KernelFisher(BinaryClassifier):
    """`CompressiveFisher` on the rows of the kernel matrix exp(-gamma |x - z|^2); the projection regularises it.

    `gamma` is by default one over the mean squared distance between training rows, which the model keeps. After
    fitting, `dual_coef_` (1 by training rows) weighs them.
    """

    dimension: int | None = None
    gamma: float | None = None
    projection: str = "gaussian"
    random_state: Any = None

    def _linear(self) -> CompressiveFisher:
        return CompressiveFisher(dimension=self.dimension, projection=self.projection, random_state=self.random_state)

    def _fit(self, rows: Matrix, signs: Array) -> None:
        if self.gamma is not None and not (isinstance(self.gamma, Real) and 0 < self.gamma < np.inf):
            raise InputError(f"gamma must be a positive number, not {self.gamma!r}")
        self.gamma_ = self.gamma or default_gamma(rows)
        self._landmarks = rows.copy()
        linear = self._linear().fit(kernel_rows(rows, rows, self.gamma_), signs)
        self.dual_coef_, self.intercept_, self.dimension_ = linear.coef_, linear.intercept_, linear.dimension_

    def _outputs(self, rows: Matrix) -> Array:
        batches = gen_batches(rows.shape[0], _ROWS_AT_ONCE)
        outputs = [kernel_rows(rows[batch], self._landmarks, self.gamma_) @ self.dual_coef_[0] for batch in batches]
        return np.concatenate(outputs) + self.intercept_[0]

    def _working_bytes(self, rows: int, features: int, sparse: bool) -> int:
        kernel = rows * rows * (3 if sparse else 1)
        copies = 0 if sparse else 2 * rows * features
        return DOUBLE * (kernel + copies) + self._linear()._working_bytes(rows, rows, False)

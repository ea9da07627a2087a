"""Rows of the Gaussian kernel matrix, as features for a linear learner."""

import numpy as np
import scipy.sparse as sp

from dask_ecoc.kernels.arrays import Array, Matrix


def kernel_rows(rows: Matrix, landmarks: Matrix, gamma: float) -> Array:
    """exp(-gamma |row - landmark|^2), rows by landmarks. Double precision, since the terms nearly cancel."""
    rows, landmarks = _in_double(rows), _in_double(landmarks)
    products = rows @ landmarks.T
    exponents = products.toarray() if sp.issparse(products) else products
    exponents *= 2
    exponents -= (rows * rows).sum(axis=1)[:, None]
    exponents -= (landmarks * landmarks).sum(axis=1)
    exponents *= gamma
    return np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)


def default_gamma(rows: Matrix) -> float:
    """One over the mean squared distance between two rows, so that the data's unit does not matter."""
    rows = _in_double(rows)
    variance = (rows * rows).sum() / rows.shape[0] - np.square(rows.mean(axis=0)).sum()
    return float(1 / (2 * variance)) if variance > 0 else 1.0


def _in_double(rows: Matrix) -> Matrix:
    return sp.csr_array(rows, dtype=np.float64) if sp.issparse(rows) else np.asarray(rows, dtype=np.float64)

"""Train a block of independent columns in one pass, by AdaGrad on feature-major weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import Array, Csr, Scalar, Sparse, aligned_zeros, csr
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.simd import prefetch
from dask_ecoc.learners.linear import FIRST_HISTORY, adagrad_step, padded, row_outputs

LOSSES = ("squared", "logistic", "hinge")
RATES = {"squared": 0.3, "logistic": 1.0, "hinge": 0.6}
_BIAS_RATE = 0.1  # of the rate: a bias is a feature that every row has, with a large value


@leaf_kernel
def _gradient(loss: int, targets: Array, biases: Array, weight: float, outputs: Array) -> None:
    """Replace outputs by the loss's gradient. A target of 0 leaves the row out of that column."""
    one = np.float32(1)
    for j in range(len(outputs)):
        target = np.float32(targets[j])
        margin = target * (outputs[j] + biases[j])
        if loss == 0:
            pull = one - margin
        elif loss == 1:
            odds = one + min(max(margin, np.float32(-30)), np.float32(30)) / np.float32(1024)
            for _ in range(10):  # exp, in a form that vectorises
                odds *= odds
            pull = one / (one + odds)
        else:
            pull = np.float32(margin < one)
        outputs[j] = -weight * target * pull


@kernel
def _pass(
    rows: Csr, classes: Array, importance: Array, targets: Array, loss: int, rate: Scalar, scale: Scalar, state: tuple
) -> None:
    starts, features, values = rows
    weights, history, biases, bias_history = state
    outputs = np.empty(weights.shape[1], np.float32)
    for row in range(len(classes)):
        for j in range(0, len(outputs), 64):
            prefetch(targets, classes[row] * len(outputs) + j)
        row_features = features[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        row_outputs(row_features, row_values, weights, outputs)
        _gradient(loss, targets[classes[row]], biases, importance[row], outputs)
        adagrad_step(row_features, row_values, outputs, scale, rate, weights, history)
        for j in range(len(outputs)):
            bias_history[j] += outputs[j] * outputs[j]
            biases[j] -= np.float32(_BIAS_RATE) * rate * outputs[j] / np.sqrt(bias_history[j])


@dataclass
class ColumnBlock:
    weights: Array  # features by padded columns
    history: Array  # by feature
    biases: Array
    bias_history: Array

    @classmethod
    def empty(cls, features: int, columns: int) -> Self:
        width = padded(columns)
        history, bias_history = (np.full(size, FIRST_HISTORY, np.float32) for size in (features, width))
        return cls(aligned_zeros((features, width), np.float32), history, np.zeros(width, np.float32), bias_history)

    def learn(self, rows: Sparse, classes: Array, importance: Array, targets: Array, loss: str, rate: float) -> None:
        """One pass. `targets` is int8, classes by padded columns, with zeros in the padding."""
        scale = np.float32(1 / max(int(np.count_nonzero(targets[0])), 1))
        state = self.weights, self.history, self.biases, self.bias_history
        _pass(csr(rows), classes, importance, targets, LOSSES.index(loss), np.float32(rate), scale, state)

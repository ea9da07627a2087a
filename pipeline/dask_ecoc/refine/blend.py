"""One score for each listed class, from its signals: a linear term plus one small hidden layer.

It is fitted on validation rows as a softmax over each row's shortlist and one more outcome, "none of these", whose
score is 0. With few rows it stays near weights that are sensible for any data.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dask_ecoc.arrays import Array, kernel
from dask_ecoc.decoding.top import best_first
from dask_ecoc.model.parts import Batch, Part

SIGNALS = ("code", "centroid", "peak", "expert", "coverage", "class size", "row length")
_START = np.array([0.6, 3, 0, 2, 3, 0, 0, 0], np.float32)  # by signal, then the bias
_UNITS = 16
_LEAST_ROWS_FOR_UNITS = 1000
_STEPS, _STEP_ROWS, _RATE = 600, 128, 0.03
_PULL = 4.0  # towards the start, in rows


@kernel
def _score(signals: Array, linear: Array, hidden: Array, output: Array, scores: Array) -> None:
    """`signals` is rows by signals by shortlist, so that the innermost loops run along the shortlist."""
    count, size = signals.shape[1:]
    unit = np.empty(size, np.float32)
    for row in range(len(signals)):
        scores[row] = 0
        for h in range(-1, len(output)):
            weights = linear if h < 0 else hidden[h]
            unit[:] = weights[count]
            for s in range(count):
                weight = weights[s]
                for i in range(size):
                    unit[i] += weight * signals[row, s, i]
            factor, floor = (np.float32(1), np.float32(-1e30)) if h < 0 else (output[h], np.float32(0))
            for i in range(size):
                scores[row, i] += factor * max(unit[i], floor)


def _gradients(parameters: list[Array], x: Array, base: Array, hits: Array, importance: Array) -> list[Array]:
    """Of the mean loss. `x` is signals by (rows times shortlist)."""
    linear, hidden, output = parameters
    units = np.maximum(hidden @ x, 0)
    scores = base + (linear @ x + output @ units).reshape(hits.shape)
    peak = np.maximum(scores.max(axis=1, keepdims=True), 0)
    odds = np.exp(np.maximum(scores - peak, -30))
    errors = ((odds / (odds.sum(axis=1, keepdims=True) + np.exp(-peak)) - hits) * importance[:, None]).ravel() / len(
        hits
    )
    weighted = x * errors
    return [weighted.sum(axis=1), output[:, None] * ((units > 0).astype(np.float32) @ weighted.T), units @ errors]


def _adam(
    parameters: list[Array], x: Array, base: Array, hits: Array, importance: Array, rng: np.random.Generator
) -> None:
    means, squares = ([np.zeros_like(each) for each in parameters] for _ in range(2))
    steps = min(_STEPS, 100 + len(hits) // 2)
    for step in range(1, steps + 1):
        rows = rng.integers(len(hits), size=_STEP_ROWS)
        gradients = _gradients(parameters, x[:, rows].reshape(len(x), -1), base[rows], hits[rows], importance[rows])
        rate = _RATE * min(1, 2 - 2 * step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for value, gradient, mean, square in zip(parameters, gradients, means, squares):
            gradient += _PULL / len(hits) * value
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            value -= rate * mean / (np.sqrt(square) + 1e-8)


@dataclass(eq=False)
class Blend(Part):
    kind = "blend"
    linear: Array  # by signal, then the bias
    hidden: Array  # units by the same
    output: Array  # by unit

    @classmethod
    def fit(cls, signals: Array, hits: Array, importance: Array, seed: int) -> Self:
        """`signals` is rows by signals by shortlist, and `hits` marks the true class where it is listed."""
        rng, count = np.random.default_rng(seed), len(_START)
        units = _UNITS if len(hits) >= _LEAST_ROWS_FOR_UNITS else 0
        if not len(hits):
            return cls(_START, np.zeros((0, count), np.float32), np.zeros(0, np.float32))
        mean, deviation = signals.mean(axis=(0, 2)), signals.std(axis=(0, 2))
        scale = np.divide(1, deviation, out=np.zeros_like(mean), where=deviation > 1e-3)
        x = np.ones((count, *hits.shape), np.float32)
        x[:-1] = np.moveaxis((signals - mean[:, None]) * scale[:, None], 1, 0)
        start = [np.zeros(count), rng.normal(0, 0.4, (units, count)), rng.normal(0, 0.05, units)]
        linear, hidden, output = parameters = [each.astype(np.float32) for each in start]
        _adam(parameters, x, _START[:-1] @ signals, hits, (importance / importance.mean()).astype(np.float32), rng)
        raw = np.eye(count, dtype=np.float32)  # takes weights on standardised signals to weights on raw ones
        raw[:-1] = np.c_[np.diag(scale), -mean * scale]
        return cls(_START + linear @ raw, hidden @ raw, output)

    def scores(self, signals: Array) -> Array:
        scores = np.empty((len(signals), signals.shape[2]), np.float32)
        _score(signals, self.linear, self.hidden, self.output, scores)
        return scores

    def apply(self, batch: Batch) -> None:
        batch.classes, batch.scores = best_first(batch.classes, self.scores(np.stack(batch.signals, axis=1)))

"""One score for each listed class, from its signals: a linear term plus one small hidden layer.

It is fitted on validation rows as a softmax over each row's shortlist and one more outcome, "none of these", whose
score is 0. With few rows it stays near weights that are sensible for any data.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import Array, Scalar
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.kernels.simd import LANES, load, maximum, splat, store, total
from dask_ecoc.parts import Batch, Part
from dask_ecoc.recipes.grouped.signals import CHANNELS
from dask_ecoc.similarity.profiles import SIGNALS

_UNITS = 4 * LANES  # their sums fit in registers. Unit 0 is the linear term: it has no floor, and its output is 1
_FLOORS = np.array([-1e30, *[0] * (_UNITS - 1)], np.float32)
_START = np.array([3, 0, 2, 3, 0, 0] * CHANNELS + [0.6, 0, 0, 0], np.float32)  # by signal, then the bias
_LEAST_ROWS_FOR_UNITS = 1000
_TINY_CLASS = 4  # rows
_STEPS = (200, 1500)
_STEP_ROWS = 128
_RATE = 0.03
_PULL = 8.0  # towards the start, in rows
_LEFT_OUT = -1e4
_NEGLIGIBLE = 1e-3  # an error in a probability that is not worth its gradient


@leaf_kernel
def _forward(signals: Array, weights: Array, output: Array, units: Array, scores: Array) -> None:
    """One row's shortlist: its scores, and the units behind them."""
    for i in range(len(signals)):
        at = SIGNALS * _UNITS
        a, b, c, d = load(weights, at), load(weights, at + 8), load(weights, at + 16), load(weights, at + 24)
        for s in range(SIGNALS):
            x, at = splat(signals[i, s]), s * _UNITS
            a, b = a + x * load(weights, at), b + x * load(weights, at + 8)
            c, d = c + x * load(weights, at + 16), d + x * load(weights, at + 24)
        score = splat(0)
        for n, sums in enumerate((a, b, c, d)):
            active = maximum(sums, load(_FLOORS, n * LANES))
            store(units, i * _UNITS + n * LANES, active)
            score = score + active * load(output, n * LANES)
        scores[i] = total(score)


@kernel
def _score(signals: Array, weights: Array, output: Array, scores: Array) -> None:
    units = np.empty((signals.shape[1], _UNITS), np.float32)
    for row in range(len(signals)):
        _forward(signals[row], weights, output, units, scores[row])


@leaf_kernel
def _backward(signals: Array, units: Array, output: Array, error: Scalar, gradient: Array) -> None:
    """Add one class's gradient: of the weights, and in the last row of the output. Overwrites `units`."""
    for h in range(_UNITS):
        gradient[SIGNALS + 1, h] += error * units[h]
        units[h] = error * output[h] * np.float32(units[h] > _FLOORS[h])
    for s in range(SIGNALS + 1):
        x = splat(signals[s] if s < SIGNALS else np.float32(1))
        for h in range(0, _UNITS, LANES):
            store(gradient, s * _UNITS + h, load(gradient, s * _UNITS + h) + x * load(units, h))


@kernel
def _gradient(
    signals: Array, offsets: Array, hits: Array, importance: Array, rows: Array, weights: Array, output: Array
) -> Array:
    size, gradient = hits.shape[1], np.zeros((SIGNALS + 2, _UNITS), np.float32)
    units, odds = np.empty((size, _UNITS), np.float32), np.empty(size, np.float32)
    for row in rows:
        _forward(signals[row], weights, output, units, odds)
        peak = np.float32(0)
        for i in range(size):
            odds[i] += offsets[row, i]
            peak = max(peak, odds[i])
        mass = np.exp(-peak)
        for i in range(size):
            odds[i] = np.exp(odds[i] - peak) if odds[i] > peak - 12 else 0
            mass += odds[i]
        for i in range(size):
            error = odds[i] / mass - np.float32(hits[row, i])
            if abs(error) > _NEGLIGIBLE:
                _backward(signals[row, i], units[i], output, np.float32(error * importance[row] / len(rows)), gradient)
    return gradient


def held_out_offsets(listed: Array, truth: Array, sizes: Array) -> Array:
    """Offsets for rows that were taken out of training, whose classes are `truth`.

    A tiny class that has lost a row looks unlike one that has not, and the blend would learn to pick it by that. So
    tiny classes compete only if they have lost one, each standing for all of its size, as in a sampled softmax.
    """
    bands, lost = np.minimum(sizes, _TINY_CLASS + 1), np.bincount(truth, minlength=len(sizes)) > 0
    shares = np.maximum(np.bincount(bands, lost), 1) / np.maximum(np.bincount(bands), 1)
    offsets = np.where(lost, -np.log(shares[bands]), _LEFT_OUT)
    return np.where((sizes > 1) & (sizes <= _TINY_CLASS), offsets, 0).astype(np.float32)[listed]


def _standardiser(signals: Array) -> Array:
    """The matrix that takes weights on standardised signals to weights on raw ones."""
    sample = signals[:1000].reshape(-1, SIGNALS)
    mean, deviation = sample.mean(axis=0, dtype=float), sample.std(axis=0, dtype=float)
    scale = np.divide(1, np.maximum(deviation, 0.02), out=np.zeros(SIGNALS), where=deviation > 1e-6)
    matrix = np.diag([*scale, 1])
    matrix[-1, :-1] = -mean * scale
    return matrix.astype(np.float32)


@dataclass(eq=False)
class Blend(Part):
    kind = "blend"
    weights: Array  # signals, then the bias, by units
    output: Array  # by unit

    @classmethod
    def fit(cls, signals: Array, offsets: Array, hits: Array, importance: Array, seed: int) -> Self:
        """By Adam. `signals` is rows by shortlist by signals, and `hits` marks the true class where it is listed.

        `offsets`, like `hits`, are added to the scores while fitting.
        """
        rng, start = np.random.default_rng(seed), np.zeros((SIGNALS + 2, _UNITS), np.float32)
        start[:-1, 0], start[-1, 0] = _START, 1
        if not len(hits):
            return cls(start[:-1], start[-1])
        raw, importance = _standardiser(signals), (importance / importance.mean()).astype(np.float32)
        change, mean, square = np.zeros((3, *start.shape), np.float32)  # the last row is the output's
        if len(hits) >= _LEAST_ROWS_FOR_UNITS:
            change[:, 1:] = rng.normal(0, 0.2, (len(change), _UNITS - 1))
        steps = int(np.clip(len(hits) // 8, *_STEPS))
        for step, rows in enumerate(rng.integers(len(hits), size=(steps, _STEP_ROWS)), 1):
            gradient = _gradient(
                signals, offsets, hits, importance, rows, start[:-1] + raw @ change[:-1], start[-1] + change[-1]
            )
            gradient[:-1], gradient[-1, 0] = raw.T @ gradient[:-1], 0
            gradient += _PULL / len(hits) * change
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            rate = _RATE * min(1, 2 - 2 * step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            change -= rate * mean / (np.sqrt(square) + 1e-8)
        return cls(start[:-1] + raw @ change[:-1], start[-1] + change[-1])

    def scores(self, signals: Array) -> Array:
        scores = np.empty(signals.shape[:2], np.float32)
        _score(signals, self.weights, self.output, scores)
        return scores

    def apply(self, batch: Batch) -> None:
        batch.classes, batch.scores = best_first(batch.classes, self.scores(batch.signals))

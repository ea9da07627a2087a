"""The ranker: one score for each listed class, from the named signals that earlier parts offer.

It is the mean of a few networks, each a linear term plus one small hidden layer. Each is fitted on validation rows as
a softmax over each row's shortlist and one more outcome, "none of these", whose score is 0. With few rows it stays near
the signals' starting weights.
Where a row may have several labels, each listed one is judged apart instead, and its score is its own log odds.

`weights` has a row for each signal and then one for the bias, and a column for each unit of each network.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from dask_ecoc.errors import EcocError
from dask_ecoc.kernels.arrays import Array, Scalar, writable
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.kernels.simd import LANES, exceeds, load, maximum, prefetch, splat, store, total
from dask_ecoc.parts import Batch, Part, Signals

Units = tuple[Any, Any, Any, Any]  # a number for each unit, in vectors

_UNITS = 4 * LANES  # their sums fit in registers. Unit 0 is the linear term: it has no floor, and its output is 1
_FLOORS = np.array([-1e30, *[0] * (_UNITS - 1)], np.float32)
_LEAST_ROWS_FOR_UNITS = 1000
_LEAST_ROWS_FOR_NEGATIVES = 300  # from fewer, "a good match is a bad sign" is only a trace of the hold-out
_TINY_CLASS = 4  # rows
_STEPS = (200, 2000)
_STEP_ROWS = 128
_RATE = 0.02
_PULL = 8.0  # of the linear term towards the start, in rows
_ROWS_AT_LIKE_PULL = 4000  # the hidden units are pulled harder with fewer rows, and less with more
LEFT_OUT = -1e4
_NEGLIGIBLE = 1e-3  # an error in a probability that is not worth its gradient


@leaf_kernel
def _read(array: Array, at: Scalar) -> Units:
    return load(array, at), load(array, at + LANES), load(array, at + 2 * LANES), load(array, at + 3 * LANES)


@leaf_kernel
def _write(array: Array, at: Scalar, units: Units) -> None:
    for n, some in enumerate(units):
        store(array, at + n * LANES, some)


@leaf_kernel
def _plus(sums: Units, factor: Scalar, units: Units) -> Units:
    x = splat(factor)
    return sums[0] + x * units[0], sums[1] + x * units[1], sums[2] + x * units[2], sums[3] + x * units[3]


@leaf_kernel
def _forward(
    blocks: tuple[Array, ...], row: Scalar, weights: Array, output: Array, units: Array, scores: Array
) -> None:
    """Score one row's shortlist, and keep the units behind the scores. Each block is rows by shortlist by signals.

    Classes are taken in twos, so that enough sums are under way to keep the processor busy.
    """
    for i in range(0, len(scores), 2):
        j = min(i + 1, len(scores) - 1)
        one = other = _read(weights, (len(weights) - 1) * _UNITS)
        at = 0
        for block in blocks:
            for s in range(block.shape[2]):
                own = _read(weights, at)
                one, other = _plus(one, block[row, i, s], own), _plus(other, block[row, j, s], own)
                at += _UNITS
        _write(units, i * _UNITS, one)
        _write(units, j * _UNITS, other)
    for i in range(len(scores)):
        score = splat(0)
        for h in range(0, _UNITS, LANES):
            active = maximum(load(units, i * _UNITS + h), load(_FLOORS, h))
            store(units, i * _UNITS + h, active)
            score = score + active * load(output, h)
        scores[i] = total(score)


@kernel
def _score(blocks: tuple[Array, ...], weights: Array, output: Array, scores: Array) -> None:
    """Add up the scores of the networks, by which `weights` and `output` go."""
    units = np.empty((scores.shape[1], _UNITS), np.float32)
    own = np.empty(scores.shape[1], np.float32)
    for row in range(len(scores)):
        for network in range(len(weights)):
            _forward(blocks, row, weights[network], output[network], units, own)
            for i in range(len(own)):
                scores[row, i] += own[i]


@leaf_kernel
def _backward(signals: Array, units: Array, output: Array, errors: Array, wrong: Array, gradient: Array) -> None:
    """Add the gradient of a row's `wrong` classes: of the weights, the bias, and the output. Overwrites `units`."""
    count = signals.shape[1]
    of_bias, of_output = _read(gradient, count * _UNITS), _read(gradient, (count + 1) * _UNITS)
    for i in wrong:
        of_output = _plus(of_output, errors[i], _read(units, i * _UNITS))
        for h in range(0, _UNITS, LANES):
            slope = exceeds(load(units, i * _UNITS + h), load(_FLOORS, h)) * load(output, h)
            store(units, i * _UNITS + h, splat(errors[i]) * slope)
        of_bias = _plus(of_bias, np.float32(1), _read(units, i * _UNITS))
    for s in range(0, count, 2):
        t = min(s + 1, count - 1)
        one, other = _read(gradient, s * _UNITS), _read(gradient, t * _UNITS)
        for i in wrong:
            own = _read(units, i * _UNITS)
            one, other = _plus(one, signals[i, s], own), _plus(other, signals[i, t], own)
        _write(gradient, s * _UNITS, one)
        _write(gradient, t * _UNITS, other)
    _write(gradient, count * _UNITS, of_bias)
    _write(gradient, (count + 1) * _UNITS, of_output)


@leaf_kernel
def _to_errors(scores: Array, offsets: Array, hits: Array, apart: bool) -> None:
    """Replace one row's scores by how far each class's probability exceeds the truth."""
    if apart:
        for i in range(len(scores)):
            scores[i] = 1 / (1 + np.exp(min(-scores[i] - offsets[i], np.float32(30)))) - np.float32(hits[i])
        return
    highest = np.float32(0)
    for i in range(len(scores)):
        scores[i] += offsets[i]
        highest = max(highest, scores[i])
    mass = np.exp(-highest)
    for i in range(len(scores)):
        scores[i] = np.exp(scores[i] - highest) if scores[i] > highest - 12 else 0
        mass += scores[i]
    for i in range(len(scores)):
        scores[i] = scores[i] / mass - np.float32(hits[i])


@kernel
def _gradient(
    signals: Array,
    offsets: Array,
    hits: Array,
    importance: Array,
    rows: Array,
    weights: Array,
    output: Array,
    apart: bool,
) -> Array:
    """The mean gradient of the loss on some rows."""
    size = hits.shape[1]
    gradient = np.zeros((len(weights) + 1, _UNITS), np.float32)
    units = np.empty((size, _UNITS), np.float32)
    errors = np.empty(size, np.float32)
    wrong = np.empty(size, np.uint32)
    length = size * signals.shape[2]
    for n, row in enumerate(rows):
        for place in range(0, length, 16):
            prefetch(signals, rows[min(n + 1, len(rows) - 1)] * length + place)
        _forward((signals,), np.int64(row), weights, output, units, errors)
        _to_errors(errors, offsets[row], hits[row], apart)
        count = 0
        for i in range(size):
            wrong[count] = i
            count += abs(errors[i]) > _NEGLIGIBLE
            errors[i] *= importance[row] / len(rows)
        _backward(signals[row], units, output, errors, wrong[:count], gradient)
    return gradient


@kernel
def _linear_gradient(
    signals: Array,
    offsets: Array,
    hits: Array,
    importance: Array,
    rows: Array,
    weights: Array,
    output: Array,
    apart: bool,
) -> Array:
    """The same, several times faster, for a ranker that has only its linear term."""
    _, size, count = signals.shape
    linear = weights[:, 0].copy()
    sums = np.zeros(count + 1, np.float32)
    errors = np.empty(size, np.float32)
    for row in rows:
        for i in range(size):
            score = linear[count]
            for s in range(count):
                score += signals[row, i, s] * linear[s]
            errors[i] = score
        _to_errors(errors, offsets[row], hits[row], apart)
        for i in range(size):
            if abs(errors[i]) > _NEGLIGIBLE:
                error = np.float32(errors[i] * importance[row] / len(rows))
                sums[count] += error
                for s in range(count):
                    sums[s] += error * signals[row, i, s]
    gradient = np.zeros((count + 2, len(output)), np.float32)
    for s in range(count + 1):
        gradient[s, 0] = sums[s]
    return gradient


def held_out_offsets(listed: Array, truth: Array, sizes: Array) -> Array:
    """Correct the scores of listed classes for the rows that were taken out of training, whose classes are `truth`.

    Where few classes are as small as a tiny one that has lost a row, the ranker would learn to pick it by that. So such
    classes compete only if they have lost one, each standing for all of its size, as in a sampled softmax.
    """
    bands = np.minimum(sizes, _TINY_CLASS + 1)
    lost = np.bincount(truth, minlength=len(sizes)) > 0
    counts = np.bincount(bands)
    shares = np.maximum(np.bincount(bands, lost), 1) / np.maximum(counts, 1)
    offsets = np.where(lost, -np.log(shares[bands]), LEFT_OUT)
    stands_out = (sizes > 1) & (sizes <= _TINY_CLASS) & (counts[bands] > counts[bands - 1])
    return np.where(stands_out, offsets, 0).astype(np.float32)[listed]


def joined_signals(blocks: Sequence[Signals]) -> Signals:
    """Put the signals of several parts side by side."""
    names = tuple(name for block in blocks for name in block.names)
    start = tuple(weight for block in blocks for weight in block.start)
    return Signals(names, start, np.concatenate([block.values for block in blocks], axis=2))


def _standardiser(signals: Array) -> Array:
    """The matrix that takes weights on standardised signals to weights on raw ones."""
    sample = signals[:1000].reshape(-1, signals.shape[2])
    mean, deviation = sample.mean(axis=0, dtype=float), sample.std(axis=0, dtype=float)
    scale = np.divide(1, np.maximum(deviation, 0.02), out=np.zeros_like(mean), where=deviation > 1e-6)
    matrix = np.diag([*scale, 1])
    matrix[-1, :-1] = -mean * scale
    return matrix.astype(np.float32)


@dataclass(eq=False)
class Ranker(Part):
    """Ranks a shortlist by its signals, which it finds by name. Those that it was not fitted on are passed over."""

    kind = "blend"
    role = "ranker"
    version = 3
    signals: list[str]
    weights: Array  # signals, then the bias, by units
    output: Array  # by unit

    @classmethod
    def fit(
        cls,
        signals: Signals,
        offsets: Array,
        hits: Array,
        importance: Array,
        seed: int,
        apart: bool = False,
        among: Array | None = None,
        haste: int = 1,
    ) -> Self:
        """Fit a ranker by Adam. `hits`, rows by shortlist, marks the true class where it is listed.

        `offsets`, like `hits`, are added to the scores while fitting. With `apart`, listed classes do not compete.
        Only the rows `among` are learned, but the ranker has the form that all rows would give it. With `haste` it
        takes that many times fewer steps.
        """
        names = list(signals.names)
        start = np.zeros((len(names) + 2, _UNITS), np.float32)  # the weights, and in the last row the output
        start[: len(names), 0] = signals.start
        start[-1, 0] = 1
        among = np.arange(len(hits)) if among is None else among
        if not len(among):
            return cls(names, start[:-1], start[-1])

        rng = np.random.default_rng(seed)
        raw = _standardiser(signals.values)
        importance = (importance / importance.mean()).astype(np.float32)
        change, mean, square = np.zeros((3, *start.shape), np.float32)  # from `start`, and Adam's two moments
        has_units = max(len(hits), hits.sum()) >= _LEAST_ROWS_FOR_UNITS  # a row teaches as much as it has labels
        gradient_of = _gradient if has_units else _linear_gradient
        if has_units:
            change[:, 1:] = rng.normal(0, 0.2, (len(change), _UNITS - 1))

        least = np.full(len(names), -np.inf)  # changes of the linear term
        if len(hits) < _LEAST_ROWS_FOR_NEGATIVES:
            least = -start[: len(names), 0] / np.maximum(raw.diagonal()[:-1], 1e-6)

        def current() -> tuple[Array, Array]:
            return start[:-1] + raw @ change[:-1], start[-1] + change[-1]

        pull = np.full(_UNITS, _PULL / len(hits), np.float32)
        pull[1:] *= _ROWS_AT_LIKE_PULL / len(hits)
        steps = int(np.clip(len(hits) // (8 * haste), _STEPS[0], _STEPS[1] // haste))
        for step, rows in enumerate(rng.choice(among, (steps, _STEP_ROWS)), 1):
            gradient = gradient_of(signals.values, offsets, hits, importance, rows, *current(), apart)
            gradient[:-1] = raw.T @ gradient[:-1]
            gradient[-1, 0] = 0
            gradient += pull * change
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            rate = _RATE * min(1, 2 - 2 * step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            change -= rate * mean / (np.sqrt(square) + 1e-8)
            change[: len(names), 0] = np.maximum(change[: len(names), 0], least)
        return cls(names, *current())

    @classmethod
    def mean(cls, rankers: Sequence[Self]) -> Self:
        """Make one whose score is the mean of theirs. They must have the same signals."""
        output = np.hstack([each.output for each in rankers]) / np.float32(len(rankers))
        return cls(rankers[0].signals, np.hstack([each.weights for each in rankers]), output)

    def scores(self, blocks: Sequence[Signals]) -> Array:
        """Score shortlists from blocks of signals in any order, without copying them together."""
        weights = self._weights_for(tuple(tuple(block.names) for block in blocks))
        values = tuple(writable(block.values, np.float32) for block in blocks)
        scores = np.zeros(values[0].shape[:2], np.float32)
        _score(values, weights, self.output.reshape(-1, _UNITS), scores)
        return scores

    @cached_property
    def _arranged(self) -> dict[tuple[tuple[str, ...], ...], Array]:
        return {}

    def _weights_for(self, names: tuple[tuple[str, ...], ...]) -> Array:
        """Give each network's weights, in the order of the signals that some blocks have."""
        if (weights := self._arranged.get(names)) is None:
            offered = [name for block in names for name in block]
            if missing := set(self.signals).difference(offered):
                raise EcocError(f"the model's ranker needs the signal {min(missing)!r}, which none of its parts gives")
            weights = np.zeros((len(offered) + 1, len(self.output)), np.float32)
            weights[[*map(offered.index, self.signals), -1]] = self.weights
            weights = self._arranged[names] = np.stack(np.hsplit(weights, len(self.output) // _UNITS))
        return weights

    def apply(self, batch: Batch) -> None:
        batch.unranked = batch.classes
        batch.classes, batch.scores = best_first(batch.classes, self.scores(batch.signals))

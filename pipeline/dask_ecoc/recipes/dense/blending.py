"""Weigh the experts and the prototypes, by a softmax over validation rows' shortlists.

Each has only a few weights, none negative. Validation rows are often far easier than the rows that a model will meet,
and a freer ranker learns from them what holds only there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.ranker import held_out_offsets
from dask_ecoc.recipes.dense.selection import sure_gain
from dask_ecoc.scoring.prototypes import START, Found

_FLOOR = 0.02  # of the usual squared distance to the nearest class
_MOST_ROUNDING = 3.0  # floors
_THIN_CLASS = 4  # rows
_PULL = 0.1  # towards the prototypes' starting weights, in rows
_HOPELESS = 0.1  # is added to the true class's probability, or a few rows that no weights get right would set them


@dataclass(frozen=True)
class Factors:
    """A class's score is its prior, plus sharpness * its decoder's score, plus trust * (forgiven - thrift * volume)."""

    sharpness: float = 1.0
    trust: float = 0.0  # 0 if the experts do not help
    thrift: float = 1.0


@dataclass(frozen=True)
class PrototypeWeights:
    floor: float
    weights: list[float]
    gain: float  # in merit, over the model without prototypes, with an allowance for chance
    too_coarse: bool  # their rounding is not small beside the distance to the nearest class


def fit_blend(scores: Array, forgiven: Array, volumes: Array, priors: Array, hits: Array, weights: Array) -> Factors:
    """Fit the experts' factors. If they clearly help they are trusted in full, unless less is clearly better."""
    listed = hits.any(axis=1)
    signals = _less_the_true(np.stack([scores, forgiven, -volumes], axis=2), hits)
    offsets = _less_the_true(priors, hits)
    weights = weights[listed]

    def factors(values: Array) -> Array:
        return np.asarray(np.exp(values[0]) * np.array([1, values[1], values[1] * values[2]]))

    def objective(values: Array) -> tuple[float, Array]:
        sharpness, (_, trust, thrift) = np.exp(values[0]), values
        each, by = _losses(signals, offsets, weights, factors(values))
        gradient = np.array([by @ factors(values), sharpness * (by[1] + thrift * by[2]), sharpness * trust * by[2]])
        pull = values - [0, 0, 1]  # to the Gaussian's own odds, without experts
        return float(weights @ each + pull @ pull / 2), gradient + pull

    def fit(least_trust: float, most_trust: float) -> Array:
        bounds = [(-20, 5), (least_trust, most_trust), (0, 1)]
        return np.asarray(minimize(objective, [0, least_trust, 1], jac=True, bounds=bounds, tol=1e-6).x)

    def losses(values: Array) -> Array:
        return _losses(signals, offsets, weights, factors(values))[0]

    def merits(values: Array) -> Array:
        return _merits(signals @ factors(values) + offsets, hits[listed])

    without, partial, full = fit(0, 0), fit(0, 1), fit(1, 1)
    helpful = [
        each
        for each in (full, partial)
        if sure_gain(losses(without) - losses(each), weights, 2.5) > 0
        and sure_gain(merits(each) - merits(without), weights, 1.5) > 0
    ]
    best = helpful[0] if helpful else without
    if helpful and sure_gain(merits(partial) - merits(best), weights, 2) > 0:
        best = partial
    sharpness, trust, _ = factors(best).tolist()
    return Factors(sharpness, trust, thrift=float(best[2]))


class Tried(NamedTuple):
    """Validation rows, with the shortlists of the parts before the prototypes."""

    classes: Array
    weights: Array
    earlier: Array  # rows by shortlist, best first
    sizes: Array | None  # rows of each class, if the validation rows were taken from among them

    def offsets(self, listed: Array) -> Array:
        if self.sizes is None:
            return np.zeros(listed.shape, np.float32)
        return held_out_offsets(listed, self.classes, self.sizes)

    def merits(self, listed: Array, scores: Array) -> Array:
        """Judge scores among the classes that compete fairly."""
        return _merits(np.where(self.offsets(listed) < 0, -np.inf, scores), listed == self.classes[:, None])

    @property
    def is_thin(self) -> bool:
        """Whether most classes kept so few rows for the draft that it could not show what their modes are worth."""
        return self.sizes is not None and bool(np.median(self.sizes[self.classes]) <= _THIN_CLASS)


def fit_prototype_weights(found: Found, tried: Tried, rounding: float) -> PrototypeWeights:
    """Fit the weights of the prototypes' signals, and find what they gain. With thin classes they need only not lose.

    `rounding` is the mean squared distance by which storing has moved a prototype.
    """
    nearest = found.distances[..., 0].min(axis=1)
    floor = _FLOOR * float(np.median(nearest) or nearest.mean() or 1)
    hits = found.classes == tried.classes[:, None]
    signals = found.signals(floor)
    relative = _less_the_true(signals, hits)
    offsets = _less_the_true(tried.offsets(found.classes), hits)

    def objective(values: Array) -> tuple[float, Array]:
        counted = tried.weights[hits.any(axis=1)]
        each, gradient = _losses(relative, offsets, counted, values, _HOPELESS)
        pull = values - START
        return float(counted @ each + _PULL * pull @ pull / 2), gradient + _PULL * pull

    best = minimize(objective, START, jac=True, bounds=[(0, None)] * len(START), tol=1e-6).x
    gains = tried.merits(found.classes, signals @ best) - tried.merits(tried.earlier, -np.arange(hits.shape[1]))
    gain = sure_gain(gains, tried.weights, -2) + 1 if tried.is_thin else sure_gain(gains, tried.weights, 1)
    return PrototypeWeights(floor, best.tolist(), gain, too_coarse=rounding > _MOST_ROUNDING * floor)


def _less_the_true(values: Array, hits: Array) -> Array:
    """Keep the rows whose true class is listed, and subtract that class's values."""
    return np.asarray(values[hits.any(axis=1)].astype(float) - values[hits][:, None])


def _losses(signals: Array, offsets: Array, weights: Array, factors: Array, added: float = 0) -> tuple[Array, Array]:
    """Give each row's loss, -log(the true class's probability + `added`), and the gradient of their weighted sum."""
    logits = signals @ factors + offsets
    plain = np.logaddexp.reduce(logits, axis=1)
    each = -np.logaddexp(-plain, np.log(added)) if added else plain
    slopes = (weights * np.exp(each - plain))[:, None] * np.exp(logits - plain[:, None])
    return each, np.einsum("ij,ijk->k", slopes, signals)


def _merits(scores: Array, hits: Array) -> Array:
    """Give the reciprocal of the true class's place, or 0 where it is not listed."""
    true = np.where(hits, scores, -np.inf).max(axis=1, keepdims=True)
    return np.asarray(hits.any(axis=1) / np.count_nonzero(scores >= true, axis=1))

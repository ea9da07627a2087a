"""Probabilities from the scores of a shortlist.

With one class a row, a class's probability is the product of three factors:

- familiarity: the chance that the row belongs to any class, which falls with its best score;
- presence: the chance that the shortlist then holds the true class;
- a softmax over the shortlist, whose temperature varies with the row, because the spread of scores does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dask_ecoc.features.identity import are_blank
from dask_ecoc.kernels.arrays import Array, writable
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.parts import SHORTLIST, Batch, Part

_STRANGERS = 0.025  # the share of rows that are taken to be of no class
_WEAKEST = 0.005  # of the right answers
_PRIOR = 1.0  # strength, in rows, of the pull to the starting values: a few rows cannot make a model certain
_BLANK_FAMILIARITY = 0.01
_CUES = 5  # version 2 lacks the last
_SURE = 8.0  # a best score beyond which only its slower cue still rises
_ASSUMED_MOST = 0.65  # that an answer may get
_LEAST_EXPONENT = -60  # arithmetic on smaller numbers is slow
_LEAST_CHANCE = 1e-9
_USUAL_THRESHOLD = 0.3
_LEAST_HITS = 20  # to choose a threshold by
_NEAR_BEST = 0.99  # of the best F1


def _cues(scores: Array, scale: float) -> tuple[Array, Array]:
    """Scores less the best one, and what each row's scores say about how far to trust them."""
    gaps = (scores - scores[:, :1]) * np.float32(scale)
    first = gaps[:, :SHORTLIST]
    best = scores[:, 0] * scale
    margin = np.log1p(-first[:, 1])
    spread = np.log1p(-first.mean(axis=1))
    return gaps, np.stack([np.ones_like(best), np.arcsinh(best), margin, spread, best.clip(0, _SURE) / 2], axis=1)


def _softmax(gaps: Array, cues: Array, sharpness: Array) -> tuple[Array, Array]:
    """Give the exponents of each row's softmax, and its shares."""
    exponents = gaps * np.exp(np.clip(cues @ sharpness, -20, 20), dtype=np.float32)[:, None]
    shares = np.exp(np.maximum(exponents, _LEAST_EXPONENT))
    return exponents, shares / shares.sum(axis=1, keepdims=True)


def _logistic(odds: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))


def _fit_sharpness(gaps: Array, cues: Array, hits: Array) -> Array:
    """Fit the softmax to rows whose true class is listed."""

    def loss(sharpness: Array) -> tuple[float, Array]:
        exponents, shares = _softmax(gaps, cues, sharpness)
        true = exponents[hits].astype(float)
        gradient = (np.einsum("ij,ij->i", shares, exponents) - true) @ cues
        return float(np.sum(-true - np.log(shares[:, 0]))), gradient

    return _minimum(loss, _CUES)


def _fit_logistic(cues: Array, outcomes: Array, weights: Array, offsets: Array | float = 0) -> Array:
    """Fit the weights of cues, whose sum with `offsets` is an outcome's log odds."""

    def loss(values: Array) -> tuple[float, Array]:
        odds = cues @ values + offsets
        total = float(weights @ np.logaddexp(0, np.where(outcomes, -odds, odds)))
        return total, weights * (_logistic(odds) - outcomes) @ cues

    return _minimum(loss, cues.shape[1])


def _fit_presence(cues: Array, listed: Array, familiarity: Array) -> Array:
    """Fit the log odds whose chance, times a row's familiarity, is the chance that its true class is listed."""

    def loss(values: Array) -> tuple[float, Array]:
        presence = _logistic(cues @ values)
        chances = np.clip(presence * familiarity, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
        total = -float(np.log(np.where(listed, chances, 1 - chances)).sum())
        return total, (chances - listed) * (1 - presence) / (1 - chances) @ cues

    return _minimum(loss, _CUES)


def _fit_familiarity(scores: Array, hits: Array, has_class: Array) -> Array:
    """Fit the log odds that a row belongs to any class, as an intercept and a slope in its best score.

    Validation rows may all have a class. A row without one is won by a wrong class, so the scores of wrong answers
    stand for more such rows. Where those are too few, the runners-up of right answers make up the rest.

    Wrong answers may score as well as right ones, where classes overlap. So two more numbers say where right answers
    end, and how fast familiarity falls below that.
    """
    rows = len(scores)
    if not rows:
        return np.zeros(4, np.float32)
    right = hits[:, 0]
    errors = max(int(np.count_nonzero(~right)), 1)
    wrong_weight = min(_STRANGERS * rows / errors, 1)
    stranger_weights = np.where(right, _STRANGERS - wrong_weight * np.mean(~right), wrong_weight)
    centre = scores[:, 0].mean()
    unit = max(scores[:, 0].std(), 1)
    best = (np.concatenate([scores[:, 0], np.where(right, scores[:, 1], scores[:, 0])]) - centre) / unit
    cues = np.stack([np.ones_like(best), best], axis=1)
    outcomes = np.append(has_class, np.zeros(rows, bool))
    intercept, slope = _fit_logistic(cues, outcomes, np.append(np.ones(rows), stranger_weights))
    slope = max(slope, 0) / unit
    weakest = np.quantile(scores[right | ~right.any(), 0], _WEAKEST)
    return np.array([intercept - slope * centre, slope, weakest, 1 / unit], np.float32)


def _minimum(loss: Callable[[Array], tuple[float, Array]], count: int) -> Array:
    """Find the `count` weights at which a loss, given with its gradient, and the prior are least."""
    from scipy.optimize import minimize  # not at the top: prediction starts half a second sooner

    def with_prior(values: Array) -> tuple[float, Array]:
        total, gradient = loss(values)
        return total + _PRIOR * float(values @ values) / 2, gradient + _PRIOR * values

    found = minimize(with_prior, np.zeros(count), jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
    return np.asarray(found.x, np.float32)


@kernel
def _calibrate(scores: Array, blank: Array, scale: float, weights: Array, complete: bool, probabilities: Array) -> None:
    """Apply what was fitted, with the cues of `_cues`. `weights` are the sharpness, presence and familiarity."""
    size = scores.shape[1]
    for row in range(len(scores)):
        own, shares = scores[row], probabilities[row]
        spread = 0.0
        for place in range(min(size, SHORTLIST)):
            spread += (own[0] - own[place]) * scale / min(size, SHORTLIST)
        best = own[0] * scale
        margin = np.log1p((own[0] - own[1]) * scale)
        cues = (1.0, np.arcsinh(best), margin, np.log1p(spread), min(max(best, 0.0), _SURE) / 2)
        sharpness = presence = 0.0
        for n in range(_CUES):
            sharpness += cues[n] * weights[0, n]
            presence += cues[n] * weights[1, n]
        steepness = np.float32(scale * np.exp(min(max(sharpness, -20), 20)))
        mass = 0.0
        for place in range(size):
            shares[place] = np.exp(max((own[place] - own[0]) * steepness, np.float32(_LEAST_EXPONENT)))
            mass += shares[place]
        intercept, slope, weakest, fall = weights[2, 0], weights[2, 1], weights[2, 2], weights[2, 3]
        familiarity = (0.5 + 0.5 * np.tanh((intercept + slope * best) / 2)) / (1 + (fall * max(weakest - best, 0)) ** 2)
        familiarity = _BLANK_FAMILIARITY if blank[row] else familiarity
        factor = familiarity / mass * (1.0 if complete else 0.5 + 0.5 * np.tanh(presence / 2))
        rest = (1 - familiarity) / size if complete else 0.0
        for place in range(size):
            shares[place] = shares[place] * factor + rest


@dataclass(eq=False)
class Calibrator(Part):
    kind = "calibrator"
    role = "calibrator"
    version = 3
    scale: float  # brings scores to about the size of logits
    sharpness: Array  # by cue: logarithm of the softmax's inverse temperature
    presence: Array  # by cue: log odds that the true class is listed
    complete: bool  # the shortlist holds every class, and the chance of no class is shared evenly among them
    familiarity: Array  # as `_fit_familiarity` gives it

    @classmethod
    def fit(cls, scores: Array, hits: Array, complete: bool, scale: float | None = None) -> Self:
        """Fit to validation rows' shortlists, best first; `hits` marks the true class where it is listed."""
        if scale is None:
            spread = float(np.mean(scores[:, 0] - scores[:, -1])) if len(scores) else 0.0
            scale = 6 / spread if spread > 0 else 1.0
        scores = scores.astype(np.float32)
        listed = np.asarray(hits.any(axis=1))
        gaps, cues = _cues(scores, scale)
        sharpness = _fit_sharpness(gaps[listed], cues[listed], hits[listed])
        familiarity = _fit_familiarity(scores * scale, hits, listed | (not complete))  # or else presence counts them
        presence = _fit_presence(cues, listed, _logistic(familiarity[0] + familiarity[1] * scale * scores[:, 0]))
        return cls(scale, sharpness, presence, complete, familiarity)

    @classmethod
    def assumed(cls, complete: bool) -> Self:
        """Make one for a model of descriptions alone, which has no rows to fit to but far more than chance to go by."""
        factor = _ASSUMED_MOST if complete else _ASSUMED_MOST**0.5  # familiarity alone, or with presence
        odds = np.array([np.log(factor / (1 - factor)), 0, 0, 0], np.float32)
        return cls(1.0, np.zeros(_CUES, np.float32), odds, complete, odds.copy())

    def apply(self, batch: Batch) -> None:
        scores = writable(batch.scores, np.float32)
        blank = np.zeros(len(scores), bool) if batch.blank is None else writable(batch.blank, np.bool_)
        batch.probabilities = np.empty(scores.shape, np.float32)
        _calibrate(scores, blank, float(self.scale), self._weights, self.complete, batch.probabilities)

    @cached_property
    def _weights(self) -> Array:
        return np.array([[*each, 0][:_CUES] for each in (self.sharpness, self.presence, self.familiarity)], float)


@dataclass(eq=False)
class LabelCalibrator(Part):
    """For several labels a row: each has its own probability, and they need not add up to 1.

    It is a logistic function of the ranker's score, which is nearly log odds already.
    """

    kind = "label-calibrator"
    role = "calibrator"
    version = 2
    slope: float
    intercept: float
    threshold: float  # the least probability of a label that is given, for the best micro F1 on validation rows
    skips_blanks: bool = False  # a row that has nothing to go by gets no label

    @classmethod
    def fit(cls, scores: Array, hits: Array, weights: Array, labels: Array) -> Self:
        """Fit to validation rows' shortlists. `labels` counts each row's true ones, listed or not."""
        flat = scores.ravel().astype(float)
        by_pair = np.repeat(weights / weights.mean(), hits.shape[1]) if len(hits) else flat
        change, intercept = _fit_logistic(np.stack([flat, np.ones_like(flat)], axis=1), hits.ravel(), by_pair, flat)
        slope = max(1 + float(change), 1e-3)
        probabilities = _logistic(slope * flat + intercept)
        threshold = _best_threshold(probabilities, hits.ravel(), int(labels.sum()))
        return cls(slope, float(intercept), threshold, skips_blanks=True)

    def apply(self, batch: Batch) -> None:
        batch.probabilities = _logistic(self.slope * batch.scores.astype(float) + self.intercept).astype(np.float32)
        if self.skips_blanks and batch.rows is not None:
            batch.probabilities[are_blank(batch.rows)] = 0


def _best_threshold(probabilities: Array, hits: Array, labels: int) -> float:
    """Take the middle of the thresholds whose F1 is near the best, since the peak itself is noise."""
    if np.count_nonzero(hits) < _LEAST_HITS:
        return _USUAL_THRESHOLD
    thresholds = np.arange(1, 100) / 100
    given, right = (
        len(each) - np.searchsorted(np.sort(each), thresholds) for each in (probabilities, probabilities[hits])
    )
    f1 = 2 * right / (given + labels)
    return float(np.quantile(thresholds[f1 >= _NEAR_BEST * f1.max()], 0.5, method="lower"))

"""The error of the compressive Fisher discriminant on two Gaussian classes (Kaban 2018).

`means` is 2 by features, `covariances` is 2 by features by features, and `priors` are the classes' probabilities.
"""

from math import exp, inf, isclose, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from dask_ecoc.bounds.domains import Floats, finite, positive, probability, require, whole
from dask_ecoc.bounds.result import Bound, Kind, upper_bound
from dask_ecoc.bounds.wishart import NEGLIGIBLE, checked_spectrum, spectrum_limits

COIN_TOSS = 0.5  # these bounds never reach 1, but one that a coin would meet says nothing
_GAUSSIAN_CLASSES = "Gaussian classes with exactly these means and covariances"


def gaussian_error(
    weights: ArrayLike, bias: float, *, means: ArrayLike, covariances: ArrayLike, priors: ArrayLike = (0.5, 0.5)
) -> Bound:
    """The exact error of the rule that says class 1 when weights.x + bias > 0."""
    centres, spreads, shares = _checked_classes(means, covariances, priors)
    direction = finite("weights", weights, axes=1)
    require(direction.shape == centres[0].shape, f"{centres.shape[1]} weights", shape=direction.shape)
    outputs = centres @ direction + finite("bias", bias)
    deviations = np.sqrt(np.maximum(0, spreads @ direction @ direction))
    says_one = [ndtr(mean / spread) if spread else float(mean > 0) for mean, spread in zip(outputs, deviations)]
    error = shares[0] * says_one[0] + shares[1] * (1 - says_one[1])
    return upper_bound("exact error", error, Kind.ORACLE, 1, _GAUSSIAN_CLASSES, trivial=inf)


def fisher_error(
    *,
    means: ArrayLike,
    covariances: ArrayLike,
    counts: tuple[int, int] | None,
    dimension: int,
    deviation: float = 3.26,
    priors: ArrayLike = (0.5, 0.5),
) -> Bound:
    """The error of the discriminant that is fitted to `counts` rows of each class, projected to `dimension`.

    `counts=None` gives the limit of infinitely many rows. The default `deviation` gives a confidence of 0.95.
    """
    centres, spreads, shares = _checked_classes(means, covariances, priors)
    whole(1, dimension=dimension)
    positive(deviation=deviation)
    spectra = [checked_spectrum(np.linalg.eigvalsh(spread)) for spread in spreads]
    lows, highs = zip(*(spectrum_limits(each.sum(), each.max(), dimension, deviation) for each in spectra))
    equal = np.array_equal(spreads[0], spreads[1])
    # After projection, the other class's variance is at most excess[own] times this one's in every direction.
    excess = [
        1.0 if equal else min(_ratio(highs[1 - own], lows[own]), _largest_ratio(spreads[1 - own], spreads[own]))
        for own in (0, 1)
    ]
    separation = float(np.linalg.norm(centres[1] - centres[0]))
    if counts is None:
        conditions = [excess[0] * excess[1]] * 2
        mean_errors = [0.0, 0.0]
        events = 4
    else:
        require(len(counts) == 2, "two counts", counts=counts)
        whole(2, smaller_count=min(counts), larger_count=max(counts))
        noise = np.linalg.eigvalsh(spreads[0] / counts[0] + spreads[1] / counts[1])
        separation = max(0.0, sqrt(separation**2 + noise.sum()) - deviation * sqrt(noise.max()))
        conditions = _conditions(counts, None if equal else excess, dimension, deviation)
        mean_errors = [(sqrt(dimension) + deviation) / sqrt(count) for count in counts]
        events = 10
    reach = max(0.0, sqrt(dimension) - deviation) * separation
    error = sum(
        shares[own] * ndtr(mean_errors[own] - reach * kantorovich(conditions[own]) / sqrt(highs[own])) for own in (0, 1)
    )
    assumes = f"{_GAUSSIAN_CLASSES}; the formula is reconstructed from slides, and its confidence is theirs"
    confidence = 1 - events * exp(-(deviation**2) / 2)
    return upper_bound("compressive Fisher error", error, Kind.ORACLE, confidence, assumes, trivial=COIN_TOSS)


def kantorovich(condition: float) -> float:
    """The share of the Mahalanobis distance that survives a covariance which is wrong by this condition number."""
    return sqrt(condition) / (1 + condition) if condition < inf else 0.0


def checked_priors(priors: ArrayLike) -> Floats:
    shares = finite("priors", priors, axes=1)
    require(len(shares) == 2 and isclose(shares.sum(), 1), "two priors that add up to 1", priors=shares)
    probability(prior=shares[0])
    return shares


def _conditions(counts: tuple[int, int], excess: list[float] | None, dimension: int, deviation: float) -> list[float]:
    """For each class, how ill-conditioned the pooled sample covariance can be relative to its true one."""
    if excess is None:
        low, high = spectrum_limits(sum(counts) - 2, 1, dimension, deviation)
        return [_ratio(high, low)] * 2
    lows, highs = zip(*(spectrum_limits(count - 1, 1, dimension, deviation) for count in counts))
    return [
        _ratio(highs[own] + excess[own] * highs[other], lows[own] + lows[other] / excess[other])
        for own, other in ((0, 1), (1, 0))
    ]


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else inf


def _largest_ratio(above: Floats, below: Floats) -> float:
    """The largest ratio of two variances along one direction: infinite if `above` varies where `below` does not."""
    values, vectors = np.linalg.eigh(below)
    varies = values > NEGLIGIBLE * values.max()
    rotated = vectors.T @ above @ vectors
    if rotated.diagonal()[~varies].sum() > NEGLIGIBLE * rotated.trace():
        return inf
    scales = np.sqrt(values[varies])
    return float(np.linalg.eigvalsh(rotated[np.ix_(varies, varies)] / np.outer(scales, scales)).max())


def _checked_classes(means: ArrayLike, covariances: ArrayLike, priors: ArrayLike) -> tuple[Floats, Floats, Floats]:
    centres, spreads = finite("means", means, axes=2), finite("covariances", covariances, axes=3)
    features = centres.shape[1]
    holds = len(centres) == 2 and spreads.shape == (2, features, features)
    require(holds, "two means and two covariances of one width", means=centres.shape, covariances=spreads.shape)
    return centres, spreads, checked_priors(priors)

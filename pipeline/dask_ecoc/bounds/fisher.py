"""The compressive Fisher discriminant on two Gaussian classes, and the averaged ensemble of them (Kaban 2018).

`means` is 2 by features, `covariances` is 2 by features by features, and `priors` are the classes' probabilities.
`rank` is that of the pooled sample covariance, which is at most the number of rows less two.
"""

from math import ceil, exp, inf, isclose, log, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from dask_ecoc.bounds.checks import Floats, at_least, finite, positive, probability, require, whole
from dask_ecoc.bounds.result import Bound, Kind, lower_bound, upper_bound

_NEGLIGIBLE = 1e-10  # an eigenvalue below this share of the largest is rounding error

_COIN_TOSS = 0.5  # these bounds never reach 1, but one that a coin would meet says nothing
_GAUSSIAN_CLASSES = "Gaussian classes with exactly these means and covariances"


def effective_dimension(eigenvalues: ArrayLike) -> float:
    """A covariance's trace over its largest eigenvalue. Projections to well below this are well conditioned."""
    spectrum = _checked_spectrum(eigenvalues)
    return float(spectrum.sum() / spectrum.max())


def wishart_eigenvalues(eigenvalues: ArrayLike, *, dimension: int, deviation: float) -> tuple[Bound, Bound]:
    """Limits below and above the spectrum of R S R', for a standard normal R of `dimension` rows.

    `eigenvalues` are those of S. Each limit fails with probability exp(-deviation^2 / 2).
    """
    spectrum = _checked_spectrum(eigenvalues)
    whole(1, dimension=dimension)
    positive(deviation=deviation)
    low, high = _spectrum_limits(spectrum.sum(), spectrum.max(), dimension, deviation)
    confidence = 1 - exp(-(deviation**2) / 2)
    assumes = "the true covariance, and a projection drawn independently of it"
    return (
        lower_bound("smallest eigenvalue, at least", low, Kind.ORACLE, confidence, assumes),
        upper_bound("largest eigenvalue, at most", high, Kind.ORACLE, confidence, assumes, trivial=inf),
    )


def _spectrum_limits(trace: float, largest: float, dimension: int, deviation: float) -> tuple[float, float]:
    reach = sqrt(largest) * (sqrt(dimension) + deviation)
    return max(0.0, sqrt(trace) - reach) ** 2, (sqrt(trace) + reach) ** 2


def _checked_spectrum(eigenvalues: ArrayLike) -> Floats:
    spectrum = finite("eigenvalues", eigenvalues, axes=1)
    smallest, largest = spectrum.min(), spectrum.max()
    holds = largest > 0 and smallest >= -_NEGLIGIBLE * largest
    require(holds, "a covariance's eigenvalues: none negative, not all zero", smallest=smallest, largest=largest)
    return spectrum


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
    spectra = [_checked_spectrum(np.linalg.eigvalsh(spread)) for spread in spreads]
    lows, highs = zip(*(_spectrum_limits(each.sum(), each.max(), dimension, deviation) for each in spectra))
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
    margins = [reach * _kantorovich(conditions[own]) / sqrt(highs[own]) for own in (0, 1)]
    error = sum(shares[own] * ndtr(mean_errors[own] - margins[own]) for own in (0, 1))
    assumes = f"{_GAUSSIAN_CLASSES}; the formula is reconstructed from slides, and its confidence is theirs"
    confidence = 1 - events * exp(-(deviation**2) / 2)
    return upper_bound("compressive Fisher error", error, Kind.ORACLE, confidence, assumes, trivial=_COIN_TOSS)


def _kantorovich(condition: float) -> float:
    """The share of the Mahalanobis distance that survives a covariance which is wrong by this condition number."""
    return sqrt(condition) / (1 + condition) if condition < inf else 0.0


def _checked_priors(priors: ArrayLike) -> Floats:
    shares = finite("priors", priors, axes=1)
    require(len(shares) == 2 and isclose(shares.sum(), 1), "two priors that add up to 1", priors=shares)
    probability(prior=shares[0])
    return shares


def _conditions(counts: tuple[int, int], excess: list[float] | None, dimension: int, deviation: float) -> list[float]:
    """For each class, how ill-conditioned the pooled sample covariance can be relative to its true one."""
    if excess is None:
        low, high = _spectrum_limits(sum(counts) - 2, 1, dimension, deviation)
        return [_ratio(high, low)] * 2
    lows, highs = zip(*(_spectrum_limits(count - 1, 1, dimension, deviation) for count in counts))
    return [
        _ratio(highs[own] + excess[own] * highs[other], lows[own] + lows[other] / excess[other])
        for own, other in ((0, 1), (1, 0))
    ]


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else inf


def _largest_ratio(above: Floats, below: Floats) -> float:
    """The largest ratio of two variances along one direction: infinite if `above` varies where `below` does not."""
    values, vectors = np.linalg.eigh(below)
    varies = values > _NEGLIGIBLE * values.max()
    rotated = vectors.T @ above @ vectors
    if rotated.diagonal()[~varies].sum() > _NEGLIGIBLE * rotated.trace():
        return inf
    scales = np.sqrt(values[varies])
    return float(np.linalg.eigvalsh(rotated[np.ix_(varies, varies)] / np.outer(scales, scales)).max())


def _checked_classes(means: ArrayLike, covariances: ArrayLike, priors: ArrayLike) -> tuple[Floats, Floats, Floats]:
    centres, spreads = finite("means", means, axes=2), finite("covariances", covariances, axes=3)
    features = centres.shape[1]
    holds = len(centres) == 2 and spreads.shape == (2, features, features)
    require(holds, "two means and two covariances of one width", means=centres.shape, covariances=spreads.shape)
    return centres, spreads, _checked_priors(priors)


def ensemble_condition(eigenvalues: ArrayLike, *, dimension: int) -> Bound:
    """The condition number of the precision matrix that infinitely many members imply.

    `eigenvalues` are all those of the singular sample covariance, zeros included.
    """
    spectrum = _checked_spectrum(eigenvalues)
    whole(1, dimension=dimension)
    varying = spectrum[spectrum > _NEGLIGIBLE * spectrum.max()]
    rank = len(varying)
    require(3 <= rank < len(spectrum), "a singular covariance of rank 3 or more", rank=rank, features=len(spectrum))
    value = rank / (rank - dimension - 1) * varying.max() / varying.min() if dimension < rank - 1 else inf
    assumes = "Gaussian projections, and infinitely many members"
    return upper_bound("condition of the implied precision", value, Kind.GUARANTEE, 1, assumes, trivial=inf)


def ensemble_error(
    *,
    distance: float,
    features: int,
    counts: tuple[int, int],
    condition: float,
    priors: ArrayLike = (0.5, 0.5),
    delta: float = 0.05,
) -> Bound:
    """The infinite ensemble's error on Gaussian classes of one covariance, a Mahalanobis `distance` apart.

    `condition` stands for a bound on the condition number of that covariance times the implied precision matrix.
    None has been published, so the result shows a trend only.
    """
    at_least(0, distance=distance)
    at_least(1, condition=condition)
    require(len(counts) == 2, "two counts", counts=counts)
    whole(1, smaller_count=min(counts), larger_count=max(counts))
    whole(sum(counts) + 1, features=features)
    probability(delta=delta)
    surprise = log(5 / delta)
    imbalance = 1 / counts[0] + 1 / counts[1]
    separation = max(0.0, sqrt(distance**2 + features * imbalance) - sqrt(2 * surprise * imbalance))
    mean_errors = np.sqrt(features / np.array(counts)) * (1 + sqrt(2 * surprise / features))
    error = _checked_priors(priors) @ ndtr(mean_errors - _kantorovich(condition) * separation)
    assumes = f"that the unknown condition number is {condition:g}, and the classes' true distance"
    return upper_bound("Fisher ensemble error", error, Kind.SHAPE, None, assumes, trivial=_COIN_TOSS)


def ensemble_size(*, features: int, tolerance: float, constant: float = 1.0, tail_exponent: float = 1.0) -> Bound:
    """How many members bring the precision matrix within a relative `tolerance` of the infinite ensemble's."""
    whole(1, features=features)
    probability(tolerance=tolerance)
    positive(constant=constant, tail_exponent=tail_exponent)
    members = ceil(constant * features / tolerance ** (2 + 2 / tail_exponent))
    assumes = (
        f"that the unknown constants are {constant:g} and {tail_exponent:g}, and that rank - dimension grows "
        "at least like log(features - rank)"
    )
    return upper_bound("ensemble size", members, Kind.SHAPE, None, assumes, trivial=inf)


def student_tail(threshold: float, *, dimension: int, freedom: int) -> Bound:
    """The chance that a multivariate t vector's squared length exceeds `threshold`."""
    positive(threshold=threshold)
    whole(1, dimension=dimension, freedom=freedom)
    chance = 1.0
    if threshold > dimension:
        total = dimension + freedom
        chance = exp((dimension * log(threshold / dimension) + total * log(total / (threshold + freedom))) / 2)
    return upper_bound("tail of a t vector", chance, Kind.GUARANTEE, 1, "a standard multivariate t distribution")


def member_tail(threshold: float, *, dimension: int, rank: int, directions: int) -> Bound:
    """The chance that one member's precision, on `directions` null directions, passes `threshold` times its mean."""
    whole(1, dimension=dimension)
    whole(dimension + 2, rank=rank)
    tail = student_tail(threshold, dimension=directions, freedom=rank - dimension + 1)
    assumes = "a Gaussian projection, and a sample covariance whose non-zero eigenvalues are equal"
    return upper_bound("tail of a member's precision", dimension * tail.value, Kind.GUARANTEE, 1, assumes)

"""The chance that a random projection changes a linear classifier's decision, and the error that follows (Kaban 2018).

A cosine is that of the angle between the classifier and a row, times the row's label, so that it is positive when the
row is classified correctly. Classifiers pass through the origin: append a constant feature for a bias.

The compressive errors are those of the classifier with the fewest training errors in a projection. Their `cosines` are
those of the best uncompressed classifier of the whole distribution.

The data-space bounds use the flip probability as a loss, with nothing projected. They hold for all classifiers at once,
so the `cosines` may be those of a classifier on its own training rows. The `dimension` is only the loss's sharpness: a
higher one forgives small margins and pays more for complexity.
"""

from collections.abc import Sequence
from math import ceil, exp, inf, lgamma, log, pi, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from dask_ecoc.bounds.checks import Floats, cosine_array, finite, positive, probability, require, whole
from dask_ecoc.bounds.result import Bound, Kind, upper_bound
from dask_ecoc.bounds.svm import GAUSSIAN_NORM

# Very sparse matrices are missing on purpose: they flip a row with few non-zeros far more often than either rate says.
_TAIL_RATES = {"gaussian": 1 / 2, "sign": 1 / 8, "achlioptas": 1 / 8}

_FIXED_FEATURES = "independent rows from one distribution, whose features were scaled without looking at them"


def margin_cosines(rows: ArrayLike, labels: ArrayLike, weights: ArrayLike) -> Floats:
    """The cosine between `weights` and each of `rows` times its label, which is -1 or +1."""
    points = finite("rows", rows, axes=2)
    signs, direction = finite("labels", labels, axes=1), finite("weights", weights, axes=1)
    matching = points.shape == (len(signs), len(direction))
    require(matching, f"rows of shape {len(signs), len(direction)}, to match labels and weights", shape=points.shape)
    require(bool((np.abs(signs) == 1).all()), "labels of -1 and +1", labels=np.unique(signs)[:5])
    lengths = np.linalg.norm(points, axis=1) * np.linalg.norm(direction)
    require(bool(lengths.all()), "no zero vector, since it has no angle", row=int(lengths.argmin()))
    return np.clip(signs * (points @ direction) / lengths, -1.0, 1.0)


def flip_probability(cosines: ArrayLike, dimension: ArrayLike) -> Floats:
    """The exact chance that two vectors at this cosine have no positive product after a Gaussian projection.

    It does not depend on their own dimension. For the chance that a decision changes, pass absolute cosines.
    """
    half = finite("dimension", dimension) / 2
    require(bool((half >= 0.5).all()), "a dimension of at least 1", dimension=2 * half.min())
    return betainc(half, half, (1 - cosine_array(cosines)) / 2)


def flip_slope(cosines: ArrayLike, dimension: int) -> Floats:
    """The derivative of `flip_probability` in the cosine. Below two dimensions it is unbounded."""
    whole(2, dimension=dimension)
    steepest = exp(lgamma((dimension + 1) / 2) - lgamma(dimension / 2)) / sqrt(pi)
    return -steepest * (1 - cosine_array(cosines) ** 2) ** (dimension / 2 - 1)


def flip_share(cosines: ArrayLike, *, dimension: int, projection: str = "gaussian", exact: bool = True) -> Bound:
    """The expected share of these decisions that change when both the classifier and the rows are projected.

    For a Gaussian `projection` this is exact, or with `exact=False` an exponential bound. For "sign" and
    "achlioptas" there is only the bound.
    """
    magnitudes = np.abs(cosine_array(cosines))
    whole(1, dimension=dimension)
    require(projection in _TAIL_RATES, f"a projection among {', '.join(_TAIL_RATES)}", projection=projection)
    assumes = f"a {projection} projection drawn independently; it is a mean over draws, for these rows alone"
    if exact and projection == "gaussian":
        share = flip_probability(magnitudes, dimension).mean()
        return upper_bound("expected share of flips", share, Kind.GUARANTEE, 1, assumes)
    share = np.exp(-_TAIL_RATES[projection] * dimension * magnitudes**2).mean()
    return upper_bound("expected share of flips, at most", share, Kind.GUARANTEE, 1, assumes)


def compressive_error(
    cosines: ArrayLike,
    *,
    dimension: int,
    rows: int,
    level: float | None = None,
    projection: str = "gaussian",
    constant: float = 1.0,
    delta: float = 0.05,
) -> Bound:
    """The error of the classifier that is trained on `rows` rows, projected to `dimension`.

    Points whose cosine is at most `level` count as errors, and the others by their chance of flipping. A Gaussian
    projection needs no level; the others take 0 unless told.
    """
    values = cosine_array(cosines, axes=1)
    whole(1, dimension=dimension, rows=rows)
    positive(constant=constant)
    probability(delta=delta)
    if level is None and projection == "gaussian":
        conceded = 0.0
        flips = float(flip_probability(values, dimension).mean())
    else:
        level = level or 0.0
        require(0 <= level < 1, "a level from 0 up to 1", level=level)
        above = values[values > level]
        conceded = 1 - len(above) / len(values)
        flips = (1 - conceded) * flip_share(
            above if len(above) else 1, dimension=dimension, projection=projection
        ).value
    estimation = 2 * constant * sqrt((dimension + log(1 / delta)) / rows)
    unlucky_draw = min(flips * (1 - delta) / delta, sqrt(log(1 / delta) / 2))
    error = conceded + estimation + flips + unlucky_draw
    return upper_bound("compressive error", error, Kind.SHAPE, None, _assumes(constant))


def margin_dimension(*, level: float, loss: float, delta: float = 0.05) -> Bound:
    """The dimension at which flips add at most `loss` to the error, if no point's cosine is below `level`."""
    require(0 < level <= 1, "a level above 0 and at most 1", level=level)
    probability(loss=loss, delta=delta)
    dimension = ceil(8 * log(1 / (loss * delta)) / level**2)
    assumes = "that every point of the distribution has this margin, and a projection that is not very sparse"
    return upper_bound("dimension that keeps a margin", dimension, Kind.ORACLE, 1 - delta, assumes, trivial=inf)


def width_dimension(
    *, level: float, width: float, subgaussian_norm: float = GAUSSIAN_NORM, constant: float = 1.0, delta: float = 0.05
) -> Bound:
    """The dimension at which no point with a cosine of `level` or more flips.

    `width` is the Gaussian width of those points, each scaled to unit length and multiplied by its label.
    """
    require(0 < level <= 1, "a level above 0 and at most 1", level=level)
    positive(width=width, subgaussian_norm=subgaussian_norm, constant=constant)
    probability(delta=delta)
    dimension = ceil(constant * subgaussian_norm**4 * (width + sqrt(log(1 / delta))) ** 2 / level**2)
    return upper_bound("dimension at which none flips", dimension, Kind.SHAPE, None, _assumes(constant), trivial=inf)


def width_error(
    cosines: ArrayLike, *, level: float, dimension: int, rows: int, constant: float = 1.0, delta: float = 0.05
) -> Bound:
    """The compressive classifier's error at a `dimension` that is at least `width_dimension` for this `level`."""
    positive(level=level, constant=constant)
    whole(1, dimension=dimension, rows=rows)
    probability(delta=delta)
    error = (cosine_array(cosines, axes=1) < level).mean() + constant * sqrt((dimension + log(1 / delta)) / rows)
    return upper_bound("compressive error (width form)", error, Kind.SHAPE, None, _assumes(constant))


def _assumes(constant: float) -> str:
    return f"that the unknown constant is {constant:g}, the distribution's best classifier, and exact minimisation"


def data_space_error(cosines: ArrayLike, *, dimension: int | Sequence[int], delta: float = 0.05) -> Bound:
    """The error of a linear classifier. Given several dimensions it takes the best, and pays for the choice."""
    values = cosine_array(cosines, axes=1)
    choices = np.unique(dimension).tolist()
    require(len(choices) > 0, "at least one dimension", dimension=dimension)
    for choice in choices:
        whole(2, dimension=choice)
    probability(delta=delta)
    error = min(_flip_loss(values, choice) + _capacity(choice, len(values)) for choice in choices)
    error += _deviation(len(values), delta / len(choices))
    assumes = f"{_FIXED_FEATURES}, and dimensions listed in advance"
    return upper_bound("data-space error", error, Kind.GUARANTEE, 1 - delta, assumes)


def adaptive_error(cosines: ArrayLike, *, dimensions: ArrayLike, delta: float = 0.05) -> Bound:
    """The same with a dimension for each row, from a rule that may look at the row and the classifier."""
    values = cosine_array(cosines, axes=1)
    each = finite("dimensions", dimensions, axes=1)
    require(len(each) == len(values), f"{len(values)} dimensions, one for each cosine", dimensions=len(each))
    for dimension in np.unique(each):
        whole(2, dimension=dimension)
    error = _flip_loss(values, each) + _adaptive_terms(each.max(), len(values), delta)
    assumes = f"{_FIXED_FEATURES}, and a rule for the dimensions that was fixed in advance"
    return upper_bound("data-space error (adaptive)", error, Kind.GUARANTEE, 1 - delta, assumes)


def margin_distribution_error(cosines: ArrayLike, *, delta: float = 0.05) -> Bound:
    """The exponential loss of the cosines, at a price that the row nearest to the boundary sets."""
    values = cosine_array(cosines, axes=1)
    nearest = float(np.abs(values).min())
    sharpest = np.ceil(2 / nearest) if nearest else inf
    error = 2 * np.exp(-values).mean() + _adaptive_terms(sharpest, len(values), delta)
    return upper_bound("margin-distribution error", error, Kind.GUARANTEE, 1 - delta, _FIXED_FEATURES)


def weighted_vote_error(
    votes: ArrayLike,
    weights: ArrayLike,
    *,
    vc_dimension: int,
    dimension: int | None = None,
    constant: float = 1.0,
    delta: float = 0.05,
) -> Bound:
    """The error of a weighted vote among classifiers from a class of this VC dimension.

    `votes` is rows by members: +1 where the member is right and -1 where it is wrong. With a `dimension` the loss is
    the flip probability, and without one it is the exponential loss of the vote's margins.
    """
    right, shares = finite("votes", votes, axes=2), finite("weights", weights, axes=1)
    rows, members = right.shape
    require(bool((np.abs(right) == 1).all()), "votes of -1 and +1", votes=np.unique(right)[:5])
    require(len(shares) == members and bool(shares.any()), f"{members} weights, not all zero", weights=shares)
    whole(1, vc_dimension=vc_dimension)
    positive(constant=constant)
    capacity = constant * sqrt(vc_dimension / rows)
    if dimension is None:
        margins = right @ shares / np.abs(shares).sum()
        nearest = np.abs(margins).min()
        sharpness = sqrt(2 * members / nearest) if nearest else inf
        error = 2 * np.exp(-margins).mean() + (capacity + 3 * sqrt(log(2) / (2 * rows))) * sharpness
    else:
        whole(2, dimension=dimension)
        cosines = right @ shares / (np.linalg.norm(shares) * sqrt(members))
        error = _flip_loss(cosines, dimension) + capacity * sqrt(dimension)
    assumes = f"that the unknown constant is {constant:g}"
    return upper_bound("weighted-vote error", error + _deviation(rows, delta), Kind.SHAPE, None, assumes)


def _flip_loss(cosines: Floats, dimension: ArrayLike) -> float:
    return float(np.minimum(1, 2 * flip_probability(cosines, dimension)).mean())


def _capacity(dimension: float, rows: int) -> float:
    return sqrt(8 * dimension / (pi * rows))


def _deviation(rows: int, delta: float) -> float:
    probability(delta=delta)
    return 3 * sqrt(log(2 / delta) / (2 * rows))


def _adaptive_terms(sharpest: float, rows: int, delta: float) -> float:
    return _capacity(sharpest, rows) + _deviation(rows, delta) + 3 * sqrt(sharpest * log(2) / (2 * rows))

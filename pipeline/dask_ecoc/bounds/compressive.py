"""Bounds for the classifier with the fewest training errors in a random projection (Kaban 2018).

The `cosines` are those of the best uncompressed classifier of the whole distribution, as in `flips`.
"""

from math import ceil, inf, log, sqrt

from numpy.typing import ArrayLike

from dask_ecoc.bounds.compressed_svm import GAUSSIAN_NORM
from dask_ecoc.bounds.domains import cosine_array, positive, probability, require, whole
from dask_ecoc.bounds.flips import flip_probability, flip_share
from dask_ecoc.bounds.result import Bound, Kind, upper_bound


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

"""The chance that a random projection changes a linear classifier's decision (Kaban 2018).

A cosine is that of the angle between the classifier and a row, times the row's label, so that it is positive when the
row is classified correctly. Classifiers pass through the origin: append a constant feature for a bias.
"""

from math import exp, lgamma, pi, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from dask_ecoc.bounds.domains import Floats, cosine_array, finite, require, whole
from dask_ecoc.bounds.result import Bound, Kind, upper_bound

# Very sparse matrices are missing on purpose: they flip a row with few non-zeros far more often than either rate says.
_TAIL_RATES = {"gaussian": 1 / 2, "sign": 1 / 8, "achlioptas": 1 / 8}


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

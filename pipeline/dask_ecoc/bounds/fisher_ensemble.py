"""The averaged ensemble of compressive Fisher discriminants: its regularisation, error and size (Kaban 2018).

`rank` is that of the pooled sample covariance, which is at most the number of rows less two.
"""

from math import ceil, exp, inf, log, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from dask_ecoc.bounds.domains import at_least, positive, probability, require, whole
from dask_ecoc.bounds.fisher import COIN_TOSS, checked_priors, kantorovich
from dask_ecoc.bounds.result import Bound, Kind, upper_bound
from dask_ecoc.bounds.wishart import NEGLIGIBLE, checked_spectrum


def ensemble_condition(eigenvalues: ArrayLike, *, dimension: int) -> Bound:
    """The condition number of the precision matrix that infinitely many members imply.

    `eigenvalues` are all those of the singular sample covariance, zeros included.
    """
    spectrum = checked_spectrum(eigenvalues)
    whole(1, dimension=dimension)
    varying = spectrum[spectrum > NEGLIGIBLE * spectrum.max()]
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
    error = checked_priors(priors) @ ndtr(mean_errors - kantorovich(condition) * separation)
    assumes = f"that the unknown condition number is {condition:g}, and the classes' true distance"
    return upper_bound("Fisher ensemble error", error, Kind.SHAPE, None, assumes, trivial=COIN_TOSS)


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

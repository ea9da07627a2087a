"""What compression costs the hard-margin SVM (McVay 2020, chapters 4 and 5).

`weight_norm` is the length of the uncompressed separator, scaled to a functional margin of 1. For rows with at most
s non-zeros, `isometry` is the restricted isometry constant of order 2s.
"""

from math import ceil, inf, log, sqrt

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from dask_ecoc.bounds.domains import at_least, finite, positive, probability, whole
from dask_ecoc.bounds.result import Bound, Kind, upper_bound
from dask_ecoc.bounds.svm import KNOWN_RADIUS, hard_svm_error

GAUSSIAN_NORM = sqrt(8 / 3)  # the sub-Gaussian norm of a standard normal variable


def separable_isometry(*, weight_norm: float, radius: float) -> Bound:
    """Sparse data stay separable under every matrix whose isometry constant is below this."""
    positive(weight_norm=weight_norm, radius=radius)
    assumes = "the whole distribution's separator; a sample's is shorter, and vouches for that sample alone"
    value = 1 / (radius * weight_norm) ** 2
    return upper_bound("isometry constant that keeps separability", value, Kind.ORACLE, 1, assumes, trivial=inf)


def compressed_weight_norm(*, weight_norm: float, radius: float, isometry: Bound | float) -> Bound:
    """How long the separator of a sparse sample can be after compression. Infinite if there may be none."""
    constant, kind, failure = _provenance(isometry)
    slack = _slack(weight_norm, radius, constant)
    value = weight_norm / sqrt(slack) if slack > 0 else inf
    assumes = "sparse rows within the radius, and an isometry constant for twice their sparsity"
    return upper_bound("compressed weight norm", value, kind, 1 - failure, assumes, trivial=inf)


def compressed_svm_error(
    *, weight_norm: float, radius: float, isometry: Bound | float, rows: int, delta: float = 0.05
) -> Bound:
    """The error of the hard-margin SVM that is trained on compressed sparse rows.

    It is a guarantee only if `isometry` is one, such as `isometry_gaussian` gives; the two chances of failure add up.
    """
    constant, kind, failure = _provenance(isometry)
    whole(1, rows=rows)
    probability(delta=delta)
    norm = compressed_weight_norm(weight_norm=weight_norm, radius=radius, isometry=isometry).value
    error = inf
    if norm < inf:
        error = hard_svm_error(weight_norm=norm, radius=radius * sqrt(1 + constant), rows=rows, delta=delta).value
    assumes = f"{KNOWN_RADIUS}, and an isometry constant for twice their sparsity"
    return upper_bound("compressed hard-margin SVM error", error, kind, 1 - delta - failure, assumes)


def hard_svm_sensitivity(*, error: float, weight_norm: float, radius: float, isometry: float) -> Bound:
    """The slope, in the isometry constant, of McVay's form of the bound: error / sqrt(1 - isometry * (R |w|)^2)."""
    at_least(0, error=error, isometry=isometry)
    slack = _slack(weight_norm, radius, isometry)
    value = error * (radius * weight_norm) ** 2 / (2 * slack**1.5) if slack > 0 else inf
    assumes = "the true isometry constant, and an `error` that bounds the uncompressed SVM's"
    return upper_bound("sensitivity of the hard-margin bound", value, Kind.ORACLE, None, assumes, trivial=inf)


def soft_svm_sensitivity(
    *, weight_norm: float, radius: float, isometry: float, rows: int, delta: float = 0.05
) -> Bound:
    """The same slope for the soft-margin SVM, whose bound is known only up to a factor."""
    positive(weight_norm=weight_norm, radius=radius)
    at_least(0, isometry=isometry)
    whole(1, rows=rows)
    probability(delta=delta)
    value = weight_norm * radius**2 / (2 * sqrt(radius**2 * isometry + log(1 / delta) / rows))
    assumes = "that the unknown factor is 1"
    return upper_bound("sensitivity of the soft-margin bound", value, Kind.SHAPE, None, assumes, trivial=inf)


def separable_dimension(
    *, weight_norm: float, radius: float, width: float, subgaussian_norm: float = GAUSSIAN_NORM, constant: float = 1.0
) -> Bound:
    """The dimension from which data of this Gaussian `width` stay separable, whether sparse or not."""
    positive(weight_norm=weight_norm, radius=radius, width=width, subgaussian_norm=subgaussian_norm, constant=constant)
    allowance = 1 / (3 * weight_norm**2)
    # The positive root of x^2 + 4 R x = allowance, in the form that does not cancel when the margin is thin.
    distortion = allowance / (sqrt(4 * radius**2 + allowance) + 2 * radius)
    value = ceil((constant * subgaussian_norm**2 * width / distortion) ** 2)
    assumes = f"that the unknown constant is {constant:g}, and the distribution's own separator and width"
    return upper_bound("dimension that keeps separability", value, Kind.SHAPE, None, assumes, trivial=inf)


def gaussian_width(rows: ArrayLike, *, draws: int = 200, seed: int = 0) -> Bound:
    """The mean, over standard normal g, of the largest g.x among `rows`, which may be sparse."""
    points = sp.csr_array(rows) if sp.issparse(rows) else finite("rows", rows, axes=2)
    whole(1, draws=draws)
    random = np.random.default_rng(seed)
    value = np.mean([(points @ random.standard_normal(points.shape[1])).max() for _ in range(draws)])
    assumes = "that the sample fills the distribution's support, which is in truth wider"
    return upper_bound("Gaussian width", float(value), Kind.ESTIMATE, None, assumes, trivial=inf)


def _slack(weight_norm: float, radius: float, isometry: float) -> float:
    positive(weight_norm=weight_norm, radius=radius)
    return 1 - isometry * (radius * weight_norm) ** 2


def _provenance(isometry: Bound | float) -> tuple[float, Kind, float]:
    """An isometry constant's value, kind and chance of being wrong. Nothing vouches for a bare number."""
    if isinstance(isometry, Bound):
        return isometry.value, isometry.kind, 0 if isometry.confidence is None else 1 - isometry.confidence
    at_least(0, isometry=isometry)
    return isometry, Kind.ORACLE, 0

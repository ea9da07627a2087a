"""Bounds for linear classifiers with a bias, and what compression costs the hard-margin SVM (McVay 2020, ch. 2 to 5).

Throughout, `rows` is the size of the sample, `delta` the chance that the bound fails, and `radius` a bound on the
length of every row that the distribution can give. The longest row of a sample is only an estimate of that.

In the bounds on compression, `weight_norm` is the length of the uncompressed separator, scaled to a functional margin
of 1. For rows with at most s non-zeros, `isometry` is the restricted isometry constant of order 2s: how much a
matrix, of compressed dimensions by features, can distort the squared length of a sparse vector. A constant of 1 or more
allows a vector to vanish.
"""

from itertools import combinations
from math import ceil, comb, e, inf, lgamma, log, log2, sqrt

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from dask_ecoc.bounds.checks import Floats, at_least, finite, positive, probability, require, whole
from dask_ecoc.bounds.result import Bound, Kind, upper_bound

_FIXED_CLASS = "independent rows from one distribution, and a class of classifiers fixed without looking at them"
_KNOWN_RADIUS = "independent rows from one distribution, none of which can be longer than the radius"

GAUSSIAN_NORM = sqrt(8 / 3)  # the sub-Gaussian norm of a standard normal variable

_ISOMETRY = "restricted isometry constant"
_MOST_SUPPORTS = 1_000_000
_COHERENCE_BLOCK = 256  # features at a time, so that the whole Gram matrix is never held


def vc_gap(*, vc_dimension: int, rows: int, delta: float = 0.05) -> Bound:
    """How far the true error can exceed the training error in a class of this VC dimension."""
    whole(1, vc_dimension=vc_dimension, rows=rows)
    probability(delta=delta)
    # Sauer's lemma needs vc_dimension <= 2 * rows. At that limit the value is already above 1.
    dimension = min(vc_dimension, 2 * rows)
    gap = (4 + sqrt(dimension * log(2 * e * rows / dimension))) / (delta * sqrt(2 * rows))
    return upper_bound("generalisation gap (VC)", gap, Kind.GUARANTEE, 1 - delta, _FIXED_CLASS)


def rademacher_gap(*, complexity: float, rows: int, largest_loss: float = 1.0, delta: float = 0.05) -> Bound:
    """How far the true risk can exceed the training risk, given the Rademacher complexity of the losses."""
    at_least(0, complexity=complexity)
    positive(largest_loss=largest_loss)
    whole(1, rows=rows)
    probability(delta=delta)
    gap = 2 * complexity + 4 * largest_loss * sqrt(2 * log(4 / delta) / rows)
    name = "generalisation gap (Rademacher)"
    return upper_bound(name, gap, Kind.GUARANTEE, 1 - delta, _FIXED_CLASS, trivial=largest_loss)


def affine_complexity(*, weight_norm: float, bias: float, radius: float, rows: int) -> Bound:
    """The Rademacher complexity of w.x + b, where |w| and |b| are capped by `weight_norm` and `bias`."""
    at_least(0, weight_norm=weight_norm, bias=bias, radius=radius)
    whole(1, rows=rows)
    largest_output = weight_norm * radius + bias
    value = largest_output / sqrt(rows)
    assumes = "caps on the weights, the bias and the rows' length that were fixed in advance"
    return upper_bound("complexity of affine outputs", value, Kind.GUARANTEE, 1, assumes, trivial=largest_output or inf)


def affine_risk(
    *,
    training_risk: float,
    weight_norm: float,
    bias: float,
    radius: float,
    rows: int,
    lipschitz: float = 1.0,
    largest_loss: float = 1.0,
    delta: float = 0.05,
) -> Bound:
    """The true risk of any affine classifier within the caps, under a bounded Lipschitz loss."""
    at_least(0, training_risk=training_risk)
    positive(lipschitz=lipschitz, largest_loss=largest_loss)
    probability(delta=delta)
    complexity = affine_complexity(weight_norm=weight_norm, bias=bias, radius=radius, rows=rows)
    risk = training_risk + 2 * lipschitz * complexity.value + largest_loss * sqrt(2 * log(2 / delta) / rows)
    assumes = f"independent rows from one distribution, and {complexity.assumes}"
    return upper_bound("risk of an affine classifier", risk, Kind.GUARANTEE, 1 - delta, assumes, trivial=largest_loss)


def hard_svm_error(*, weight_norm: float, radius: float, rows: int, delta: float = 0.05, tight: bool = False) -> Bound:
    """The error of the hard-margin SVM with a free bias, from the length of the weights that it found.

    Only the product of `weight_norm` and `radius` matters, so the data's unit does not. `tight` gives a smaller
    value, which follows from the same proof without its last roundings up.
    """
    positive(weight_norm=weight_norm, radius=radius)
    whole(1, rows=rows)
    probability(delta=delta)
    hardness = weight_norm * radius
    # Two rows on opposite margins are 2 / |w| apart, and both lie within the radius.
    require(hardness >= 1 - 1e-6, "weight_norm * radius of at least 1", weight_norm=weight_norm, radius=radius)
    if tight:
        octave = max(1, ceil(log2(hardness)))
        error = (4 * 2**octave + 2) / sqrt(rows) + sqrt(log(2 * octave**2 / delta) / (2 * rows))
    else:
        error = (8 * hardness + 2) / sqrt(rows) + sqrt(log(4 * log2(max(hardness, 2)) / delta) / rows)
    return upper_bound("hard-margin SVM error", error, Kind.GUARANTEE, 1 - delta, _KNOWN_RADIUS)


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
    assumes = f"{_KNOWN_RADIUS}, and an isometry constant for twice their sparsity"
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


def isometry_exact(matrix: ArrayLike, *, sparsity: int) -> Bound:
    """The constant itself, from every set of `sparsity` features. Only small matrices allow that."""
    columns = _checked_matrix(matrix, sparsity)
    count = comb(columns.shape[1], sparsity)
    require(count <= _MOST_SUPPORTS, f"at most {_MOST_SUPPORTS:,} sets of features to try", sets=count)
    value = max(_distortion(columns[:, support]) for support in combinations(range(columns.shape[1]), sparsity))
    return upper_bound(_ISOMETRY, value, Kind.GUARANTEE, 1, "nothing")


def isometry_sampled(matrix: ArrayLike, *, sparsity: int, draws: int = 1000, seed: int = 0) -> Bound:
    """The worst distortion on random sets of features. The constant is at least this, so it certifies nothing."""
    columns = _checked_matrix(matrix, sparsity)
    whole(1, draws=draws)
    random = np.random.default_rng(seed)
    supports = (random.choice(columns.shape[1], sparsity, replace=False) for _ in range(draws))
    value = max(_distortion(columns[:, support]) for support in supports)
    return upper_bound(_ISOMETRY, value, Kind.ESTIMATE, None, "that no other set of features is worse than those drawn")


def isometry_from_coherence(matrix: ArrayLike, *, sparsity: int) -> Bound:
    """Gershgorin's bound: (sparsity - 1) times the coherence, plus whatever the columns lack of unit length."""
    columns = _checked_matrix(matrix, sparsity)
    coherence = 0.0
    for start in range(0, columns.shape[1], _COHERENCE_BLOCK):
        products = columns[:, start : start + _COHERENCE_BLOCK].T @ columns[:, start:]
        np.fill_diagonal(products, 0)
        coherence = max(coherence, np.abs(products).max())
    stretch = np.abs(np.square(columns).sum(axis=0) - 1).max()
    return upper_bound(_ISOMETRY, stretch + (sparsity - 1) * coherence, Kind.GUARANTEE, 1, "nothing")


def isometry_gaussian(*, dimension: int, features: int, sparsity: int, delta: float = 0.05) -> Bound:
    """The constant of a Gaussian projection to `dimension`, before it is drawn."""
    whole(1, dimension=dimension, sparsity=sparsity)
    whole(sparsity, features=features)
    probability(delta=delta)
    log_supports = lgamma(features + 1) - lgamma(sparsity + 1) - lgamma(features - sparsity + 1)
    spread = (sqrt(sparsity) + sqrt(2 * (log(2 / delta) + log_supports))) / sqrt(dimension)
    assumes = "independent normal entries of variance 1 / dimension"
    return upper_bound(_ISOMETRY, 2 * spread + spread**2, Kind.GUARANTEE, 1 - delta, assumes)


def _checked_matrix(matrix: ArrayLike, sparsity: int) -> Floats:
    columns = finite("matrix", matrix, axes=2)
    whole(1, sparsity=sparsity)
    require(sparsity <= columns.shape[1], f"a sparsity of at most {columns.shape[1]}", sparsity=sparsity)
    return columns


def _distortion(columns: Floats) -> float:
    return float(np.abs(np.linalg.eigvalsh(columns.T @ columns) - 1).max())

"""Generalisation bounds for linear classifiers with a bias (McVay 2020, chapters 2 and 3).

Throughout, `rows` is the size of the sample, `delta` the chance that the bound fails, and `radius` a bound on the
length of every row that the distribution can give. The longest row of a sample is only an estimate of that.
"""

from math import ceil, e, inf, log, log2, sqrt

from dask_ecoc.bounds.domains import at_least, positive, probability, require, whole
from dask_ecoc.bounds.result import Bound, Kind, upper_bound

FIXED_CLASS = "independent rows from one distribution, and a class of classifiers fixed without looking at them"
KNOWN_RADIUS = "independent rows from one distribution, none of which can be longer than the radius"


def vc_gap(*, vc_dimension: int, rows: int, delta: float = 0.05) -> Bound:
    """How far the true error can exceed the training error in a class of this VC dimension."""
    whole(1, vc_dimension=vc_dimension, rows=rows)
    probability(delta=delta)
    # Sauer's lemma needs vc_dimension <= 2 * rows. At that limit the value is already above 1.
    dimension = min(vc_dimension, 2 * rows)
    gap = (4 + sqrt(dimension * log(2 * e * rows / dimension))) / (delta * sqrt(2 * rows))
    return upper_bound("generalisation gap (VC)", gap, Kind.GUARANTEE, 1 - delta, FIXED_CLASS)


def rademacher_gap(*, complexity: float, rows: int, largest_loss: float = 1.0, delta: float = 0.05) -> Bound:
    """How far the true risk can exceed the training risk, given the Rademacher complexity of the losses."""
    at_least(0, complexity=complexity)
    positive(largest_loss=largest_loss)
    whole(1, rows=rows)
    probability(delta=delta)
    gap = 2 * complexity + 4 * largest_loss * sqrt(2 * log(4 / delta) / rows)
    name = "generalisation gap (Rademacher)"
    return upper_bound(name, gap, Kind.GUARANTEE, 1 - delta, FIXED_CLASS, trivial=largest_loss)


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
    return upper_bound("hard-margin SVM error", error, Kind.GUARANTEE, 1 - delta, KNOWN_RADIUS)

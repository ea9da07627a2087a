"""Error bounds for decoding a code without zeros (McVay 2020, chapter 6), and for any model on held-out rows."""

from math import e, log, sqrt

from numpy.typing import ArrayLike
from scipy.special import betaincinv

from dask_ecoc.bounds.checks import at_least, finite, positive, probability, require, whole
from dask_ecoc.bounds.result import Bound, Kind, lower_bound, upper_bound

_FIXED_CODE = (
    "independent rows from one distribution, and a code without zeros, features and a level that were all fixed "
    "without looking at those rows"
)


def held_out_error(*, errors: int, rows: int, delta: float = 0.05) -> tuple[Bound, Bound]:
    """The ends of the exact (Clopper-Pearson) interval for the error rate. Both hold together with 1 - `delta`."""
    whole(0, errors=errors)
    whole(max(1, errors), rows=rows)
    probability(delta=delta)
    low = float(betaincinv(errors, rows - errors + 1, delta / 2)) if errors else 0.0
    high = float(betaincinv(errors + 1, rows - errors, 1 - delta / 2)) if errors < rows else 1.0
    assumes = "independent rows from one distribution, which played no part in training or choosing the model"
    return (
        lower_bound("held-out error, at least", low, Kind.GUARANTEE, 1 - delta, assumes),
        upper_bound("held-out error, at most", high, Kind.GUARANTEE, 1 - delta, assumes),
    )


def sign_complexity(*, vc_dimension: int, rows: int) -> Bound:
    """The Rademacher complexity of a class's signs. Affine classifiers of d features have VC dimension d + 1."""
    whole(1, vc_dimension=vc_dimension, rows=rows)
    value = 1.0
    if vc_dimension <= rows:
        value = min(value, sqrt(2 * vc_dimension * log(e * rows / vc_dimension) / rows))
    return upper_bound("complexity of signs", value, Kind.GUARANTEE, 1, "a class that was fixed in advance")


def hard_decoding_error(
    agreements: ArrayLike, *, columns: int, min_distance: int, level: float, complexity: float, delta: float = 0.05
) -> Bound:
    """The error of decoding by signs.

    A row's agreement is the number of columns whose sign matches its codeword, less the number that do not. A row can
    be decoded wrongly only if that is at most `columns - min_distance`, so `level` must be higher. `complexity` is
    that of the columns' signs (`sign_complexity`), not of their outputs.
    """
    values = finite("agreements", agreements, axes=1)
    whole(1, min_distance=min_distance)
    whole(min_distance, columns=columns)
    at_least(0, complexity=complexity)
    unsafe = columns - min_distance
    require(unsafe < level <= columns, f"a level above {unsafe} and at most {columns}", level=level)
    error = (values < level).mean() + 2 * columns * complexity / (level - unsafe) + _deviation(len(values), delta)
    return upper_bound("hard-decoding error", error, Kind.GUARANTEE, 1 - delta, _FIXED_CODE)


def soft_decoding_error(
    margins: ArrayLike, *, columns: int, max_distance: int, level: float, complexity: float, delta: float = 0.05
) -> Bound:
    """The error of decoding by outputs.

    A row's margin is its own class's score less its best rival's. `max_distance` is the largest Hamming distance
    between two codewords, and `complexity` is that of the columns' outputs (`affine_complexity`).
    """
    values = finite("margins", margins, axes=1)
    whole(1, max_distance=max_distance)
    whole(max_distance, columns=columns)
    positive(level=level)
    at_least(0, complexity=complexity)
    capacity = 4 * sqrt(2 * max_distance) * columns * complexity / level
    error = (values <= level).mean() + capacity + _deviation(len(values), delta)
    return upper_bound("soft-decoding error", error, Kind.GUARANTEE, 1 - delta, _FIXED_CODE)


def _deviation(rows: int, delta: float) -> float:
    probability(delta=delta)
    return 4 * sqrt(2 * log(4 / delta) / rows)

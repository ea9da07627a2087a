"""Which dimensions to try, and which of them to advise."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import ndtri

from dask_ecoc.dataset.data import Data
from dask_ecoc.kernels.arrays import Array

CONFIDENCE = 0.95

_DIMENSIONS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
_CANDIDATES = 6
_SPARSE_CANDIDATES = 4

# Rough costs, in the time that learning from projected rows takes for one multiplication and addition.
_SPARSE_VALUE_COST = 2400  # of training on one value of a sparse row
_DENSE_VALUE_COST = 100  # of all that is done with one value of a projected row
_SOLVE_COST = 16  # times the cube of the dimension
_START_COST = 2e9  # of any command


@dataclass(frozen=True)
class Loss:
    """Top-1 that compression costs, as a fraction. `at_most` allows for the luck of the validation rows."""

    measured: float
    at_most: float

    def within(self, points: float) -> bool:
        return 100 * self.at_most <= points


def candidates(features: int) -> list[int]:
    """The largest round dimensions that save a quarter of the features or more."""
    return _saving(features)[-_CANDIDATES:]


def sparse_candidates(sample: Data) -> list[int]:
    """The largest round dimensions at which learning the sample costs no more than learning all rows uncompressed.

    Projected rows are dense, so beyond these, compressing sparse rows would only make training slower.
    """
    sample_values = sample.features.values * sample.rows / sample.classes.rows
    scores = sum(shard.rows for shard in sample.validation) * sample.classes.count
    cost_a_dimension = sample_values + scores + _DENSE_VALUE_COST * sample.rows
    budget = _START_COST + _SPARSE_VALUE_COST * sample.features.values
    widest = max(
        (each for each in _DIMENSIONS if each * cost_a_dimension + _SOLVE_COST * each**3 <= budget),
        default=_DIMENSIONS[0],
    )
    return [each for each in _saving(sample.features.width) if each <= widest][-_SPARSE_CANDIDATES:]


def search(dimensions: Sequence[int], is_within: Callable[[int], bool], *, widest_first: bool) -> None:
    """Try, by bisection, those of the ascending dimensions that show where the loss comes within the tolerance.

    `widest_first` is for rows that seldom survive compression, for which one trial is then enough.
    """
    if widest_first and dimensions:
        if not is_within(dimensions[-1]):
            return
        dimensions = dimensions[:-1]
    bisect_left(dimensions, True, key=is_within)


def paired_loss(before: Array, after: Array) -> Loss:
    """Compare two models by their hits on the same rows. Only rows on which they differ add to the uncertainty.

    The limit is Agresti and Min's: half a row is added to each of the four outcomes, so that it is never certain.
    """
    lost, gained = int(np.sum(before & ~after)), int(np.sum(after & ~before))
    rows = len(before) + 2
    deviation = sqrt(lost + gained + 1 - (lost - gained) ** 2 / rows) / rows
    return Loss((lost - gained) / len(before), (lost - gained) / rows + float(ndtri(CONFIDENCE)) * deviation)


def advised(dimensions: Sequence[int], losses: Sequence[Loss], tolerance: float) -> int | None:
    """The smallest dimension that is within `tolerance` points, as all the larger are; None for no compression."""
    choice = None
    for dimension, loss in sorted(zip(dimensions, losses), key=lambda pair: -pair[0]):
        if not loss.within(tolerance):
            break
        choice = dimension
    return choice


def _saving(features: int) -> list[int]:
    return [dimension for dimension in _DIMENSIONS if 4 * dimension <= 3 * features]

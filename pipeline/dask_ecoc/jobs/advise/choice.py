"""Which dimensions to try, and which of them to advise."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import ndtri

from dask_ecoc.kernels.arrays import Array

CONFIDENCE = 0.95

_DIMENSIONS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
_CANDIDATES = 6


@dataclass(frozen=True)
class Loss:
    """Top-1 that compression costs, as a fraction. `at_most` allows for the luck of the validation rows."""

    measured: float
    at_most: float

    def within(self, points: float) -> bool:
        return 100 * self.at_most <= points


def candidates(features: int) -> list[int]:
    """The largest round dimensions that save a quarter of the features or more."""
    return [dimension for dimension in _DIMENSIONS if 4 * dimension <= 3 * features][-_CANDIDATES:]


def paired_loss(before: Array, after: Array) -> Loss:
    """Compare two models by their hits on the same rows. Only rows on which they differ add to the uncertainty.

    The limit is Agresti and Min's: half a row is added to each of the four outcomes, so that it is never certain.
    """
    lost, gained = int(np.sum(before & ~after)), int(np.sum(after & ~before))
    rows = len(before) + 2
    deviation = sqrt(lost + gained + 1 - (lost - gained) ** 2 / rows) / rows
    return Loss((lost - gained) / len(before), (lost - gained) / rows + float(ndtri(CONFIDENCE)) * deviation)


def advised(dimensions: Sequence[int], losses: Sequence[Loss], tolerance: float) -> int | None:
    """The smallest dimension that is within `tolerance` points, as all larger ones are; None for no compression."""
    choice = None
    for dimension, loss in sorted(zip(dimensions, losses), key=lambda pair: -pair[0]):
        if not loss.within(tolerance):
            break
        choice = dimension
    return choice

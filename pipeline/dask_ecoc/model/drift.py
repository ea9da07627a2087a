"""Tell whether a model is less sure of some rows than of those in its track record.

Only a fall counts: rows that repeat the training rows get surer answers than the record's, and are no cause for alarm.
"""

from math import log, sqrt
from typing import NamedTuple, Self

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.track_record import STEPS, TrackRecord, probability_of, steps_of

_FALSE_ALARMS = 0.001
_MATTERS = 0.2  # of the rows; input that is sorted by class has runs that fall by nearly this
_MIDDLES = np.array([probability_of(step + 0.5) for step in range(STEPS)])


class Drift(NamedTuple):
    """How sure some first answers are. Without a record to compare them with, the last three are None."""

    confidence: float  # their mean probability
    usual_confidence: float | None = None
    drift: float | None = None  # the largest share of the rows that has fallen below any one probability
    drifted: bool | None = None

    @classmethod
    def of(cls, counts: Array, record: TrackRecord | None) -> Self:
        """Compare `counts` of rows by step with a record, by the one-sided test of Kolmogorov and Smirnov."""
        rows = int(counts.sum())
        confidence = round(float(counts @ _MIDDLES) / rows, 3)
        if record is None:
            return cls(confidence)
        usual = np.bincount(record.steps[:, 0], record.rows, STEPS)
        fall = float(np.max(counts.cumsum() / rows - usual.cumsum() / usual.sum()))
        chance = sqrt(-log(_FALSE_ALARMS) / 2 * (1 / rows + 1 / usual.sum()))
        return cls(
            confidence, round(float(usual @ _MIDDLES / usual.sum()), 3), round(fall, 3), fall > chance + _MATTERS
        )

    @property
    def alarm(self) -> str:
        return (
            f"the rows have drifted from those of training: the model's confidence is {self.confidence:.0%}, against "
            f"{self.usual_confidence:.0%} as a rule; check the input, or label some of it and train again"
        )


def counts_by_step(probabilities: Array) -> Array:
    """Count first answers by the step of their probability."""
    return np.bincount(steps_of(probabilities), minlength=STEPS)

"""How a model's answers have fared on rows that it did not learn. Thresholds for accepting answers follow from it.

A row has a claim at each depth. Depth 0 is its first answer. With a taxonomy, the next depths are that answer's
ancestors, upwards, each with the summed probability of the listed classes below it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.label_sets import LabelSets, Truth, hits_of
from dask_ecoc.parts import SHORTLIST, Batch, Part

STEPS = 256  # of probability, evenly spaced in log odds. No claim has step 0, which stands for none
_STEPS_A_LOGIT = 12
_TOLERANCE = 0.005
_MARGIN = 1.282  # luck alone exceeds it one time in ten
_FALSE_ALARMS = 0.001
_LEAST_DRIFT = 0.2  # of the rows, beyond chance; input that is sorted by class has runs that fall by nearly this


def probability_of(step: float) -> float:
    """The least probability that has a step."""
    return float(1 / (1 + np.exp((STEPS // 2 - step) / _STEPS_A_LOGIT)))


def claims(classes: Array, probabilities: Array, ancestors: Array | None) -> Array:
    """Give the steps of rows' claims, by depth. `ancestors` are classes by depths from 1, and negative for none."""
    stated = [probabilities[:, 0]]
    for nodes in () if ancestors is None else ancestors.T:
        own = nodes[classes[:, :1]]
        stated.append(np.sum(probabilities[:, :SHORTLIST] * ((nodes[classes[:, :SHORTLIST]] == own) & (own >= 0)), 1))
    return steps_of(np.stack(stated, axis=1))


def steps_of(probabilities: Array) -> Array:
    shares = np.clip(probabilities.astype(float), 1e-9, 1 - 1e-9)
    steps = np.floor(np.log(shares / (1 - shares)) * _STEPS_A_LOGIT) + STEPS // 2
    return np.asarray(np.clip(steps, 1, STEPS - 1) * (probabilities > 0), np.uint8)


@dataclass(eq=False)
class TrackRecord(Part):
    """Rows that fared alike share an entry."""

    kind = "track-record"
    role = "record"
    version = 2
    steps: Array  # entries by depths
    right: Array  # likewise
    rows: Array  # by entry
    tolerance: float = 0  # a threshold must meet its target on these rows, and beyond chance come this near to it
    margin: float = 1.645  # the standard errors that are put down to chance

    @classmethod
    def of(cls, truth: Truth, classes: Array, probabilities: Array, ancestors: Array | None) -> Self:
        """Record answers. A row whose label the model lacks is wrong at every depth."""
        true = LabelSets.of(truth)
        true = true.only(true.classes >= 0)
        right = [hits_of(true, classes[:, :1])[:, 0]]
        for nodes in () if ancestors is None else ancestors.T:
            right.append(true.any(nodes[true.classes] == nodes[classes[true.rows, 0]]))
        steps = claims(classes, probabilities, ancestors)
        return cls.merge([cls(steps, np.stack(right, axis=1), np.ones(len(steps), np.uint32))])

    @classmethod
    def merge(cls, records: Sequence["TrackRecord"]) -> Self:
        entries = np.vstack([np.hstack([each.steps, each.right]) for each in records])
        distinct, which = np.unique(entries, axis=0, return_inverse=True)
        rows = np.bincount(which.ravel(), np.concatenate([each.rows for each in records]), len(distinct))
        steps, right = np.hsplit(distinct, 2)
        return cls(steps.copy(), right.astype(bool), rows.astype(np.uint32), _TOLERANCE, _MARGIN)

    def within(self, most_bytes: int) -> "TrackRecord":
        """Keep a random sample of the rows, if all of them take too much room."""
        most = most_bytes // (2 * self.steps.shape[1] + self.rows.itemsize)
        if len(self.rows) <= most:
            return self
        rows = np.random.default_rng(0).multivariate_hypergeometric(self.rows.astype(np.int64), most)
        return replace(
            self, steps=self.steps[rows > 0], right=self.right[rows > 0], rows=rows[rows > 0].astype(np.uint32)
        )

    def apply(self, batch: Batch) -> None:
        """It takes no part in ranking."""


class Drift(NamedTuple):
    """How sure some first answers are, beside those of a track record. What cannot be judged is None.

    Only a fall counts, since rows that repeat the training rows get surer answers than the record's.
    """

    confidence: float | None = None  # their mean probability
    usual_confidence: float | None = None
    drift: float | None = None  # the largest share of the rows that has fallen below any one probability
    drifted: bool | None = None

    @classmethod
    def of(cls, counts: Array, record: TrackRecord | None) -> Self:
        """Compare `counts` of rows by step with a record, by the one-sided test of Kolmogorov and Smirnov."""
        if not counts.any() or record is None:
            return cls(_mean_probability(counts) if counts.any() else None)
        usual = np.bincount(record.steps[:, 0], record.rows, STEPS)
        fall = float(np.max(counts.cumsum() / counts.sum() - usual.cumsum() / usual.sum()))
        chance = float(np.sqrt(-np.log(_FALSE_ALARMS) / 2 * (1 / counts.sum() + 1 / usual.sum())))
        now, before = _mean_probability(counts), _mean_probability(usual)
        return cls(now, before, round(fall, 3), now < before and fall > chance + _LEAST_DRIFT)


def counts_by_step(probabilities: Array) -> Array:
    return np.bincount(steps_of(probabilities), minlength=STEPS)


def _mean_probability(counts: Array) -> float:
    return round(float(np.average([probability_of(step + 0.5) for step in range(STEPS)], weights=counts)), 3)

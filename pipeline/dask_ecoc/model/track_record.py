"""How a model's answers have fared on rows that it did not learn. Thresholds for accepting answers follow from it.

A row has a claim at each depth. Depth 0 is its first answer. With a taxonomy, the next depths are that answer's
ancestors, upwards, each with the summed probability of the listed classes below it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.label_sets import LabelSets, Truth, hits_of
from dask_ecoc.parts import SHORTLIST, Batch, Part

STEPS = 256  # of probability, evenly spaced in log odds. No claim has step 0, which stands for none
_STEPS_A_LOGIT = 12
_TOLERANCE = 0.005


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
        return cls(steps.copy(), right.astype(bool), rows.astype(np.uint32), _TOLERANCE)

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

"""The measures of rows that may have several labels, from tallies that add up across parts of an input.

They are defined as napkinXC defines them. A row without labels counts, and has a recall, F1 and nDCG of 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dask_ecoc.jobs.evaluate.metrics import TOP, calibration, probability_tally
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import Labels
from dask_ecoc.model.label_sets import LabelSets, hits_of
from dask_ecoc.model.ranking import Ranking
from dask_ecoc.settings.limits import AT_K

CALIBRATED = 5  # each row's first so many labels count towards the calibration error

_PLACES = np.arange(1, TOP + 1)
_DISCOUNTS = 1 / np.log2(_PLACES + 1)
_PROPENSITY_POWER, _PROPENSITY_OFFSET = 0.55, 1.5  # A and B of Jain, Prabhu and Varma (2016)


@dataclass
class LabelTally:
    rows: int
    rows_without_labels: int
    at_k: Array  # by k, summed over rows: the measures of AT_K, and the most that the last could be
    by_probability: Array  # as in Tally, of each row's first few labels
    by_label: Array  # 3 by classes: rows that have it, rows that are given it at the threshold, and rows of both
    row_f1: float  # at the threshold, summed over rows
    unknown: Array  # a hash for each distinct label that the model lacks
    unknown_pairs: int

    @classmethod
    def of(cls, truth: LabelSets, ranking: Ranking, labels: Labels, threshold: float, unknown: Array) -> Self:
        """Tally answers, which must include all that reach the threshold."""
        hits = hits_of(truth, ranking.classes)
        is_given = ranking.probabilities >= threshold
        known = truth.classes[truth.classes >= 0]
        by_label = [known, ranking.classes[is_given], ranking.classes[is_given & hits]]
        return cls(
            rows=len(truth),
            rows_without_labels=int(np.count_nonzero(truth.lengths == 0)),
            at_k=_sums_at_k(truth, ranking.classes, hits, inverse_propensities(labels)),
            by_probability=probability_tally(
                ranking.probabilities[:, :CALIBRATED].ravel(), hits[:, :CALIBRATED].ravel()
            ),
            by_label=np.array([np.bincount(each, minlength=len(labels)) for each in by_label], np.int32),
            row_f1=float(row_f1(truth, ranking, threshold).sum()),
            unknown=np.unique(unknown),
            unknown_pairs=len(truth.classes) - len(known),
        )

    @classmethod
    def merge(cls, tallies: Sequence[Self]) -> Self:
        added = [name for name in vars(tallies[0]) if name != "unknown"]
        sums: dict[str, Any] = {name: sum(getattr(each, name) for each in tallies) for name in added}
        return cls(**sums, unknown=np.unique(np.concatenate([each.unknown for each in tallies])))

    def metrics(self, threshold: float) -> dict[str, Any]:
        """Work out the metrics. Macro F1 is over the labels that some row has or is given."""
        *sums, gain, most_gain = self.at_k
        at_k = dict(zip(AT_K, [*np.divide(sums, self.rows), gain / np.maximum(most_gain, 1e-30)]))
        true, given, both = self.by_label.astype(np.int64)
        is_met = true + given > 0
        by_label = 2 * both[is_met] / (true + given)[is_met]
        return {
            **{f"{name}_at_{k}": float(values[k - 1]) for name, values in at_k.items() for k in (1, 3, 5, 10)},
            "threshold": threshold,
            "micro_f1": float(2 * both.sum() / max(true.sum() + self.unknown_pairs + given.sum(), 1)),
            "macro_f1": float(by_label.sum() / max(len(by_label) + len(self.unknown), 1)),
            "row_f1": self.row_f1 / self.rows,
            "labels_a_row": float((true.sum() + self.unknown_pairs) / self.rows),
            "rows_without_labels": self.rows_without_labels,
            "unseen_labels": self.unknown_pairs,
            **calibration(self.by_probability),
        }


def row_f1(truth: LabelSets, ranking: Ranking, threshold: float) -> Array:
    """Give the F1 of each row's labels that reach the threshold."""
    is_given = ranking.probabilities >= threshold
    right = np.count_nonzero(is_given & hits_of(truth, ranking.classes), axis=1)
    return np.asarray(2 * right / np.maximum(is_given.sum(axis=1) + truth.lengths, 1))


def inverse_propensities(labels: Labels) -> Array:
    """Weigh each label by how rarely training had it. A last entry serves the labels that training lacked."""
    factor = max(np.log(max(labels.rows, 1)) - 1, 0) * (_PROPENSITY_OFFSET + 1) ** _PROPENSITY_POWER
    return np.asarray(1 + factor * (np.append(labels.own_rows, 0) + _PROPENSITY_OFFSET) ** -_PROPENSITY_POWER)


def _sums_at_k(truth: LabelSets, listed: Array, hits: Array, worths: Array) -> Array:
    padding = ((0, 0), (0, max(TOP - hits.shape[1], 0)))  # a model may have fewer labels
    gains = np.pad((hits * worths[listed])[:, :TOP], padding)
    hits = np.pad(hits[:, :TOP], padding)
    found = hits.cumsum(axis=1)
    lengths = truth.lengths[:, None]
    ideal = _DISCOUNTS.cumsum()[np.clip(lengths, 1, _PLACES) - 1]
    by_row = [
        found / _PLACES,
        found / np.maximum(lengths, 1),
        (hits * _DISCOUNTS).cumsum(axis=1) / ideal,
        2 * found / (lengths + _PLACES),
        gains.cumsum(axis=1),
    ]
    own = worths[truth.classes]
    falling = own[np.lexsort([-own, truth.rows])]
    places = np.arange(len(own)) - truth.starts[truth.rows]
    most_gain = np.bincount(places, falling, TOP)[:TOP].cumsum()
    return np.array([*(each.sum(axis=0) for each in by_row), most_gain])

"""Accuracy and calibration, from tallies that add up across parts of an input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import UNKNOWN, Labels
from dask_ecoc.model.label_sets import LabelSets, Truth, hits_of, is_known
from dask_ecoc.model.ranking import Ranking
from dask_ecoc.settings.limits import AT_K

_TOP = 10
_STEPS = 300  # of probability; a multiple of both the bins and the thresholds
_BINS = 15
_THRESHOLDS = 20

_CALIBRATED = 5  # each row's first so many labels count towards the calibration error

_PLACES = np.arange(1, _TOP + 1)
_DISCOUNTS = 1 / np.log2(_PLACES + 1)
_PROPENSITY_POWER, _PROPENSITY_OFFSET = 0.55, 1.5  # A and B of Jain, Prabhu and Varma (2016)


@dataclass
class Tally:
    """What every model is measured by. Where a row has several labels, an answer is right if it is one of them."""

    ranks: Array  # rows whose true class came first, second, ... and not at all
    by_class: Array  # 3 by (classes and one for unknown labels): rows, right first answers, right within the top
    by_probability: Array  # 3 by steps of the first answer's probability: rows, right ones, sum of probabilities
    by_level: Array  # of a taxonomy, from the top: rows whose first answer lies under the right node
    unseen_features: int
    wild_numbers: int

    @classmethod
    def of(cls, truth: Truth, ranking: Ranking, class_count: int, paths: Array | None = None) -> Self:
        """Tally answers. `paths` are the classes' nodes by level, if there is a taxonomy."""
        classes, probabilities, *oddities = ranking
        hits = hits_of(truth, classes[:, :_TOP])
        ranks = np.where(hits.any(axis=1), hits.argmax(axis=1), _TOP)
        true = LabelSets.of(truth)
        known = true.only(true.classes != UNKNOWN)
        found = [known.classes, classes[:, 0][hits[:, 0]], classes[:, :_TOP][hits]]
        by_class = np.array([np.bincount(each, minlength=class_count + 1) for each in found], np.int32)
        by_class[0, -1] = np.count_nonzero(~is_known(truth))
        by_level = np.empty(0, int)
        if paths is not None:
            agreeing = paths[known.classes] == paths[classes[known.rows, 0]]
            by_level = np.array([np.count_nonzero(known.any(level)) for level in agreeing.T])
        by_probability = _probability_tally(probabilities[:, 0], hits[:, 0])
        return cls(np.bincount(ranks, minlength=_TOP + 1), by_class, by_probability, by_level, *oddities)

    @classmethod
    def merge(cls, tallies: Sequence[Self]) -> Self:
        sums: dict[str, Any] = {name: sum(getattr(each, name) for each in tallies) for name in vars(tallies[0])}
        return cls(**sums)

    def metrics(self, training_rows: Array) -> dict[str, Any]:
        """Work out the metrics, with shares as fractions of the rows. `training_rows` counts each class's."""
        rows = int(self.ranks.sum())
        top = np.cumsum(self.ranks[:_TOP]) / rows
        tested, right, _ = self.by_class[:, :-1]
        calibrated = _calibration(self.by_probability)
        above = np.cumsum(self.by_probability[:2, ::-1], axis=1)[:, ::-1][:, :: _STEPS // _THRESHOLDS]
        return {
            "rows": rows,
            **{f"top{k}": float(top[k - 1]) for k in (1, 5, 10)},
            "known_top1": int(self.ranks[0]) / max(rows - int(self.by_class[0, -1]), 1),
            "macro_top1": float(np.mean(right[tested > 0] / tested[tested > 0])) if tested.any() else 0.0,
            "calibration_error": calibrated["calibration_error"],
            "unseen_label_rows": int(self.by_class[0, -1]),
            "unseen_features": self.unseen_features,
            "wild_numbers": self.wild_numbers,
            "top_k": top.tolist(),
            "calibration": calibrated["calibration"],
            "coverage": [
                {"min_probability": step / _THRESHOLDS, "coverage": n / rows, "accuracy": hit / n}
                for step, (n, hit) in enumerate(above.T.tolist())
                if n
            ],
            "by_frequency": self._by_frequency(training_rows),
            **self._of_class_file(training_rows),
        }

    def _of_class_file(self, training_rows: Array) -> dict[str, Any]:
        """Give the accuracy at each level of a taxonomy, and on classes without training rows, where there are any."""
        metrics: dict[str, Any] = {}
        if len(self.by_level):
            shares = (self.by_level / self.ranks.sum()).tolist()
            metrics["by_level"] = [{"level": level, "top1": share} for level, share in enumerate(shares, 1)]
        rows, first, listed = self.by_class[:, :-1][:, training_rows == 0].sum(axis=1).tolist()
        if rows:
            metrics["without_rows"] = {"rows": rows, "top1": first / rows, "top10": listed / rows}
        return metrics

    def _by_frequency(self, training_rows: Array) -> list[dict[str, Any]]:
        """Give the accuracy by the training rows of the class, in bands of powers of two."""
        bands = np.log2(np.maximum(training_rows, 1)).astype(int)
        sums = np.array([np.bincount(bands, each * (training_rows > 0)) for each in self.by_class[:, :-1]])
        return [
            {
                "least_rows": 2**band,
                "most_rows": 2 ** (band + 1) - 1,
                "rows": int(n),
                "top1": first / n,
                "top10": listed / n,
            }
            for band, (n, first, listed) in enumerate(sums.T.tolist())
            if n
        ]


@dataclass
class LabelTally:
    """The further measures of rows that may have several labels.

    They are defined as napkinXC defines them. A row without labels has an F1 and nDCG of 0, but no recall.
    """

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
            at_k=_sums_at_k(truth, ranking.classes, hits, _inverse_propensities(labels)),
            by_probability=_probability_tally(
                ranking.probabilities[:, :_CALIBRATED].ravel(), hits[:, :_CALIBRATED].ravel()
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
        at_k["recall"] *= self.rows / max(self.rows - self.rows_without_labels, 1)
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
            **_calibration(self.by_probability),
        }


def row_f1(truth: LabelSets, ranking: Ranking, threshold: float) -> Array:
    """Give the F1 of each row's labels that reach the threshold."""
    is_given = ranking.probabilities >= threshold
    right = np.count_nonzero(is_given & hits_of(truth, ranking.classes), axis=1)
    return np.asarray(2 * right / np.maximum(is_given.sum(axis=1) + truth.lengths, 1))


def _probability_tally(probabilities: Array, is_right: Array) -> Array:
    """Count answers by steps of their probability: all, the right ones, and the sum of their probabilities."""
    steps = np.minimum(probabilities * _STEPS, _STEPS - 1).astype(int)
    return np.array([np.bincount(steps, each, _STEPS) for each in (None, is_right, probabilities)])


def _calibration(by_probability: Array) -> dict[str, Any]:
    """Give the expected calibration error of tallied answers, and the bins behind it."""
    bins = by_probability.reshape(3, _BINS, -1).sum(axis=2)
    return {
        "calibration_error": float(np.abs(bins[1] - bins[2]).sum() / bins[0].sum()),
        "calibration": [
            {"rows": int(n), "probability": p / n, "accuracy": hit / n} for n, hit, p in bins.T.tolist() if n
        ],
    }


def _inverse_propensities(labels: Labels) -> Array:
    """Weigh each label by how rarely training had it. A last entry serves the labels that training lacked."""
    factor = max(np.log(max(labels.rows, 1)) - 1, 0) * (_PROPENSITY_OFFSET + 1) ** _PROPENSITY_POWER
    return np.asarray(1 + factor * (np.append(labels.own_rows, 0) + _PROPENSITY_OFFSET) ** -_PROPENSITY_POWER)


def _sums_at_k(truth: LabelSets, listed: Array, hits: Array, worths: Array) -> Array:
    padding = ((0, 0), (0, max(_TOP - hits.shape[1], 0)))  # a model may have fewer labels
    gains = np.pad((hits * worths[listed])[:, :_TOP], padding)
    hits = np.pad(hits[:, :_TOP], padding)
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
    most_gain = np.bincount(places, falling, _TOP)[:_TOP].cumsum()
    return np.array([*(each.sum(axis=0) for each in by_row), most_gain])

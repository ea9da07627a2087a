"""Accuracy and calibration, from tallies that add up across parts of an input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import UNKNOWN
from dask_ecoc.model.label_sets import LabelSets, Truth, hits_of, is_known
from dask_ecoc.model.ranking import Ranking

TOP = 10
_STEPS = 300  # of probability; a multiple of both the bins and the thresholds
_BINS = 15
_THRESHOLDS = 20


def probability_tally(probabilities: Array, is_right: Array) -> Array:
    """Count answers by steps of their probability: all, the right ones, and the sum of their probabilities."""
    steps = np.minimum(probabilities * _STEPS, _STEPS - 1).astype(int)
    return np.array([np.bincount(steps, each, _STEPS) for each in (None, is_right, probabilities)])


def calibration(by_probability: Array) -> dict[str, Any]:
    """Give the expected calibration error of tallied answers, and the bins behind it."""
    bins = by_probability.reshape(3, _BINS, -1).sum(axis=2)
    return {
        "calibration_error": float(np.abs(bins[1] - bins[2]).sum() / bins[0].sum()),
        "calibration": [
            {"rows": int(n), "probability": p / n, "accuracy": hit / n} for n, hit, p in bins.T.tolist() if n
        ],
    }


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
        hits = hits_of(truth, classes[:, :TOP])
        ranks = np.where(hits.any(axis=1), hits.argmax(axis=1), TOP)
        true = LabelSets.of(truth)
        known = true.only(true.classes != UNKNOWN)
        found = [known.classes, classes[:, 0][hits[:, 0]], classes[:, :TOP][hits]]
        by_class = np.array([np.bincount(each, minlength=class_count + 1) for each in found], np.int32)
        by_class[0, -1] = np.count_nonzero(~is_known(truth))
        by_level = np.empty(0, int)
        if paths is not None:
            agreeing = paths[known.classes] == paths[classes[known.rows, 0]]
            by_level = np.array([np.count_nonzero(known.any(level)) for level in agreeing.T])
        by_probability = probability_tally(probabilities[:, 0], hits[:, 0])
        return cls(np.bincount(ranks, minlength=TOP + 1), by_class, by_probability, by_level, *oddities)

    @classmethod
    def merge(cls, tallies: Sequence[Self]) -> Self:
        sums: dict[str, Any] = {name: sum(getattr(each, name) for each in tallies) for name in vars(tallies[0])}
        return cls(**sums)

    def metrics(self, training_rows: Array) -> dict[str, Any]:
        """Work out the metrics, with shares as fractions of the rows. `training_rows` counts each class's."""
        rows = int(self.ranks.sum())
        top = np.cumsum(self.ranks[:TOP]) / rows
        tested, right, _ = self.by_class[:, :-1]
        calibrated = calibration(self.by_probability)
        above = np.cumsum(self.by_probability[:2, ::-1], axis=1)[:, ::-1][:, :: _STEPS // _THRESHOLDS]
        return {
            "rows": rows,
            **{f"top{k}": float(top[k - 1]) for k in (1, 5, 10)},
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

"""Probabilities for rows that may have several labels: each label has its own, and they need not add up to 1."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.calibrator import fit_logistic, logistic
from dask_ecoc.parts import Batch, Part

_USUAL_THRESHOLD = 0.3
_LEAST_HITS = 20  # to choose a threshold by
_NEAR_BEST = 0.99  # of the best F1


@dataclass(eq=False)
class LabelCalibrator(Part):
    """A logistic function of the ranker's score, which is nearly log odds already."""

    kind = "label-calibrator"
    role = "calibrator"
    slope: float
    intercept: float
    threshold: float  # the least probability of a label that is given, for the best micro F1 on validation rows

    @classmethod
    def fit(cls, scores: Array, hits: Array, weights: Array, labels: Array) -> Self:
        """Fit to validation rows' shortlists. `labels` counts each row's true ones, listed or not."""
        flat = scores.ravel().astype(float)
        by_pair = np.repeat(weights / weights.mean(), hits.shape[1]) if len(hits) else flat
        change, intercept = fit_logistic(np.stack([flat, np.ones_like(flat)], axis=1), hits.ravel(), by_pair, flat)
        slope = max(1 + float(change), 1e-3)
        probabilities = logistic(slope * flat + intercept)
        return cls(slope, float(intercept), _best_threshold(probabilities, hits.ravel(), int(labels.sum())))

    def apply(self, batch: Batch) -> None:
        batch.probabilities = logistic(self.slope * batch.scores.astype(float) + self.intercept).astype(np.float32)


def _best_threshold(probabilities: Array, hits: Array, labels: int) -> float:
    """Take the middle of the thresholds whose F1 is near the best, since the peak itself is noise."""
    if np.count_nonzero(hits) < _LEAST_HITS:
        return _USUAL_THRESHOLD
    thresholds = np.arange(1, 100) / 100
    given, right = (
        len(each) - np.searchsorted(np.sort(each), thresholds) for each in (probabilities, probabilities[hits])
    )
    f1 = 2 * right / (given + labels)
    return float(np.quantile(thresholds[f1 >= _NEAR_BEST * f1.max()], 0.5, method="lower"))

"""Fit the ranker and the calibrator for rows with several labels, to the signals of validation rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.label_calibrator import LabelCalibrator
from dask_ecoc.model.ranker import Ranker
from dask_ecoc.parts import Signals
from dask_ecoc.recipes.shared.calibration import top_accuracy
from dask_ecoc.recipes.shared.fitted import Judged
from dask_ecoc.storage.packing import read_fields


class LabelExamples(NamedTuple):
    """Validation rows with their shortlists."""

    signals: Signals
    offsets: Array  # rows by shortlist; added to the scores while fitting
    hits: Array  # likewise
    weights: Array  # by row
    labels: Array  # by row: how many it has, listed or not
    seen: Array  # by row: training has a copy

    @classmethod
    def read(cls, judged: Sequence[Judged]) -> Self:
        saved = [read_fields(each.file) for each in judged]
        values, hits, weights, labels = (
            np.concatenate([fields[name][: each.rows] for fields, each in zip(saved, judged)])
            for name in ("values", "hits", "weights", "labels")
        )
        signals = Signals(saved[0]["names"], saved[0]["start"], values)
        seen = np.repeat([each.seen for each in judged], [each.rows for each in judged])
        return cls(signals, np.zeros(hits.shape, np.float32), hits, weights, labels, seen)

    def fit(self, seed: int) -> tuple[Ranker, LabelCalibrator, dict[str, float]]:
        """Give the two parts, and their accuracy on these rows."""
        ranker = Ranker.fit(self.signals, self.offsets, self.hits, self.weights, seed, multi_label=True)
        scores = ranker.scores([self.signals])
        calibrator = LabelCalibrator.fit(scores, self.hits, self.weights, self.labels)
        accuracy = top_accuracy(np.take_along_axis(self.hits, np.argsort(-scores, axis=1), axis=1), self.seen)
        return ranker, calibrator, accuracy | {"threshold": calibrator.threshold}

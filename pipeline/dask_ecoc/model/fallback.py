"""The part that answers the rows that have no embedding, with a ranker and a calibrator that never saw one."""

from dataclasses import dataclass

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.calibrator import Calibrator, LabelCalibrator
from dask_ecoc.model.ranker import Ranker
from dask_ecoc.parts import Batch, Part, apply_parts


@dataclass(eq=False)
class _Fallback(Part):
    """To the model's own ranker, a missing embedding looks like one that is far from every class."""

    role = "fallback"
    signals: list[str]  # these three as in Ranker
    weights: Array
    output: Array

    @property
    def calibrator(self) -> Part:
        raise NotImplementedError

    def apply(self, batch: Batch) -> None:
        assert batch.vectors is not None
        bare = ~batch.vectors.any(axis=1)
        if not bare.any():
            return
        ranker = Ranker(self.signals, self.weights, self.output)
        signals = [each._replace(values=each.values[bare]) for each in batch.signals]
        rows = None if batch.rows is None else batch.rows.filter(bare)
        answers = apply_parts([ranker, self.calibrator], Batch(rows, classes=batch.unranked[bare], signals=signals))
        batch.classes[bare] = answers.classes
        batch.probabilities[bare] = answers.probabilities


@dataclass(eq=False)
class Fallback(_Fallback):
    kind = "fallback"
    version = 2
    scale: float  # as in Calibrator
    sharpness: Array
    presence: Array
    complete: bool
    familiarity: Array

    @property
    def calibrator(self) -> Part:
        return Calibrator(self.scale, self.sharpness, self.presence, self.complete, self.familiarity)


@dataclass(eq=False)
class LabelFallback(_Fallback):
    kind = "label-fallback"
    version = 2
    slope: float  # as in LabelCalibrator
    intercept: float
    threshold: float
    skips_blanks: bool = False

    @property
    def calibrator(self) -> Part:
        return LabelCalibrator(self.slope, self.intercept, self.threshold, self.skips_blanks)


def fallback_of(ranker: Part, calibrator: Part) -> Part:
    kind = LabelFallback if isinstance(calibrator, LabelCalibrator) else Fallback
    return kind(**ranker.fields(), **calibrator.fields())

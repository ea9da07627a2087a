"""The part that answers the rows that have no embedding, with a ranker and a calibrator that never saw one."""

from dataclasses import dataclass
from typing import Self

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.calibrator import Calibrator
from dask_ecoc.model.ranker import Ranker
from dask_ecoc.parts import Batch, Part, apply_parts


@dataclass(eq=False)
class Fallback(Part):
    """To the model's own ranker, a missing embedding looks like one that is far from every class."""

    kind = "fallback"
    role = "fallback"
    signals: list[str]  # these three as in Ranker
    weights: Array
    output: Array
    scale: float  # the rest as in Calibrator
    sharpness: Array
    presence: Array
    complete: bool
    familiarity: Array

    @classmethod
    def of(cls, ranker: Ranker, calibrator: Calibrator) -> Self:
        return cls(**ranker.fields(), **calibrator.fields())

    def apply(self, batch: Batch) -> None:
        assert batch.vectors is not None
        bare = ~batch.vectors.any(axis=1)
        if not bare.any():
            return
        ranker = Ranker(self.signals, self.weights, self.output)
        calibrator = Calibrator(self.scale, self.sharpness, self.presence, self.complete, self.familiarity)
        signals = [each._replace(values=each.values[bare]) for each in batch.signals]
        answers = apply_parts([ranker, calibrator], Batch(classes=batch.unranked[bare], signals=signals))
        batch.classes[bare] = answers.classes
        batch.probabilities[bare] = answers.probabilities

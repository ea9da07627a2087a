"""Advice on compression: train the recipe on a sample at each dimension, and see what each one costs."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from dask_ecoc.dataset.data import Data, prepare
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.errors import InputError
from dask_ecoc.jobs.advise import choice, stages
from dask_ecoc.jobs.advise.choice import Loss
from dask_ecoc.jobs.advise.geometry import PERCENTILES
from dask_ecoc.recipes.shared import calibration as calibrate
from dask_ecoc.recipes.shared.fitted import Fitted
from dask_ecoc.runtime.runner import Runner, Task
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.limits import DEFAULT_TOLERANCE

Recipe = Callable[[Runner, Data, Settings], Fitted]


@dataclass(frozen=True)
class _Trial:
    listed: list[Task]  # shortlists of the validation rows
    top1: float
    model_bytes: int


class Adviser:
    """The sample keeps every class, because what compression costs grows with the number of rivals."""

    def __init__(
        self,
        runner: Runner,
        recipe: Recipe,
        rows: Parsed,
        validation: Parsed | None,
        settings: Settings,
        gate: float = 0,
    ) -> None:
        self.runner, self.recipe, self.settings = runner, recipe, settings.model_copy(update={"compress": None})
        data = prepare(runner, rows, validation, self.settings, gate, sampled=True)
        self.data = replace(data, held_out=[])  # no model may learn the rows that judge it

    def report(self, dimensions: Sequence[int], tolerance: float) -> dict[str, Any]:
        """`tolerance` is in points of top-1. Without `dimensions`, the usual candidates are tried."""
        data, settings = self.data, self.settings
        if not data.validation:
            raise InputError("there are too few rows to hold any out; give more, or --validation")
        dimensions = sorted(set(dimensions)) or choice.candidates(data.features.width)
        if dimensions and dimensions[-1] >= data.features.width:
            raise InputError(f"cannot compress {data.features.width:,} features to {dimensions[-1]:,}")
        surveyed = self.runner.submit(
            stages.survey_rows, data.shards, data.validation, settings.projection, dimensions, settings.seed
        )
        whole, trials = self._trial(None), [self._trial(each) for each in dimensions]
        losses, geometry = [self._loss(whole, each) for each in trials], self.runner.result(surveyed)
        return {
            "rows": data.classes.rows,
            "classes": data.classes.count,
            "features": data.features.width,
            "sample_rows": data.rows,
            "validation_rows": sum(each.rows for each in data.validation),
            "effective_dimension": geometry.effective_dimension,
            "margins": dict(zip(map(str, PERCENTILES), geometry.margins)),
            "column_error": geometry.column_error,
            "uncompressed": {"top1": whole.top1, "model_bytes": whole.model_bytes},
            "candidates": [
                {"dimension": dimension, "predicted_flips": predicted, "measured_flips": measured}
                | {"top1": trial.top1, "loss": asdict(loss), "model_bytes": trial.model_bytes}
                for dimension, predicted, measured, trial, loss in zip(
                    dimensions, geometry.predicted_flips, geometry.measured_flips, trials, losses
                )
            ],
            "tolerance": tolerance,
            "advised": choice.advised(dimensions, losses, tolerance),
        }

    def dimension(self) -> int | None:
        """What `report` advises by default, without training the models that cannot change the answer."""
        dimensions = choice.candidates(self.data.features.width)[::-1] if self.data.validation else []
        if not dimensions:
            return None
        whole, losses = self._trial(None), []
        for dimension in dimensions:
            losses.append(self._loss(whole, self._trial(dimension)))
            if not losses[-1].within(DEFAULT_TOLERANCE):
                break
        return choice.advised(dimensions, losses, DEFAULT_TOLERANCE)

    def _trial(self, dimension: int | None) -> _Trial:
        data, settings = self.data, self.settings.model_copy(update={"compress": dimension})
        fitted = self.recipe(self.runner, data, settings)
        listed = [
            self.runner.submit(calibrate.list_validation, shard, fitted.parts, data.classes.count)
            for shard in data.validation
        ]
        size = sum(part.size for part in (data.classes.part, data.features.part, *fitted.parts))
        return _Trial(listed, fitted.facts["validation"]["top1"], size)

    def _loss(self, whole: _Trial, compressed: _Trial) -> Loss:
        loss: Loss = self.runner.result(self.runner.submit(stages.compare, whole.listed, compressed.listed))
        return loss

"""Advice on compression: train the recipe on a sample at each dimension, and see what each one costs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from dask_ecoc.dataset.data import Counted
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.errors import InputError
from dask_ecoc.jobs.advise import choice, stages
from dask_ecoc.jobs.advise.choice import Loss
from dask_ecoc.jobs.advise.geometry import PERCENTILES
from dask_ecoc.recipes.choose import choose
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.preparing import prepare
from dask_ecoc.recipes.shared.calibration import list_validation
from dask_ecoc.recipes.unused import note_unused
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.limits import DEFAULT_TOLERANCE
from dask_ecoc.storage.files import File


@dataclass(frozen=True)
class _Trial:
    listed: list[Pending[File]]  # shortlists of the validation rows
    top1: float
    model_bytes: int


class Adviser:
    """Trains models of a sample. It keeps every class, since what compression costs grows with the rivals."""

    def __init__(self, runner: Runner, census: Counted, validation: Parsed | None, settings: Settings) -> None:
        self.runner = runner
        self.settings = settings
        self.dense_width = census.dense_width
        data = prepare(runner, self.recipe(None), census, validation, sampled=True)
        self.data = replace(data, held_out=[])  # no model may learn the rows that judge it

    def recipe(self, dimension: int | None) -> Recipe:
        """The recipe that training would take with this much compression."""
        return choose(self.settings.model_copy(update={"compress": dimension}), self.dense_width)

    def report(self, dimensions: Sequence[int], tolerance: float) -> dict[str, Any]:
        """Measure each dimension, or else the usual candidates, and advise one. `tolerance` is in points of top-1."""
        data, settings = self.data, self.settings
        if not data.validation:
            raise InputError("there are too few rows to hold any out; give more, or --validation")
        dimensions = sorted(set(dimensions)) or choice.candidates(data.features.width)
        if dimensions and dimensions[-1] >= data.features.width:
            raise InputError(f"cannot compress {data.features.width:,} features to {dimensions[-1]:,}")
        note_unused(self.runner, self.recipe(1))
        surveyed = self.runner.submit(
            stages.survey_rows, data.shards, data.validation, settings.projection, dimensions, settings.seed
        )
        whole = self._trial(None)
        trials = [self._trial(each) for each in dimensions]
        losses = [self._loss(whole, each) for each in trials]
        geometry = self.runner.result(surveyed)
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
        whole = self._trial(None)
        losses = []
        for dimension in dimensions:
            losses.append(self._loss(whole, self._trial(dimension)))
            if not losses[-1].within(DEFAULT_TOLERANCE):
                break
        return choice.advised(dimensions, losses, DEFAULT_TOLERANCE)

    def _trial(self, dimension: int | None) -> _Trial:
        data = self.data
        fitted = self.recipe(dimension).fit(self.runner, data)
        parts = list(fitted.parts.values())
        listed = [
            self.runner.submit(list_validation, each, parts, data.classes.count).output for each in data.validation
        ]
        size = sum(part.size for part in (data.classes.part, data.features.part, *parts))
        return _Trial(listed, fitted.facts["validation"]["top1"], size)

    def _loss(self, whole: _Trial, compressed: _Trial) -> Loss:
        return self.runner.result(self.runner.submit(stages.compare, whole.listed, compressed.listed))

"""Advice on compression: train the recipe on a sample at a few dimensions, and see what each one costs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from dask_ecoc.dataset.data import Counted, Data
from dask_ecoc.dataset.draws import uniform
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.errors import InputError
from dask_ecoc.jobs.advise import choice
from dask_ecoc.jobs.advise.choice import Loss
from dask_ecoc.jobs.advise.geometry import PERCENTILES, Geometry, survey
from dask_ecoc.jobs.recording import trial_answers
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.projection import Projection
from dask_ecoc.recipes.choose import choose
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.preparing import prepare
from dask_ecoc.recipes.shared.fitted import Trial
from dask_ecoc.recipes.unused import note_unused
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.limits import DEFAULT_TOLERANCE
from dask_ecoc.storage.work import Work, stage

_LEAST_ROWS = 10_000  # of a sample of dense rows
_LEAST_ROWS_A_CLASS = 5

_DENSE_ROWS = 20_000
_SPARSE_ROWS = 2_000  # each is multiplied with every other
_VALIDATION_ROWS = 1_000
_SURVEY_BYTES = 64 << 20
_LEAST_CLASSES = 100


@dataclass(frozen=True)
class _Trial:
    answered: Trial
    top1: float
    model_bytes: int


class Adviser:
    """Trains models of a sample. It keeps every class, since what compression costs grows with the rivals."""

    def __init__(self, runner: Runner, census: Counted, validation: Parsed | None, settings: Settings) -> None:
        self.runner = runner
        self.settings = settings
        self.dense_width = census.dense_width
        if self.dense_width:  # up to four models are trained, so each gets only half the rows
            least = max(_LEAST_ROWS, _LEAST_ROWS_A_CLASS * census.classes.count)
            left_out = min(0.5, 1 - least / census.rows.rows)
            census = replace(census, gate=max(census.gate, left_out))
        runner.keep(census)  # training on all the rows may follow
        data = prepare(runner, self.recipe(None), census, validation, sampled=True)
        self.data = replace(data, held_out=[])  # no model may learn the rows that judge it
        runner.keep(self.data)  # each trial reads it
        self._trials: dict[int | None, _Trial] = {}

    def recipe(self, dimension: int | None) -> Recipe:
        """The recipe that training would take with this much compression."""
        return choose(self.settings.model_copy(update={"compress": dimension}), self.dense_width)

    def report(self, dimensions: Sequence[int], tolerance: float) -> dict[str, Any]:
        """Measure each dimension, or else search the usual ones, and advise one. `tolerance` is in points of top-1."""
        data, settings = self.data, self.settings
        if not data.validation:
            raise InputError("there are too few rows to hold any out; give more, or --validation")
        candidates = sorted(set(dimensions)) or self._candidates()
        if candidates and candidates[-1] >= data.features.width:
            raise InputError(f"cannot compress {data.features.width:,} features to {candidates[-1]:,}")
        note_unused(self.runner, self.recipe(1))
        surveyed = self.runner.submit(survey_rows, data, settings.projection, candidates, settings.seed)
        whole = self._trial(None)
        losses = {each: self._loss(each) for each in candidates} if dimensions else self._search(tolerance)
        geometry = self.runner.result(surveyed)
        measured = [
            {
                "dimension": dimension,
                "predicted_flips": predicted_flips,
                "measured_flips": measured_flips,
                "top1": self._trial(dimension).top1,
                "loss": asdict(losses[dimension]),
                "model_bytes": self._trial(dimension).model_bytes,
            }
            for dimension, predicted_flips, measured_flips in zip(
                candidates, geometry.predicted_flips, geometry.measured_flips
            )
            if dimension in losses
        ]
        usual = sorted({*candidates, *choice.candidates(data.features.width)})
        return {
            "rows": data.classes.rows,
            "classes": data.classes.count,
            "features": data.features.width,
            "sample_rows": data.rows,
            "validation_rows": sum(each.rows for each in data.validation),
            "survey_rows": geometry.rows,
            "survey_classes": geometry.classes,
            "effective_dimension": geometry.effective_dimension,
            "margins": dict(zip(map(str, PERCENTILES), geometry.margins)),
            "column_error": geometry.column_error,
            "uncompressed": {"top1": whole.top1, "model_bytes": whole.model_bytes},
            "candidates": measured,
            "untried": [] if dimensions else [each for each in usual if each not in losses],
            "tolerance": tolerance,
            "advised": choice.advised(list(losses), list(losses.values()), tolerance),
        }

    def dimension(self) -> int | None:
        """What `report` advises by default."""
        losses = self._search(DEFAULT_TOLERANCE) if self.data.validation else {}
        return choice.advised(list(losses), list(losses.values()), DEFAULT_TOLERANCE)

    def _candidates(self) -> list[int]:
        return choice.candidates(self.data.features.width) if self.dense_width else choice.sparse_candidates(self.data)

    def _search(self, tolerance: float) -> dict[int, Loss]:
        """Give the losses of up to three of the usual dimensions, which settle the advice."""
        losses = {}

        def is_within(dimension: int) -> bool:
            losses[dimension] = self._loss(dimension)
            return losses[dimension].within(tolerance)

        choice.search(self._candidates(), is_within, widest_first=not self.dense_width)
        return losses

    def _trial(self, dimension: int | None) -> _Trial:
        """Train a model of the sample, once."""
        if dimension not in self._trials:
            data = self.data
            self.runner.trainings += 1
            fitted = self.recipe(dimension).fit(self.runner, data)
            size = sum(part.size for part in (data.classes.part, data.features.part, *fitted.parts.values()))
            self._trials[dimension] = _Trial(fitted.trial, fitted.facts["validation"]["top1"], size)
        return self._trials[dimension]

    def _loss(self, dimension: int) -> Loss:
        whole = self._trial(None)
        compressed = self._trial(dimension)
        return self.runner.result(self.runner.submit(compare, whole.answered, compressed.answered))


@stage("advise")
def survey_rows(work: Work, sample: Data, kind: str, dimensions: list[int], seed: int) -> Geometry:
    """Survey some rows of a sample. Few sparse rows can be afforded, so they come from only some of the classes."""
    most = _DENSE_ROWS if sample.features.dense else _SPARSE_ROWS
    class_step = 1
    if not sample.features.dense:
        class_step = max(min(ceil(sample.rows / most), sample.classes.count // _LEAST_CLASSES), 1)
    validation = _some(sample.validation, _VALIDATION_ROWS, class_step)
    if not len(validation[1]):  # the user's own rows may have few of the classes
        class_step = 1
        validation = _some(sample.validation, _VALIDATION_ROWS, class_step)
    width = sample.features.width
    projections = [Projection(kind=kind, features=width, dimension=each, seed=seed) for each in dimensions]
    return survey(_some(sample.shards, most, class_step), validation, projections, seed)


@stage("advise")
def compare(work: Work, before: Trial, after: Trial) -> Loss:
    """Find what compression costs, from two models' answers for the same rows."""
    return choice.paired_loss(_first_is_right(before), _first_is_right(after))


def _some(shards: list[Shard], most: int, class_step: int) -> tuple[Array, Array]:
    """Sample about `most` rows of every `class_step`th class, and their classes."""
    rows = sum(each.rows for each in shards) / class_step
    step = 0
    pieces = []
    for shard in shards:
        whole = shard.read()
        step = step or ceil(max(rows / most, rows * _row_bytes(whole) / _SURVEY_BYTES))
        is_wanted = (whole.classes >= 0) & (whole.classes % class_step == 0)
        pieces.append(whole.take(is_wanted & (step * uniform(whole.keys) < 1)))
    return Rows.join(pieces).shuffled()[:2]


def _row_bytes(rows: Rows) -> float:
    return float(rows.features.size * rows.features.dtype.itemsize / len(rows.classes))


def _first_is_right(trial: Trial) -> Array:
    truth, ranking = trial_answers(trial)
    return np.asarray(ranking.classes[:, 0] == truth)[truth >= 0]

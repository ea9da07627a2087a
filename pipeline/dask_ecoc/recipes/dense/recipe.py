"""The order of the dense recipe's steps, and the choice of a model that fits in `max_size`."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.recipes.bch.code import code_settings, make_code, most_columns
from dask_ecoc.recipes.dense.objective import objective_of
from dask_ecoc.recipes.dense.selection import Choice
from dask_ecoc.recipes.dense.similarity import dense_edges
from dask_ecoc.recipes.dense.sizing import MOST_FEATURES, Form, dense_needs, forms_within
from dask_ecoc.recipes.dense.solving import Solver
from dask_ecoc.recipes.dense.steps import Design, Draft, Steps
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.assignment import Code
from dask_ecoc.recipes.shared.fitted import Checkpoint, ColdStart, Fitted, Trial
from dask_ecoc.recipes.shared.sizing import SizeCost, folder_bytes, require_size
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner

_MOST_GROWTH = 2
_CALIBRATING_PARTS = ("label_signals", "ranker", "calibrator")


class DenseRecipe(Recipe):
    """Least squares for all columns at once. It refits a random code, and adds experts and prototypes."""

    title = "dense rows, whose columns come from one solve"
    dense = True
    learns_held_out = True
    most_features = MOST_FEATURES

    def takes(self) -> set[str]:
        return {"quantise", "max_size", "partitions", "class_balance", "keep_rows"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        return dense_needs(shape, self.settings, code_columns=None)

    def fit(self, runner: Runner, data: Data) -> Fitted:
        """Judge a draft, or several if the first is too large. Then make the best again, from all the rows."""
        settings, objective = self.settings, objective_of(data.classes)
        data = objective.rows(runner, data)
        if settings.max_size:
            require_size(settings.max_size, _size(data, Form.least(settings.quantise)))
        code = self._code(runner, data)
        solver = Solver(runner, data, settings, objective, code)
        steps = Steps(solver, solver.solve())
        (whole,) = steps.drafts([steps.usual_form()], refining=True)
        best, facts = _within_limit(steps, whole)
        parts = best.fitted.parts | steps.final(best.design)

        choice, form = steps.solved.choice, best.design.form
        facts |= {"columns": solver.columns, "shrinkage": choice.shrinkage, "rank": form.rank}
        facts |= {"assignment": code.score} if code else {"expert_axes": form.axes, "prototypes": form.prototypes}
        checkpoint = None if code else _checkpoint(steps, _Choices(choice, best.design, data.classes.rows))
        return replace(best.fitted, parts=parts, facts=facts | best.fitted.facts, checkpoint=checkpoint)

    def warm(self, runner: Runner, old: Fitted, checkpoint: Checkpoint, added: Data) -> Fitted:
        """Add rows to the statistics, and make the model that the last full run chose. Nothing is approximated."""
        objective = objective_of(added.classes)
        added = objective.rows(runner, added)
        if not added.shards:
            raise ColdStart("none of the added rows has a label")
        data = replace(added, shards=checkpoint.data.shards + added.shards)
        choices = _CHOICES.validate_python(checkpoint.choices)
        if reason := _outgrown(choices, checkpoint.data, data):
            raise ColdStart(reason)
        design = choices.design
        limit = self.settings.max_size
        if limit and _size(data, design.form) > limit:
            raise ColdStart("the model has outgrown max_size")
        solver = Solver(runner, data, self.settings, objective, code=None)
        steps = Steps(solver, solver.solve_again(checkpoint, added.shards, choices.choice))
        if design.prototypes and steps.prototype_count and not limit:
            design = replace(design, form=replace(design.form, prototypes=steps.prototype_count))
        parts = steps.final(design)
        trial = Trial()
        if data.validation:
            calibrated = steps.calibrated(parts)
            parts, trial = calibrated.parts, calibrated.trial
        else:
            parts |= {name: part for name, part in old.parts.items() if name in _CALIBRATING_PARTS}
        facts = old.facts | {"columns": solver.columns, "prototypes": design.form.prototypes}
        return Fitted(parts, facts, _checkpoint(steps, choices), trial)

    def _code(self, runner: Runner, data: Data) -> Code | None:
        """Make the code that is kept as it is, if there is one."""
        return None


class DenseCodeRecipe(DenseRecipe):
    """The same solve for the columns of the bch recipe's code, which is kept as it is. It has no experts."""

    def takes(self) -> set[str]:
        return code_settings(self.settings) | {"loss", "decoding", "quantise", "max_size", "partitions"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        return dense_needs(shape, self.settings, most_columns(shape.classes, self.settings))

    def _code(self, runner: Runner, data: Data) -> Code:
        code = make_code(runner, data, self.settings, dense_edges)
        if code.columns >= data.features.width and (given := self.settings.given & code_settings(self.settings)):
            runner.note(
                f"the code's {code.columns:,} columns span all {data.features.width:,} dense features, "
                f"so these settings have no effect: {', '.join(sorted(given))}"
            )
        return code


@dataclass(frozen=True)
class _Choices:
    """What a full run chose, for warm starts to keep to."""

    choice: Choice
    design: Design
    rows: int


_CHOICES = TypeAdapter(_Choices)


def _within_limit(steps: Steps, whole: Draft) -> tuple[Draft, dict[str, Any]]:
    """Give the best draft that fits in `max_size`, and the facts about what that has cost."""
    data, limit = steps.data, steps.settings.max_size
    size = _size(data, whole.design.form)
    if not limit or size <= limit:
        return whole, {}
    forms = forms_within(limit - _fixed_bytes(data), whole.design.form, data.classes.count, data.features.width)
    best = max(steps.drafts(forms), key=lambda each: (each.top1 or 0, each.design.form.axes))
    return best, SizeCost(_size(data, best.design.form), size, best.top1, whole.top1).report(steps.runner)


def _checkpoint(steps: Steps, choices: _Choices) -> Checkpoint:
    data, solved = steps.data, steps.solved
    learned = replace(
        data, shards=data.shards + data.held_out, validation=[], whole_validation=[], held_out=solved.unsummed
    )
    return Checkpoint(
        learned, solved.final.blocks, moments=solved.moments, choices=_CHOICES.dump_python(choices, mode="json")
    )


def _outgrown(choices: _Choices, before: Data, data: Data) -> str | None:
    """Say why a full run's choices no longer suit the data, if they do not."""
    classes = before.classes.count
    if data.classes.rows > _MOST_GROWTH * choices.rows:
        return f"there are over {_MOST_GROWTH} times as many rows as at the last full run"
    if data.classes.count > classes and (classes <= SHORTLIST or choices.choice.rank == classes - 1):
        return "new classes change the shape of a dense model that has so few"
    return None


def _fixed_bytes(data: Data) -> int:
    """The part of a model's folder that is the same in every form."""
    return folder_bytes(data, [data.compressor] if data.compressor else [])


def _size(data: Data, form: Form) -> int:
    return _fixed_bytes(data) + form.size(data.classes.count, data.features.width)

"""The order of the dense recipe's steps, and the choice of a model that fits in `max_size`."""

from dataclasses import dataclass, replace
from typing import Any

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.recipes.bch.code import code_settings, make_code, most_columns
from dask_ecoc.recipes.dense.forms import Form, forms_within
from dask_ecoc.recipes.dense.gathering import dense_edges
from dask_ecoc.recipes.dense.sizing import MOST_FEATURES, dense_needs
from dask_ecoc.recipes.dense.steps import Draft, Solved, Steps
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.calibration import calibrated
from dask_ecoc.recipes.shared.fitted import Fitted
from dask_ecoc.recipes.shared.size_limit import SizeCost, folder_bytes, require_size
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner


class DenseRecipe(Recipe):
    """Least squares for all columns at once. It starts from a random code, refits it, and adds an expert a class."""

    title = "dense rows, whose columns come from one solve"
    dense = True
    learns_held_out = True
    most_features = MOST_FEATURES

    def takes(self) -> set[str]:
        return {"quantise", "max_size", "partitions", "class_balance"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        return dense_needs(shape, self.settings, code_columns=None)

    def fit(self, runner: Runner, data: Data) -> Fitted:
        self._require_size(data)
        return _fit(Steps(runner, data, self.settings, code=None))

    def _require_size(self, data: Data) -> None:
        if self.settings.max_size:
            require_size(self.settings.max_size, _size(data, Form.least(self.settings.quantise)))


class DenseCodeRecipe(DenseRecipe):
    """The same solve for the columns of the bch recipe's code, which is kept as it is. It has no experts."""

    def takes(self) -> set[str]:
        return code_settings(self.settings) | {"loss", "decoding", "quantise", "max_size", "partitions"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        return dense_needs(shape, self.settings, most_columns(shape.classes, self.settings))

    def fit(self, runner: Runner, data: Data) -> Fitted:
        self._require_size(data)
        code = make_code(runner, data, self.settings, dense_edges)
        if code.columns >= data.features.width and (given := self.settings.given & code_settings(self.settings)):
            runner.note(
                f"the code's {code.columns:,} columns span all {data.features.width:,} dense features, "
                f"so these settings have no effect: {', '.join(sorted(given))}"
            )
        return _fit(Steps(runner, data, self.settings, code))


@dataclass(frozen=True)
class _Judged:
    """A draft that validation rows have been through."""

    form: Form  # without axes if they did not help
    draft: Draft
    fitted: Fitted

    @property
    def top1(self) -> float | None:
        top1: float | None = self.fitted.facts["validation"].get("top1")
        return top1


def _fit(steps: Steps) -> Fitted:
    """Judge a draft, or several if the first is too large. Then make the best again, from all the rows."""
    data = steps.data
    limit = steps.settings.max_size
    solved = steps.solve()
    may_gain = data.validation and not solved.choice.flawless
    axes = solved.plan.axes if solved.plan and may_gain else 0
    (whole,) = _judge(steps, solved, [Form.usual(solved.choice.rank, axes, steps.settings.quantise)])
    best = whole
    facts: dict[str, Any] = {}
    if limit and _size(data, whole.form) > limit:
        forms = forms_within(limit - _fixed_bytes(data), whole.form, data.classes.count, data.features.width)
        best = max(_judge(steps, solved, forms), key=lambda each: (each.top1 or 0, each.form.axes))
        facts = SizeCost(_size(data, best.form), _size(data, whole.form), best.top1, whole.top1).report(steps.runner)
    facts |= {"columns": steps.columns, "shrinkage": solved.choice.shrinkage, "rank": best.form.rank}
    facts |= {"assignment": steps.code.score} if steps.code else {"expert_axes": best.form.axes}
    parts = best.fitted.parts | steps.final(solved, best.form, best.draft)
    return replace(best.fitted, parts=parts, facts=facts | best.fitted.facts)


def _judge(steps: Steps, solved: Solved, forms: list[Form]) -> list[_Judged]:
    drafts = [steps.draft(solved, form) for form in forms]
    judged = []
    for form, draft in zip(forms, drafts):
        fitted = calibrated(steps.runner, steps.data, draft.parts, facts={})
        is_trusted = draft.factors is not None and steps.runner.result(draft.factors).trust
        judged.append(_Judged(form if is_trusted else replace(form, axes=0), draft, fitted))
    return judged


def _fixed_bytes(data: Data) -> int:
    """The part of a model's folder that is the same in every form."""
    return folder_bytes(data, [data.compressor] if data.compressor else [])


def _size(data: Data, form: Form) -> int:
    return _fixed_bytes(data) + form.size(data.classes.count, data.features.width)

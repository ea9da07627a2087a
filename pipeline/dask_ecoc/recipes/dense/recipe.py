"""The order of the dense recipe's tasks: statistics, a solve for each shrinkage, a choice of one, decoder, experts."""

from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from math import ceil
from typing import Any, NamedTuple

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.recipes.bch.code import code_settings, make_code, most_columns
from dask_ecoc.recipes.dense.discriminant import COLUMNS_A_TASK, default_columns, most_rank
from dask_ecoc.recipes.dense.gathering import (
    Statistics,
    dense_edges,
    gather_statistics,
    merged_statistics,
    row_count,
    shard_groups,
)
from dask_ecoc.recipes.dense.selection import SHRINKAGES, default_shrinkage
from dask_ecoc.recipes.dense.sizing import MOST_FEATURES, dense_needs
from dask_ecoc.recipes.dense.stages import decoding, experts
from dask_ecoc.recipes.dense.stages.decoding import Choice
from dask_ecoc.recipes.dense.stages.statistics import find_scatter
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.assignment import Code
from dask_ecoc.recipes.shared.calibration import calibrated
from dask_ecoc.recipes.shared.fitted import Fitted, PartFiles
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import File

_REFITS = 2
_FEW_HELD_OUT = 0.05  # a smaller share of the rows would not move the columns


class DenseRecipe(Recipe):
    """Least squares for all columns at once. It starts from a random code, refits it, and adds an expert a class."""

    title = "dense rows, whose columns come from one solve"
    dense = True
    learns_held_out = True
    most_features = MOST_FEATURES

    def takes(self) -> set[str]:
        return {"quantise", "partitions", "class_balance"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        return dense_needs(shape, self.settings, code_columns=None)

    def fit(self, runner: Runner, data: Data) -> Fitted:
        steps = _Steps(runner, data, self.settings, code=None)
        solved = steps.solve()
        plan = runner.result(runner.submit(experts.plan_experts, data.classes, solved.choice.rank))
        draft_experts, final_experts, axes = steps.fit_experts(solved, plan)
        if not (axes or self.settings.quantise):
            runner.note("quantise has no effect here, since experts did not help and only they are quantised")
        draft = {"decoder": solved.draft.decoder.part, "experts": draft_experts}
        final = {"decoder": solved.final.decoder.part, "experts": final_experts}
        return steps.finish(draft, final, solved.choice, {"expert_axes": axes})


class DenseCodeRecipe(DenseRecipe):
    """The same solve for the columns of the bch recipe's code, which is kept as it is. It has no experts."""

    def takes(self) -> set[str]:
        return code_settings(self.settings) | {"loss", "decoding", "partitions"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        return dense_needs(shape, self.settings, most_columns(shape.classes, self.settings))

    def fit(self, runner: Runner, data: Data) -> Fitted:
        code = make_code(runner, data, self.settings, dense_edges)
        if code.columns >= data.features.width and (given := self.settings.given & code_settings(self.settings)):
            runner.note(
                f"the code's {code.columns:,} columns span all {data.features.width:,} dense features, "
                f"so these settings have no effect: {', '.join(sorted(given))}"
            )
        steps = _Steps(runner, data, self.settings, code)
        solved = steps.solve()
        draft, final = {"decoder": solved.draft.decoder.part}, {"decoder": solved.final.decoder.part}
        return steps.finish(draft, final, solved.choice, {"assignment": code.score})


class _Model(NamedTuple):
    solution: Pending[File]
    decoder: Pending[decoding.Decoder]
    held_out: list[Shard]  # those that it has learned


class _Solved(NamedTuple):
    choice: Choice
    draft: _Model  # has not seen the held-out rows, so that they can judge it
    final: _Model
    statistics: Statistics  # of all rows


@dataclass
class _Steps:
    """Each method submits one step's tasks. The runner passes over those that were submitted before."""

    runner: Runner
    data: Data
    settings: Settings
    code: Code | None

    @property
    def columns(self) -> int:
        return self.code.columns if self.code else default_columns(self.data.classes.count, self.data.features.width)

    def solve(self) -> _Solved:
        """Gather the statistics, choose the shrinkage and the rank, and fit the draft and the final decoder."""
        runner, data = self.runner, self.data
        partial = whole = gather_statistics(runner, data.shards, data.classes.count, self.settings.partitions)
        if data.held_out:
            whole = merged_statistics(runner, [partial, gather_statistics(runner, data.held_out, data.classes.count)])
        choice = self._choose(partial)
        for_columns = whole if row_count(data.held_out) > _FEW_HELD_OUT * data.rows else partial
        draft = self._model(choice, for_columns=partial, for_words=partial, held_out=[])
        final = self._model(choice, for_columns=for_columns, for_words=whole, held_out=data.held_out)
        return _Solved(choice, draft, final, whole)

    def fit_experts(self, solved: _Solved, plan: experts.ExpertPlan) -> tuple[Pending[File], Pending[File], int]:
        """Give the draft's and the final experts, and the axes of one: none, unless they help on validation rows."""
        submit = self.runner.submit
        validation = self.data.validation
        rank = solved.choice.rank
        priors = submit(experts.find_priors, solved.statistics.blocks, self.settings.class_balance).output
        tried = self._shapes(solved.draft, rank, plan) if plan.axes and validation else []
        factors = self.runner.result(submit(experts.weigh_experts, solved.draft.decoder, tried, priors, validation))
        kept = self._shapes(solved.final, rank, plan) if factors.trust else []
        draft, final = (submit(experts.gather_experts, each, priors, factors).output for each in (tried, kept))
        return draft, final, plan.axes if kept else 0

    def finish(
        self, draft: Pending[PartFiles], final: Pending[PartFiles], choice: Choice, facts: dict[str, Any]
    ) -> Fitted:
        """Calibrate the draft, and give its calibrator to the final model."""
        solve_facts = {"columns": self.columns, "shrinkage": choice.shrinkage, "rank": choice.rank}
        fitted = calibrated(self.runner, self.data, draft, solve_facts | facts)
        return replace(fitted, parts=fitted.parts | self.runner.result(final))

    def _scatter(self, sums: Statistics) -> Pending[File]:
        return self.runner.submit(find_scatter, sums.grams, sums.blocks, self.data.features.width).output

    def _products(self, sums: Statistics) -> list[Pending[File]]:
        """S'M by block of columns; nothing if they span every feature, since the code then makes no difference."""
        if self.columns >= self.data.features.width:
            return []
        submit = self.runner.submit
        scatter = self._scatter(sums)
        blocks = spans(self.columns, ceil(self.columns / COLUMNS_A_TASK))
        if self.code:
            code = self.code.decoder
            return [submit(decoding.multiply_code, sums.blocks, scatter, code, span).output for span in blocks]
        classes = self.data.classes.count
        seed = self.settings.seed
        return [
            submit(decoding.multiply_random_code, sums.blocks, scatter, classes, span, seed).output for span in blocks
        ]

    def _solution(self, sums: Statistics, shrinkage: float) -> Pending[File]:
        classes = self.data.classes.count
        refits = _REFITS if not self.code and classes > self.columns else 0
        scatter = self._scatter(sums)
        products = self._products(sums)
        return self.runner.submit(
            decoding.solve_columns, scatter, products, refits, shrinkage, most_rank(classes)
        ).output

    def _choose(self, sums: Statistics) -> Choice:
        submit = self.runner.submit
        classes = self.data.classes.count
        validation = self.data.validation
        default = default_shrinkage(self.data.rows, classes, self.data.features.width)
        trials = {
            each: submit(decoding.try_ranks, self._solution(sums, each), sums.blocks, classes, validation).output
            for each in (SHRINKAGES if validation else [default])
        }
        return self.runner.result(submit(decoding.choose, trials, default))

    def _model(self, choice: Choice, for_columns: Statistics, for_words: Statistics, held_out: list[Shard]) -> _Model:
        solution = self._solution(for_columns, choice.shrinkage)
        scatter = self._scatter(for_columns)
        classes = self.data.classes.count
        decoder = self.runner.submit(decoding.fit_decoder, solution, choice.rank, scatter, for_words.blocks, classes)
        return _Model(solution, decoder.output, held_out)

    def _shapes(self, model: _Model, rank: int, plan: experts.ExpertPlan) -> list[Pending[File]]:
        submit = self.runner.submit
        settings = self.settings
        dealt = [
            submit(experts.deal_outputs, some, model.solution, rank, self.data.classes, plan, settings.seed).output
            for shards in (self.data.shards, model.held_out)
            for some in shard_groups(shards, 2 * ceil(row_count(shards) * rank / experts.BLOCK_VALUES / 2))
        ]
        return [
            submit(
                experts.fit_shapes, [each[i] for each in dealt], model.decoder, span, plan.axes, settings.quantise
            ).output
            for i, span in enumerate(starmap(range, pairwise(plan.bounds)))
        ]

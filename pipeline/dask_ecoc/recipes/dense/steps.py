"""The tasks of each step of the dense recipe: statistics, a solve for each shrinkage, a choice, decoder, experts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, starmap
from math import ceil
from typing import NamedTuple

from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.recipes.dense.discriminant import COLUMNS_A_TASK, default_columns, most_rank
from dask_ecoc.recipes.dense.forms import Form
from dask_ecoc.recipes.dense.gathering import (
    mean_moments,
    row_count,
    row_moments,
    shard_groups,
    sum_by_class,
    task_count,
)
from dask_ecoc.recipes.dense.selection import SHRINKAGES, default_shrinkage
from dask_ecoc.recipes.dense.stages import decoding, experts
from dask_ecoc.recipes.dense.stages.decoding import Choice
from dask_ecoc.recipes.dense.stages.statistics import find_scatter
from dask_ecoc.recipes.shared.assignment import Code
from dask_ecoc.recipes.shared.fitted import PartFiles
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import File

_REFITS = 2
_FEW_HELD_OUT = 0.05  # a smaller share of the rows would not move the columns


class Basis(NamedTuple):
    """What a model of any form is made from."""

    solution: Pending[File]
    scatter: Pending[File]
    blocks: list[Pending[File]]  # sums of rows, by block of classes
    held_out: list[Shard]  # those that it has learned


class Solved(NamedTuple):
    choice: Choice
    draft: Basis  # has not seen the held-out rows, so that they can judge it
    final: Basis
    plan: experts.ExpertPlan | None  # None in a recipe that has no part for experts


class Draft(NamedTuple):
    parts: Pending[PartFiles]
    factors: Pending[experts.Factors] | None


class _Statistics(NamedTuple):
    blocks: list[Pending[File]]
    scatter: Pending[File]
    products: list[Pending[File]]  # S'M, by block of columns


@dataclass
class Steps:
    """Each method submits one step's tasks. The runner passes over those that were submitted before."""

    runner: Runner
    data: Data
    settings: Settings
    code: Code | None
    _dealt: list[Pending[list[Shard]]] = field(default_factory=list)

    @property
    def columns(self) -> int:
        return self.code.columns if self.code else default_columns(self.data.classes.count, self.data.features.width)

    def solve(self) -> Solved:
        """Gather the statistics, and choose the shrinkage and the rank."""
        runner, data = self.runner, self.data
        classes = data.classes.count
        blocks = all_blocks = sum_by_class(runner, data.shards, classes)
        moments = row_moments(runner, data.shards, self.settings.partitions)
        partial = whole = self._statistics(moments, blocks)
        if data.held_out:
            all_blocks = sum_by_class(runner, data.held_out, classes, earlier=blocks)
        if row_count(data.held_out) > _FEW_HELD_OUT * data.rows:
            moments = moments + row_moments(runner, data.held_out)
            whole = self._statistics(moments, all_blocks)
        runner.discard(moments, after=[partial.scatter, whole.scatter])
        choice = self._choose(partial)
        draft = Basis(self._solution(partial, choice.shrinkage), partial.scatter, blocks, held_out=[])
        final = Basis(self._solution(whole, choice.shrinkage), whole.scatter, all_blocks, data.held_out)
        plan = None if self.code else runner.result(runner.submit(experts.plan_experts, data.classes, choice.rank))
        return Solved(choice, draft, final, plan)

    def draft(self, solved: Solved, form: Form) -> Draft:
        """Make a model that validation rows can judge. Its experts get axes only if those help on the same rows."""
        decoder = self._decoder(solved.draft, form)
        if solved.plan is None:
            return Draft({"decoder": decoder.part}, None)
        shapes = self._shapes(solved, solved.draft, form)
        priors = self._priors(solved)
        factors = self.runner.submit(experts.weigh_experts, decoder, shapes, priors, self.data.validation).output
        return Draft({"decoder": decoder.part, "experts": self._experts(shapes, priors, factors)}, factors)

    def final(self, solved: Solved, form: Form, draft: Draft) -> PartFiles:
        """Make the model of all rows that a draft stands for, and remove what only further forms would need."""
        parts = {"decoder": self._decoder(solved.final, form).part}
        if draft.factors is not None:
            shapes = self._shapes(solved, solved.final, form)
            parts["experts"] = self._experts(shapes, self._priors(solved), draft.factors)
        self.runner.discard(self._dealt, after=parts)
        return self.runner.result(parts)

    def _statistics(self, moments: list[Pending[File]], blocks: list[Pending[File]]) -> _Statistics:
        width = self.data.features.width
        of_means = mean_moments(self.runner, blocks, self.data.classes.count, width)
        scatter = self.runner.submit(find_scatter, moments, of_means).output
        self.runner.discard(of_means, after=scatter)
        return _Statistics(blocks, scatter, self._products(blocks, scatter))

    def _products(self, blocks: list[Pending[File]], scatter: Pending[File]) -> list[Pending[File]]:
        """S'M by block of columns; nothing if they span every feature, since the code then makes no difference."""
        if self.columns >= self.data.features.width:
            return []
        submit = self.runner.submit
        columns = spans(self.columns, ceil(self.columns / COLUMNS_A_TASK))
        if self.code:
            return [submit(decoding.multiply_code, blocks, scatter, self.code.decoder, span).output for span in columns]
        classes = self.data.classes.count
        seed = self.settings.seed
        return [submit(decoding.multiply_random_code, blocks, scatter, classes, span, seed).output for span in columns]

    def _solution(self, sums: _Statistics, shrinkage: float) -> Pending[File]:
        classes = self.data.classes.count
        refits = _REFITS if not self.code and classes > self.columns else 0
        most = most_rank(classes)
        return self.runner.submit(decoding.solve_columns, sums.scatter, sums.products, refits, shrinkage, most).output

    def _choose(self, sums: _Statistics) -> Choice:
        """Try the default shrinkage and the one below it, and then the others unless nothing is left to gain."""
        submit = self.runner.submit
        classes = self.data.classes.count
        validation = self.data.validation
        default = default_shrinkage(self.data.rows, classes, self.data.features.width)

        def best_of(shrinkages: Sequence[float]) -> Choice:
            trials = {
                each: submit(decoding.try_ranks, self._solution(sums, each), sums.blocks, classes, validation).output
                for each in shrinkages
            }
            return self.runner.result(submit(decoding.choose, trials, default))

        if not validation:
            return best_of([default])
        choice = best_of([SHRINKAGES[SHRINKAGES.index(default) - 1], default])
        return choice if choice.flawless else best_of(SHRINKAGES)

    def _decoder(self, basis: Basis, form: Form) -> Pending[decoding.Decoder]:
        bits = form.weight_bits, form.word_bits
        classes = self.data.classes.count
        return self.runner.submit(
            decoding.fit_decoder, basis.solution, form.rank, bits, basis.scatter, basis.blocks, classes
        ).output

    def _priors(self, solved: Solved) -> Pending[File]:
        return self.runner.submit(experts.find_priors, solved.final.blocks, self.settings.class_balance).output

    def _experts(
        self, shapes: list[Pending[File]], priors: Pending[File], factors: Pending[experts.Factors]
    ) -> Pending[File]:
        return self.runner.submit(experts.gather_experts, shapes, priors, factors).output

    def _shapes(self, solved: Solved, basis: Basis, form: Form) -> list[Pending[File]]:
        """Fit the experts, by block of classes. Outputs are dealt at the chosen rank, and so serve every lower one."""
        plan = solved.plan
        if not (plan and form.axes):
            return []
        submit = self.runner.submit
        rank = solved.choice.rank
        table = self.data.classes
        share = plan.rows / table.rows
        dealt = [
            submit(experts.deal_outputs, some, basis.solution, rank, table, plan, self.settings.seed).output
            for shards in (self.data.shards, basis.held_out)
            for some in shard_groups(shards, _dealing_tasks(shards, share * rank))
        ]
        self._dealt += dealt
        decoder = self._decoder(basis, form)
        return [
            submit(experts.fit_shapes, [each[i] for each in dealt], decoder, span, form.axes, form.axis_bits).output
            for i, span in enumerate(starmap(range, pairwise(plan.bounds)))
        ]


def _dealing_tasks(shards: list[Shard], outputs_a_row: float) -> int:
    """Choose enough tasks for each one's outputs to fit in memory, and more where there are many rows to read."""
    needed = ceil(row_count(shards) * outputs_a_row / experts.BLOCK_VALUES)
    return max(needed, min(task_count(shards), experts.WIDTH))

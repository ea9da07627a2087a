"""The tasks that solve for a dense model's columns: statistics, a solve for each shrinkage, and a choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.recipes.dense.discriminant import (
    COLUMNS_A_TASK,
    default_columns,
    most_rank,
    multiply_code,
    multiply_random_code,
    solve_columns,
)
from dask_ecoc.recipes.dense.objective import Objective
from dask_ecoc.recipes.dense.sampling import row_count
from dask_ecoc.recipes.dense.selection import SHRINKAGES, Choice, choose_solution, default_shrinkage, measure_ranks
from dask_ecoc.recipes.dense.statistics import (
    Sums,
    find_scatter,
    mean_moments,
    merge_moments,
    row_moments,
    sum_by_class,
)
from dask_ecoc.recipes.shared.assignment import Code
from dask_ecoc.recipes.shared.fitted import Checkpoint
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
    moments: list[Pending[File]]  # X'X, in pieces that add up
    unsummed: list[Shard]  # held-out rows that the moments lack


class _Statistics(NamedTuple):
    blocks: list[Pending[File]]
    scatter: Pending[File]
    products: list[Pending[File]]  # S'M, by block of columns


@dataclass(frozen=True)
class Solver:
    runner: Runner
    data: Data
    settings: Settings
    objective: Objective
    code: Code | None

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
            all_blocks = sum_by_class(runner, data.held_out, classes, Sums(blocks, classes))
        unsummed = data.held_out
        if row_count(data.held_out) > _FEW_HELD_OUT * data.rows:
            moments = moments + row_moments(runner, data.held_out)
            whole = self._statistics(moments, all_blocks)
            unsummed = []
        moments = moments if data.to_go_on else []
        partial, whole, all_blocks, moments = runner.result((partial, whole, all_blocks, moments))
        blocks = partial.blocks
        choice = self._choose(partial)
        draft = Basis(self._solution(partial, choice.shrinkage), partial.scatter, blocks, held_out=[])
        final = Basis(self._solution(whole, choice.shrinkage), whole.scatter, all_blocks, data.held_out)
        return runner.result(Solved(choice, draft, final, moments, unsummed))

    def solve_again(self, checkpoint: Checkpoint, added: list[Shard], choice: Choice) -> Solved:
        """Add rows to the statistics of a checkpoint, and solve as was chosen then."""
        runner, before = self.runner, checkpoint.data
        blocks = sum_by_class(runner, added, self.data.classes.count, Sums(checkpoint.weights, before.classes.count))
        more = row_moments(runner, added + before.held_out)
        moments = [runner.submit(merge_moments, checkpoint.moments + more)]
        sums = self._statistics(moments, blocks)
        basis = Basis(self._solution(sums, choice.shrinkage), sums.scatter, blocks, held_out=[])
        return runner.result(Solved(choice, basis, basis, moments, unsummed=[]))

    def _statistics(self, moments: list[Pending[File]], blocks: list[Pending[File]]) -> _Statistics:
        width = self.data.features.width
        of_means = mean_moments(self.runner, blocks, self.data.classes.count, width)
        scatter = self.runner.submit(find_scatter, moments, of_means)
        return _Statistics(blocks, scatter, self._products(blocks, scatter))

    def _products(self, blocks: list[Pending[File]], scatter: Pending[File]) -> list[Pending[File]]:
        """S'M by block of columns; nothing if they span every feature, since the code then makes no difference."""
        if self.columns >= self.data.features.width:
            return []
        submit = self.runner.submit
        columns = spans(self.columns, ceil(self.columns / COLUMNS_A_TASK))
        if self.code:
            return [submit(multiply_code, blocks, scatter, self.code.decoder, span) for span in columns]
        classes = self.data.classes.count
        seed = self.settings.seed
        return [submit(multiply_random_code, blocks, scatter, classes, span, seed) for span in columns]

    def _solution(self, sums: _Statistics, shrinkage: float) -> Pending[File]:
        classes = self.data.classes.count
        refits = _REFITS if not self.code and classes > self.columns else 0
        most = most_rank(classes)
        return self.runner.submit(solve_columns, sums.scatter, sums.products, refits, shrinkage, most)

    def _choose(self, sums: _Statistics) -> Choice:
        """Try the default shrinkage and the one below it, and then the others unless nothing is left to gain."""
        submit = self.runner.submit
        classes = self.data.classes.count
        validation = self.data.validation
        default = default_shrinkage(self.data.rows, classes, self.data.features.width)

        def best_of(shrinkages: Sequence[float]) -> Choice:
            solutions = {each: self._solution(sums, each) for each in shrinkages}
            trials = {
                each: submit(measure_ranks, solutions[each], sums.blocks, classes, self.objective, validation)
                for each in shrinkages
            }
            return self.runner.result((submit(choose_solution, trials, default), solutions, trials))[0]

        if not validation:
            return best_of([default])
        choice = best_of([SHRINKAGES[SHRINKAGES.index(default) - 1], default])
        return choice if choice.flawless else best_of(SHRINKAGES)

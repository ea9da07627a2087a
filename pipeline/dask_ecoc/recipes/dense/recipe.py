"""The dense path: statistics, one solve for each shrinkage, a choice on validation rows, fitted decoding, experts."""

from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from math import ceil, sqrt
from typing import Any, NamedTuple

from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.recipes.bch import recipe as bch
from dask_ecoc.recipes.bch.code import Code
from dask_ecoc.recipes.compressed.recipe import compressed
from dask_ecoc.recipes.dense.discriminant import COLUMNS_A_TASK, default_columns, most_rank
from dask_ecoc.recipes.dense.selection import SHRINKAGES, default_shrinkage
from dask_ecoc.recipes.dense.stages import decoding, experts, similarity, statistics
from dask_ecoc.recipes.dense.stages.decoding import Choice
from dask_ecoc.recipes.shared import sizing
from dask_ecoc.recipes.shared.fitted import Fitted
from dask_ecoc.runtime.room import task_room
from dask_ecoc.runtime.runner import Runner, Task
from dask_ecoc.settings.learning import Settings

_UNUSED = {"grouped": ("passes", "rate", "assignment", "segments"), "bch": ("passes", "rate")}
_REFITS = 2
_CLASSES_A_SEARCH = 4096
_MOST_PARTITIONS = 256
_ROWS_TO_SUMS = 8  # a task of a large input reads this many times the bytes that it writes
_FEW_HELD_OUT = 0.05  # a smaller share of the rows would not move the columns


@dataclass(frozen=True)
class Statistics:
    grams: list[Any]
    blocks: list[Any]  # sums, by block of classes


class _Model(NamedTuple):
    """A draft, which has not seen the held-out rows, or the final model, which has."""

    solution: Task
    decoder: Task
    held_out: list[Shard]


def fit(runner: Runner, data: Data, settings: Settings) -> Fitted:
    """The bch recipe keeps its code. The default one starts from a random code, refits it, and adds experts."""
    if settings.stepwise:
        raise InputError("compressed rows are dense, so they take the sgd learner with squared loss and soft decoding")
    if data.features.width <= sizing.MOST_FEATURES:
        return _fit(runner, data, settings)
    runner.note(
        f"{data.features.width:,} dense features are too many for X'X, so they are projected at random to "
        f"{sizing.PROJECTED_FEATURES:,}; --compress sets another number, up to {sizing.MOST_FEATURES:,}"
    )
    narrow, compressor = compressed(runner, data, sizing.PROJECTED_FEATURES, settings)
    fitted = _fit(runner, narrow, settings)
    return replace(
        fitted, parts=[compressor, *fitted.parts], facts=fitted.facts | {"compressed": narrow.features.width}
    )


def _fit(runner: Runner, data: Data, settings: Settings) -> Fitted:
    if unused := [name for name in _UNUSED[settings.recipe] if getattr(settings, name) is not None]:
        runner.note(f"dense columns come from one solve, so these settings have no effect: {', '.join(unused)}")
    classes = data.classes.count
    partial = whole = gather_statistics(runner, data.shards, classes, settings.partitions)
    if data.held_out:
        whole = _merged(runner, [partial, gather_statistics(runner, data.held_out, classes)])
    code = None
    if settings.recipe == "bch":
        code = bch.make_code(runner, data, settings, lambda: centroid_edges(runner, data, settings))
    graph = _Graph(runner, data, settings, code)
    choice = graph.choose(partial)
    resolved = whole if _rows(data.held_out) > _FEW_HELD_OUT * data.rows else partial
    draft, final = graph.model(choice, partial, partial, []), graph.model(choice, resolved, whole, data.held_out)
    draft_parts, parts = [draft.decoder.field("part")], [final.decoder.field("part")]
    facts: dict[str, Any] = {"columns": graph.columns, "shrinkage": choice.shrinkage, "rank": choice.rank}
    if code:
        facts["assignment"] = code.score
    else:
        draft_experts, final_experts, facts["expert_axes"] = graph.refiners(draft, final, whole, choice.rank)
        draft_parts, parts = [*draft_parts, draft_experts], [*parts, final_experts]
    calibrated = bch.calibrated(runner, data, draft_parts, facts)
    return replace(calibrated, parts=[*runner.result(parts), calibrated.parts[-1]])


@dataclass
class _Graph:
    """Each method submits one step's tasks. The runner passes over those that were submitted before."""

    runner: Runner
    data: Data
    settings: Settings
    code: Code | None

    @property
    def columns(self) -> int:
        return self.code.columns if self.code else default_columns(self.data.classes.count, self.data.features.width)

    def scatter(self, sums: Statistics) -> Task:
        return self.runner.submit(statistics.find_scatter, sums.grams, sums.blocks, self.data.features.width)

    def products(self, sums: Statistics) -> list[Task]:
        """S'M by block of columns; nothing if they span every feature, since the code then makes no difference."""
        if self.columns >= self.data.features.width:
            return []
        submit, given = self.runner.submit, (sums.blocks, self.scatter(sums))
        blocks = spans(self.columns, ceil(self.columns / COLUMNS_A_TASK))
        if self.code:
            return [submit(decoding.multiply_code, *given, self.code.decoder, span) for span in blocks]
        classes, seed = self.data.classes.count, self.settings.seed
        return [submit(decoding.multiply_random_code, *given, classes, span, seed) for span in blocks]

    def solution(self, sums: Statistics, shrinkage: float) -> Task:
        classes = self.data.classes.count
        refits = _REFITS if not self.code and classes > self.columns else 0
        given = self.scatter(sums), self.products(sums)
        return self.runner.submit(decoding.solve_columns, *given, refits, shrinkage, most_rank(classes))

    def choose(self, sums: Statistics) -> Choice:
        submit, classes, validation = self.runner.submit, self.data.classes.count, self.data.validation
        default = default_shrinkage(self.data.rows, classes, self.data.features.width)
        trials = {
            each: submit(decoding.try_ranks, self.solution(sums, each), sums.blocks, classes, validation)
            for each in (SHRINKAGES if validation else [default])
        }
        choice: Choice = self.runner.result(submit(decoding.choose, trials, default))
        return choice

    def model(self, choice: Choice, for_columns: Statistics, for_words: Statistics, held_out: list[Shard]) -> _Model:
        solution, classes = self.solution(for_columns, choice.shrinkage), self.data.classes.count
        given = solution, choice.rank, self.scatter(for_columns), for_words.blocks, classes
        return _Model(solution, self.runner.submit(decoding.fit_decoder, *given), held_out)

    def refiners(self, draft: _Model, final: _Model, sums: Statistics, rank: int) -> tuple[Task, Task, int]:
        """The part of each model, and the axes of an expert: none, unless they help on the validation rows."""
        submit, validation = self.runner.submit, self.data.validation
        plan = self.runner.result(submit(experts.plan_experts, self.data.classes, rank))
        priors = submit(experts.find_priors, sums.blocks, self.settings.class_balance)
        tried = self.shapes(draft, rank, plan) if plan.axes and validation else []
        factors = self.runner.result(submit(experts.weigh_experts, draft.decoder, tried, priors, validation))
        kept = self.shapes(final, rank, plan) if factors.trust else []
        draft_part, final_part = (submit(experts.gather_experts, each, priors, factors) for each in (tried, kept))
        return draft_part, final_part, plan.axes if kept else 0

    def shapes(self, model: _Model, rank: int, plan: experts.ExpertPlan) -> list[Task]:
        submit, settings = self.runner.submit, self.settings
        dealt = [
            submit(experts.deal_outputs, some, model.solution, rank, self.data.classes, plan, settings.seed)
            for shards in (self.data.shards, model.held_out)
            for some in _groups(shards, 2 * ceil(_rows(shards) * rank / experts.BLOCK_VALUES / 2))
        ]
        return [
            submit(experts.fit_shapes, [each[i] for each in dealt], model.decoder, span, plan.axes, settings.quantise)
            for i, span in enumerate(starmap(range, pairwise(plan.bounds)))
        ]


def centroid_edges(runner: Runner, data: Data, settings: Settings) -> list[Task]:
    """The similar and dissimilar classes, for the bch recipe's assignment."""
    classes, seed = data.classes.count, settings.seed
    blocks = gather_statistics(runner, data.shards, classes).blocks
    sketch = runner.submit(similarity.sketch_means, blocks, classes, data.features.width, seed)
    pieces = spans(classes, ceil(classes / _CLASSES_A_SEARCH))
    return [runner.submit(similarity.similar_means, sketch, span, seed) for span in pieces]


def gather_statistics(runner: Runner, shards: list[Shard], classes: int, partitions: int | None = None) -> Statistics:
    """A task takes many shards, because its sums are large.

    If the sums of all classes do not fit in a worker, further tasks read the same shards for the other classes. Each
    sum is still added up in the same order, so the workers' memory has no effect on the model.
    """
    width = shards[0].width
    blocks = spans(classes, ceil(4 * classes * width / sizing.BLOCK_BYTES))
    at_once = sizing.blocks_at_once(task_room(runner), width)
    pieces = []
    for some in _groups(shards, partitions or _partitions(_rows(shards), classes, width)):
        tasks = [
            runner.submit(statistics.accumulate, some, blocks[first : first + at_once], first == 0)
            for first in range(0, len(blocks), at_once)
        ]
        sums = [tasks[i // at_once].field("blocks")[i % at_once] for i in range(len(blocks))]
        pieces.append(Statistics([tasks[0].field("gram")], sums))
    return _merged(runner, pieces)


def _partitions(rows: int, classes: int, width: int) -> int:
    ratio = rows / (classes + width)
    return min(2 * max(round(sqrt(ratio) / 2), round(ratio / _ROWS_TO_SUMS / 2), 1), _MOST_PARTITIONS)


def _merged(runner: Runner, pieces: list[Statistics]) -> Statistics:
    if len(pieces) == 1:
        return pieces[0]
    blocks = [runner.submit(statistics.merge_sums, list(each)) for each in zip(*(piece.blocks for piece in pieces))]
    return Statistics([gram for piece in pieces for gram in piece.grams], blocks)


def _rows(shards: list[Shard]) -> int:
    return sum(each.rows for each in shards)


def _groups(shards: list[Shard], count: int) -> list[list[Shard]]:
    """At most `count` runs of shards, with about as many rows in each."""
    groups: list[list[Shard]] = [[] for _ in range(count)]
    before, total = 0, _rows(shards)
    for shard in shards:
        groups[(2 * before + shard.rows) * count // (2 * total)].append(shard)
        before += shard.rows
    return [group for group in groups if group]

"""Columns from a learner that holds all rows: a task for each block of columns and each batch of members."""

from typing import Any

from dask.utils import format_bytes

from dask_ecoc.dataset.data import Data
from dask_ecoc.errors import InputError
from dask_ecoc.learners import bound_minimiser, hard_margin
from dask_ecoc.learners.discriminants import MOST_DEFAULT_DIMENSIONS, member_bytes
from dask_ecoc.learners.linear import STRIP
from dask_ecoc.recipes.whole_data import stages as in_memory
from dask_ecoc.recipes.whole_data.columns import takes_weights
from dask_ecoc.runtime.room import task_room
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings

_MEMBERS_A_TASK = 10
_DENSE_COLUMNS_A_TASK = 16  # of a learner that fits them one by one
_SHARED_ENTRIES = 16 << 20  # weights, or rows' signs, of the columns that share a factorisation


def learn(runner: Runner, data: Data, code: Any, columns: int, settings: Settings) -> tuple[list[Any], dict[str, Any]]:
    """The parts that give the columns' outputs, and facts about them. `code` is the decoder's file."""
    members = settings.members if settings.learner == "fisher-ensemble" else 1
    step = _columns_a_task(data, settings)
    require_room(runner, data, settings, columns)
    plan = runner.result(runner.submit(in_memory.make_plan, data.shards, code, settings))
    if plan.weighted and not (settings.estimator is not None and takes_weights(settings.estimator)):
        runner.note(f"{_name(settings)} takes no row weights, so every row counts alike")
    blocks = [
        [
            runner.submit(in_memory.fit_block, data.shards, code, span, batch, plan, settings)
            for batch in _runs(members, _MEMBERS_A_TASK)
        ]
        for span in _runs(columns, step)
    ]
    if settings.voting:
        scorer = runner.submit(in_memory.gather_voters, blocks, settings)
    else:
        dense = data.features.dense or plan.kernel is not None
        scorer = runner.submit(in_memory.gather_columns, blocks, members, dense, settings.quantise)
    return [plan.kernel, scorer] if plan.kernel else [scorer], {"dimension": plan.dimension} if plan.dimension else {}


def _runs(count: int, length: int) -> list[range]:
    return [range(first, min(first + length, count)) for first in range(0, count, length)]


def _name(settings: Settings) -> str:
    return f"the {settings.learner} learner" if settings.estimator is None else type(settings.estimator).__name__


def _columns_a_task(data: Data, settings: Settings) -> int:
    """For sparse rows a multiple of the scorer's strip, because each task's columns become one of its blocks."""
    if "fisher" in settings.learner:
        return max(_SHARED_ENTRIES // max(data.rows, data.features.width) // STRIP, 1) * STRIP
    return _DENSE_COLUMNS_A_TASK if data.features.dense else STRIP


def require_room(runner: Runner, data: Data, settings: Settings, columns: int = 1) -> None:
    """Refuse what will not fit. Most of the need is known before the code is."""
    step = min(_columns_a_task(data, settings), columns)
    rows, width, sparse = data.rows, data.features.width, not data.features.dense
    stored = sum(shard.file.size for shard in data.shards)
    if settings.learner == "hard-svm":
        working = hard_margin.working_bytes(rows, width, sparse)
    elif settings.learner == "bound-minimiser":
        working = bound_minimiser.working_bytes(rows, width, sparse)
    elif settings.learner == "kernel-fisher":
        working, width = (24 if sparse else 8) * rows**2 + member_bytes(rows, rows, True, settings.dimension), rows
    elif "fisher" in settings.learner:
        working = member_bytes(rows, width, sparse, settings.dimension)
    else:
        working = 2 * stored  # most estimators copy their rows to double precision; the rest is their own affair
    if settings.voting:
        model = 12 * settings.members * (settings.dimension or min(rows, width, 2 * MOST_DEFAULT_DIMENSIONS) // 2)
    else:
        model = (3 if sparse and settings.quantise else 12) * width
    needed, room = max(3 * stored + working + 16 * step * (rows + width), model * columns), task_room(runner)
    if needed > room:
        raise InputError(
            f"{_name(settings)} holds all {rows:,} rows in memory, and needs about {format_bytes(needed)} in each "
            f"task, but a task may take {format_bytes(max(room, 0))}. Give the workers more memory, use fewer rows "
            "or columns, compress the features, or use the sgd learner, which streams them."
        )

"""The order of the whole-data recipe's tasks: one for each block of columns and each batch of members."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.kernels.arrays import runs_of
from dask_ecoc.learners import bound_minimiser, hard_margin
from dask_ecoc.learners.discriminants import MOST_DEFAULT_DIMENSIONS, member_bytes
from dask_ecoc.learners.linear import STRIP, padded
from dask_ecoc.recipes.bch.code import code_settings, make_code
from dask_ecoc.recipes.bch.similarity import sparse_edges
from dask_ecoc.recipes.dense.similarity import dense_edges
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.assignment import Code
from dask_ecoc.recipes.shared.calibration import calibrated
from dask_ecoc.recipes.shared.fitted import Fitted
from dask_ecoc.recipes.whole_data.columns import (
    Plan,
    fit_block,
    gather_columns,
    gather_voters,
    make_plan,
    takes_weights,
)
from dask_ecoc.runtime.room import Need, require_room
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import File

_MEMBERS_A_TASK = 10
_LESS_MEMORY = "have fewer rows, columns or features (--compress), or the sgd learner, which streams its rows"
_LEARNER_SETTINGS = {
    "hard-svm": set(),
    "fisher": {"dimension", "projection"},
    "kernel-fisher": {"dimension", "projection"},
    "fisher-ensemble": {"dimension", "projection", "members", "voting"},
    "bound-minimiser": {"dimension"},
}
_DENSE_COLUMNS_A_TASK = 16  # of a learner that fits them one by one
_SHARED_ENTRIES = 16 << 20  # weights, or rows' signs, of the columns that share a factorisation


@dataclass(frozen=True)
class WholeDataRecipe(Recipe):
    """The bch recipe's code, with columns from one of `dask_ecoc.learners` or from the user's own estimator."""

    dense_rows: bool

    @property
    def dense(self) -> bool:
        return self.dense_rows

    @property
    def title(self) -> str:
        estimator = self.settings.estimator
        return f"the {self.settings.learner} learner" if estimator is None else type(estimator).__name__

    def takes(self) -> set[str]:
        settings = self.settings
        names = code_settings(settings) | {"decoding", "partitions"}
        names |= {"learner", *_LEARNER_SETTINGS[settings.learner]} if settings.estimator is None else {"estimator"}
        has_sparse_scorer = not (self.dense or settings.voting or settings.learner == "kernel-fisher")
        return names | {"quantise"} if has_sparse_scorer else names

    def memory(self, shape: Shape) -> dict[str, Need]:
        return {}  # it follows from the shards' real size, so `fit` checks it

    def fit(self, runner: Runner, data: Data) -> Fitted:
        self._require_room(runner, data, columns=1)  # most of the need is known before the code is
        code = make_code(runner, data, self.settings, dense_edges if self.dense else sparse_edges)
        self._require_room(runner, data, code.columns)
        plan = runner.result(runner.submit(make_plan, data.shards, code.decoder, self.settings))
        estimator = self.settings.estimator
        if plan.weighted and (estimator is None or not takes_weights(estimator)):
            runner.note(f"{self.title} takes no row weights, so every row counts alike")

        parts = {"kernel": plan.kernel} if plan.kernel else {}
        parts |= {"scorer": self._scorer(runner, data, code, plan), "decoder": code.decoder}
        facts: dict[str, Any] = {"dimension": plan.dimension} if plan.dimension else {}
        return calibrated(runner, data, parts, facts | {"columns": code.columns, "assignment": code.score})

    def _scorer(self, runner: Runner, data: Data, code: Code, plan: Plan) -> Pending[File]:
        settings = self.settings
        members = settings.members if settings.learner == "fisher-ensemble" else 1
        fitting = [
            [
                runner.submit(fit_block, data.shards, code.decoder, span, batch, plan, settings)
                for batch in runs_of(members, _MEMBERS_A_TASK)
            ]
            for span in runs_of(code.columns, columns_a_task(data, settings, code.columns))
        ]
        blocks = runner.result(fitting)
        if "quantise" in settings.given and not all(block.columns for batches in blocks for block in batches):
            runner.note(f"quantise has no effect on {self.title}, which is not linear")
        if settings.voting:
            return runner.submit(gather_voters, blocks, settings)
        dense = self.dense or plan.kernel is not None
        return runner.submit(gather_columns, blocks, members, dense, settings.quantise)

    def _require_room(self, runner: Runner, data: Data, columns: int) -> None:
        need = Need(task_bytes(data, self.settings, columns), _LESS_MEMORY)
        require_room(runner, {"train": need}, f"{data.rows:,} rows, all of which {self.title} holds in memory,")


def columns_a_task(data: Data, settings: Settings, columns: int) -> int:
    """Choose how many columns a task fits. For sparse rows they become a block of the scorer, and so are padded."""
    if "fisher" in settings.learner:
        most = max(_SHARED_ENTRIES // max(data.rows, data.features.width) // STRIP, 1) * STRIP
    else:
        most = _DENSE_COLUMNS_A_TASK if data.features.dense else STRIP
    if not settings.partitions:
        return most
    share = ceil(columns / settings.partitions)
    return min(most, share if data.features.dense else padded(share))


def task_bytes(data: Data, settings: Settings, columns: int) -> int:
    """Estimate the memory of the largest task, for a code of so many columns."""
    rows = data.rows
    width = data.features.width
    sparse = not data.features.dense
    stored = sum(shard.size for shard in data.shards)
    if settings.learner == "hard-svm":
        working = hard_margin.working_bytes(rows, width, sparse)
    elif settings.learner == "bound-minimiser":
        working = bound_minimiser.working_bytes(rows, width, sparse)
    elif settings.learner == "kernel-fisher":
        working = (24 if sparse else 8) * rows**2 + member_bytes(rows, rows, True, settings.dimension)
        width = rows
    elif "fisher" in settings.learner:
        working = member_bytes(rows, width, sparse, settings.dimension)
    else:
        working = 2 * stored  # most estimators copy their rows to double precision; the rest is their own affair
    if settings.voting:
        column = 12 * settings.members * (settings.dimension or min(rows, width, 2 * MOST_DEFAULT_DIMENSIONS) // 2)
    else:
        column = (3 if sparse and settings.quantise else 12) * width
    step = min(columns_a_task(data, settings, columns), columns)
    return max(3 * stored + working + 16 * step * (rows + width), column * columns)

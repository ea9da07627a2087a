"""The order of an evaluation's tasks: tally each part of the input, and add the tallies up."""

from itertools import accumulate
from typing import Any

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.jobs.evaluate.stages import Tallied, merge_tallies, summarise_tallies, tally_part, tally_shard
from dask_ecoc.jobs.portions import in_portions
from dask_ecoc.jobs.saved_model import SavedModel
from dask_ecoc.recipes.shared.fitted import Trial
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.files import File

_HEADLINES = ("rows", "top1", "top5", "top10", "calibration_error")
_TRIAL_ROWS = 4000
_TASK_ROWS = 2000  # the command waits for these tasks alone, so there are two


def evaluate(runner: Runner, model: SavedModel, rows: Parsed) -> dict[str, Any]:
    """Measure a saved model on labelled rows."""
    rows = in_portions(runner, model, rows)
    rows_before = accumulate((part.rows for part in rows.parts), initial=0)
    tallies = [runner.submit(tally_part, model, part, before).output for part, before in zip(rows.parts, rows_before)]
    return summarise(runner, model, tallies)


def tally_trial(runner: Runner, trial: Trial, table: File) -> dict[str, list[Pending[Tallied]]]:
    """Start tallying some validation rows, so that a model that was given no test rows still has metrics to report."""
    parts = list(trial.parts.values())
    by_kind = {
        "new": [each for each in trial.shards if not each.seen],
        "seen": [each for each in trial.shards if each.seen],
    }
    return {kind: _tally_shards(runner, parts, shards, table) for kind, shards in by_kind.items() if shards}


def summarise_trial(runner: Runner, model: SavedModel, tallies: dict[str, list[Pending[Tallied]]]) -> dict[str, Any]:
    """Give the metrics of the new rows if there are any, with the headlines of any seen rows beside them."""
    by_kind = {kind: summarise(runner, model, each) for kind, each in tallies.items()}
    metrics = by_kind.get("new") or by_kind["seen"]
    if "seen" in by_kind:
        metrics["seen"] = {name: by_kind["seen"][name] for name in _HEADLINES}
    return metrics


def _tally_shards(runner: Runner, parts: list[File], shards: list[Shard], table: File) -> list[Pending[Tallied]]:
    tallies = []
    left = _TRIAL_ROWS
    for shard in shards:
        rows = min(shard.rows, left)
        for first in range(0, rows, _TASK_ROWS):
            span = range(first, min(first + _TASK_ROWS, rows))
            tallies.append(runner.submit(tally_shard, parts, shard, span, table).output)
        left -= shard.rows
    return tallies


def summarise(runner: Runner, model: SavedModel, tallies: list[Pending[Tallied]]) -> dict[str, Any]:
    """Add tallies up into metrics."""
    return dict(runner.result(runner.submit(summarise_tallies, runner.reduce(merge_tallies, tallies), model)))

"""The promotion gate: score a new version and the current one on the same rows, and judge."""

from typing import Any

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.jobs.evaluate.job import evaluate
from dask_ecoc.jobs.saved_model import SavedModel
from dask_ecoc.retraining.gate_rows import pick_rows, used_draws
from dask_ecoc.runtime.runner import Runner

Scores = dict[str, dict[str, dict[str, Any]]]  # by rows ("gate", "test"), then by model ("new", "current")

_ROWS = 5000
_SHARES = (0.001, 0.05)
_PARTS_A_TASK = 16


def default_share(rows: int) -> float:
    return min(max(_ROWS / rows, _SHARES[0]), _SHARES[1])


def score(runner: Runner, models: dict[str, SavedModel], rows: dict[str, Parsed], share: float) -> Scores:
    """Metrics on the training input's held-back `share`, unless that has no rows, and on the test input, if any."""
    parts = rows["train"].parts
    validation = rows["validation"].parts if "validation" in rows else []
    used = runner.submit(used_draws, list(models.values()), validation, share).output
    groups = [parts[first : first + _PARTS_A_TASK] for first in range(0, len(parts), _PARTS_A_TASK)]
    picked = runner.result([runner.submit(pick_rows, group, used, share) for group in groups])
    judges = {"gate": Parsed([part for some in picked for part in some]), "test": rows.get("test", Parsed([]))}
    return {
        name: {which: evaluate(runner, model, judge) for which, model in models.items()}
        for name, judge in judges.items()
        if judge.parts
    }


def objection(scores: Scores, margin: float) -> str | None:
    """Why the new version may not replace the current one, if it may not."""
    for name, both in scores.items():
        new = both["new"]
        current = both.get("current")
        if current and round(current["top1"] - new["top1"], 12) > margin:
            return (
                f"its top-1 on {new['rows']:,} {name} rows is {new['top1']:.2%}, "
                f"against the current version's {current['top1']:.2%}"
            )
    return None


def headlines(scores: Scores) -> Scores:
    kept = ("rows", "top1", "top5", "top10", "macro_top1", "calibration_error")
    return {
        name: {which: {key: metrics[key] for key in kept} for which, metrics in both.items()}
        for name, both in scores.items()
    }

"""What can be said of a model's true error, from labelled rows."""

from dataclasses import asdict
from typing import Any

from dask_ecoc.bounds import held_out_error
from dask_ecoc.graph.inputs import Parsed
from dask_ecoc.graph.runner import Runner
from dask_ecoc.stages import bounds
from dask_ecoc.stages.decode import SavedModel


def error_bounds(runner: Runner, model: SavedModel, rows: Parsed, metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """Both ends of the exact interval for the top-1 error in `metrics`, then any decoding bound that applies."""
    interval = held_out_error(errors=round(metrics["rows"] * (1 - metrics["top1"])), rows=metrics["rows"])
    measured = [runner.submit(bounds.measure_part, model, part) for part in rows.parts]
    return [
        asdict(each) for each in (*interval, *runner.result(runner.submit(bounds.decoding_bounds, model, measured)))
    ]

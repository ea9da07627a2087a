"""`ecoc evaluate`."""

from typing import TYPE_CHECKING, Any

import click

from dask_ecoc.cli.display import show_bounds, show_json, show_metrics
from dask_ecoc.cli.flags import as_json, given
from dask_ecoc.cli.pipes import with_standard_input
from dask_ecoc.cli.reading import reading, reads_input
from dask_ecoc.settings.reading import ReadOptions

if TYPE_CHECKING:
    from dask_ecoc.jobs.saved_model import SavedModel
    from dask_ecoc.readers.sources import Source


def measure(
    model: "SavedModel",
    description: dict[str, Any],
    inputs: tuple[str, ...],
    values: dict[str, Any],
    sources: list["Source"] | None = None,
) -> dict[str, Any]:
    from dask_ecoc.jobs.evaluate.job import evaluate
    from dask_ecoc.jobs.saved_model import reading_options

    options = reading_options(description, given(ReadOptions, values))
    with reading(inputs, options, values, sources=sources) as (runner, rows):
        metrics = evaluate(runner, model, rows) | {"skipped_rows": rows.skipped}
        if values.get("bounds"):
            from dask_ecoc.jobs.evaluate.error_bounds import error_bounds

            metrics["bounds"] = error_bounds(runner, model, rows, metrics)
        return metrics


@click.command()
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, callback=with_standard_input, required=True)
@click.option("--bounds", is_flag=True, help="Bound the true error. INPUT must have played no part in training.")
@as_json
@reads_input
def evaluate(model: str, inputs: tuple[str, ...], as_json: bool, **values: Any) -> None:
    """Measure accuracy and calibration on labelled rows."""
    from dask_ecoc.jobs.saved_model import open_model

    metrics = measure(*open_model(model), inputs, values)
    if as_json:
        show_json(metrics)
    else:
        show_metrics(metrics, tables=True)
        if values["bounds"]:
            show_bounds(metrics["bounds"])

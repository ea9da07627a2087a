"""`ecoc evaluate` and `ecoc report`, which show the same measures as text and as a page."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from dask_ecoc.cli.display import show_bounds, show_json, show_metrics
from dask_ecoc.cli.flags import Sectioned, as_json, given
from dask_ecoc.cli.inputs import input_argument, reading, reads_input
from dask_ecoc.errors import InputError
from dask_ecoc.settings.reading import ReadOptions

if TYPE_CHECKING:
    from dask_ecoc.jobs.saved_model import SavedModel
    from dask_ecoc.readers.sources import Source


@click.command(cls=Sectioned)
@click.argument("model")
@input_argument()
@click.option("--bounds", is_flag=True, help="Bound the true error. INPUT must have played no part in training.")
@as_json
@reads_input
def evaluate(model: str, inputs: tuple[str, ...], as_json: bool, **values: Any) -> None:
    """Measure accuracy and calibration on labelled rows."""
    from dask_ecoc.jobs.saved_model import open_model

    metrics = _measure(*open_model(model), inputs, values)
    if as_json:
        show_json(metrics)
    else:
        show_metrics(metrics, tables=True)
        if values["bounds"]:
            show_bounds(metrics["bounds"])


@click.command(cls=Sectioned)
@click.argument("model")
@input_argument(metavar="[INPUT]...", required=False)
@click.option("--out", metavar="FILE", help="The page to write. By default MODEL.html, beside the model.")
@reads_input
def report(model: str, inputs: tuple[str, ...], out: str | None, **values: Any) -> None:
    """Write an HTML page about a model.

    Accuracy and mistakes are measured on the labelled rows of INPUT, or else on training's test or validation rows.
    """
    from dask_ecoc.jobs.overlap import sources_apart_from, spare_model
    from dask_ecoc.jobs.report import is_report, render
    from dask_ecoc.jobs.saved_model import open_model
    from dask_ecoc.model.folder import read_run
    from dask_ecoc.retraining.versions import describe_change
    from dask_ecoc.storage import files
    from dask_ecoc.storage.outputs import replacing_file

    url = files.absolute(out) if out else f"{files.absolute(model)}.html"
    if not url.lower().endswith((".html", ".htm")):
        raise InputError(f"--out {out}: the page's name must end in .html")
    if not inputs and any(value not in (None, ()) for value in values.values()):
        raise InputError("options for reading and for workers need an INPUT")
    saved, description = open_model(model)
    if not out and files.exists(url) and not is_report(url):
        raise InputError(f"{files.shown(url)} exists and is not a report; name the page with --out")
    sources = sources_apart_from(url, inputs, is_report) if inputs else None
    spare_model(url, saved)
    run = read_run(saved.url)
    source = "input" if inputs else "test" if "test" in run else "validation"
    metrics = _measure(saved, description, inputs, values, sources, url) if inputs else run.get(source)
    name = files.absolute(model).rpartition("/")[2]
    change = describe_change(model, saved.version) if saved.version else None
    with replacing_file(url) as draft:
        files.write(draft, render(name, description["facts"], run, metrics, source, change).encode())
    click.echo(f"wrote {out or files.shown(url)}")


def _measure(
    model: "SavedModel",
    description: dict[str, Any],
    inputs: tuple[str, ...],
    values: dict[str, Any],
    sources: list["Source"] | None = None,
    out: str | None = None,
) -> dict[str, Any]:
    from dask_ecoc.jobs.evaluate.job import evaluate
    from dask_ecoc.jobs.saved_model import reading_options

    options = reading_options(description, given(ReadOptions, values))
    with reading(inputs, options, values, sources=sources, out=out) as (runner, rows):
        model = replace(model, renaming=rows.renaming)
        metrics = evaluate(runner, model, rows) | {"skipped_rows": rows.skipped}
        if values.get("bounds"):
            from dask_ecoc.jobs.evaluate.error_bounds import error_bounds

            metrics["bounds"] = error_bounds(runner, model, rows, metrics)
        return metrics

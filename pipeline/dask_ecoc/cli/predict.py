"""`ecoc predict` and `ecoc evaluate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import isnan
from typing import TYPE_CHECKING, Any

import click

from dask_ecoc.cli.display import WILD_NUMBERS, show_bounds, show_json, show_metrics
from dask_ecoc.cli.flags import Command, as_json, flags, given
from dask_ecoc.cli.progress import progress
from dask_ecoc.errors import InputError
from dask_ecoc.settings.checking import checked
from dask_ecoc.settings.job import ClusterSettings
from dask_ecoc.settings.limits import DEFAULT_TOP, MAX_TOP
from dask_ecoc.settings.reading import ReadOptions

if TYPE_CHECKING:
    from dask_ecoc.dataset.inputs import Parsed
    from dask_ecoc.jobs.saved_model import SavedModel
    from dask_ecoc.readers.sources import Source
    from dask_ecoc.runtime.runner import Runner


def reads_input(command: Command) -> Command:
    """The flags that `reading` uses."""
    work = click.option("--work", metavar="FOLDER", help="Where work files go. By default, the temporary folder.")
    return work(flags(ClusterSettings)(flags(ReadOptions)(command)))


@contextmanager
def reading(
    inputs: tuple[str, ...],
    options: ReadOptions,
    values: dict[str, Any],
    *,
    labelled: bool = True,
    writes: tuple[str, ...] = (),
    sources: list["Source"] | None = None,
) -> Iterator[tuple["Runner", "Parsed"]]:
    """Parse an input, in this process unless the cluster options call for workers.

    `sources` are its files, if they have been listed already.
    """
    from dask_ecoc.dataset.inputs import parse
    from dask_ecoc.readers.listing import list_sources
    from dask_ecoc.runtime.commands import passing_runner

    cluster = checked(ClusterSettings, given(ClusterSettings, values))
    sources = sources or list_sources(inputs)
    with passing_runner(cluster, values["work"], [sources], writes) as runner, progress(runner):
        yield runner, parse(runner, sources, options, labelled=labelled)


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
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--out", metavar="FILE", required=True, help="A .parquet, .csv or .jsonl file, or a folder for Parquet parts."
)
@click.option(
    "--top", type=click.IntRange(1, MAX_TOP), default=DEFAULT_TOP, show_default=True, help="Labels for each row."
)
@click.option(
    "--min-probability",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="Leave less certain rows unanswered. With several labels a row, leave out each less likely label.",
)
@click.option("--names", is_flag=True, help="Give each label's name too, from the class file of training.")
@reads_input
def predict(
    model: str, inputs: tuple[str, ...], out: str, top: int, min_probability: float, names: bool, **values: Any
) -> None:
    """Write the likeliest labels of each row, in input order."""
    from dask_ecoc.jobs.overlap import sources_apart_from, spare_model
    from dask_ecoc.jobs.predict import job
    from dask_ecoc.jobs.predict.destination import destination_of, drafting
    from dask_ecoc.jobs.predict.outputs import holds_predictions
    from dask_ecoc.jobs.saved_model import open_model, reading_options

    if isnan(min_probability):
        raise InputError("--min-probability must be a number from 0 to 1")
    saved, description = open_model(model)
    if names and not description["facts"]["settings"].get("classes"):
        raise InputError("--names needs a model that was trained with --classes")
    destination = destination_of(out)
    sources = sources_apart_from(destination.url, inputs, holds_predictions)
    spare_model(destination.url, saved)
    options = reading_options(description, given(ReadOptions, values))
    top = min(top, description["facts"]["classes"])
    with (
        drafting(destination) as draft,
        reading(inputs, options, values, labelled=False, writes=(draft.folder,), sources=sources) as (runner, rows),
    ):
        if not rows.parts:
            raise InputError(f"{', '.join(inputs)}: no rows")
        counts = job.predict(runner, saved, rows, draft, top, min_probability, names)
    remarks = {"unanswered": "left unanswered", "wild_numbers": WILD_NUMBERS}
    if not rows.layout.text:  # in which new n-grams are the rule
        remarks["unseen_features"] = "values of unseen features ignored"
    details = [f"{counts[name]:,} {remark}" for name, remark in remarks.items() if counts[name]]
    click.echo("; ".join([f"wrote {counts['rows']:,} rows to {out}", *details]))


@click.command()
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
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

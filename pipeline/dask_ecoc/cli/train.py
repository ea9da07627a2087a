"""`ecoc train`."""

from typing import Any

import click
from pydantic import BaseModel

from dask_ecoc.cli.display import show_json, show_metrics
from dask_ecoc.cli.flags import as_json, flags, given
from dask_ecoc.cli.pipes import rewording, with_standard_input
from dask_ecoc.runtime.launch import single_threaded_libraries
from dask_ecoc.runtime.progress import progress
from dask_ecoc.settings.checking import checked
from dask_ecoc.settings.job import ClusterSettings, Job
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions

_SECTIONS: dict[str, type[BaseModel]] = {"input": ReadOptions, "model": Settings, "cluster": ClusterSettings}


@click.command()
@click.argument("train", metavar="INPUT...", nargs=-1, callback=with_standard_input)
@click.option("--out", metavar="MODEL", required=True, help="Folder to write the model to.")
@click.option(
    "--test", metavar="INPUT", multiple=True, callback=with_standard_input, help="Rows to evaluate the model on."
)
@click.option(
    "--validation",
    metavar="INPUT",
    multiple=True,
    callback=with_standard_input,
    help="Rows to calibrate on. By default, some of INPUT.",
)
@click.option("--work", metavar="FOLDER", help="Where work files go. By default, beside MODEL.")
@click.option("--keep-work", is_flag=True, help="Keep the work files, so that later runs can reuse them.")
@as_json
@flags(ClusterSettings)
@flags(ReadOptions)
@flags(Settings)
def train(as_json: bool, **values: Any) -> None:
    """Train a model. With --classes, INPUT may be left out."""
    if not values["train"] and not values["classes"]:
        raise click.UsageError("Missing argument 'INPUT...'.")
    top = {name: values[name] for name in Job.model_fields if name in values}
    train_job(
        checked(Job, top | {name: checked(kind, given(kind, values)) for name, kind in _SECTIONS.items()}), as_json
    )


@single_threaded_libraries()
def train_job(job: Job, as_json: bool = False) -> None:
    from dask_ecoc.runtime.commands import list_job, training_runner
    from dask_ecoc.runtime.placement import prepare_place

    sources = list_job(job)
    prepare_place(job.cluster, sources)
    from dask_ecoc.jobs.train import train
    from dask_ecoc.recipes.unused import refuse_unused

    refuse_unused(job.model, job.input.multi_label)
    with training_runner(job, sources) as runner, progress(runner, rewording()):
        run = runner.repairing(lambda: train(runner, job))
    if as_json:
        show_json(run)
        return
    click.echo(f"wrote {job.out} in {run['seconds']:.1f} s")
    if "test" in run:
        show_metrics(run["test"])
    elif "threshold" in (validation := run.get("validation", {})):
        click.echo(
            f"validation precision at 1: {validation['precision_at_1']:.1%}; micro F1 {validation['micro_f1']:.1%} "
            f"with --min-probability {validation['threshold']:g}"
        )
    elif "top1" in validation:
        seen = validation.get("seen", validation)
        is_apart = seen["rows"] != validation["rows"] or seen["top1"] != validation["top1"]
        beside = f" on new rows, {seen['top1']:.1%} on seen ones" * is_apart
        click.echo(f"validation top-1: {validation['top1']:.1%}{beside}")

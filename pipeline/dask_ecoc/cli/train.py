"""`ecoc train`, and `ecoc demo`, which trains on data of its own."""

from pathlib import Path
from typing import Any

import click
from pydantic import BaseModel

from dask_ecoc.cli.display import show_json, show_metrics
from dask_ecoc.cli.flags import Sectioned, as_json, flags, settings_from
from dask_ecoc.cli.inputs import input_argument, input_option, rewording
from dask_ecoc.runtime.launch import single_threaded_libraries
from dask_ecoc.runtime.progress import progress
from dask_ecoc.settings.checking import checked
from dask_ecoc.settings.job import ClusterSettings, Job
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions

_SECTIONS: dict[str, type[BaseModel]] = {"input": ReadOptions, "model": Settings, "cluster": ClusterSettings}

# Spellings that training lacks, and a name that many cities share.
_DEMO_TEXTS = ["Nueva Yorc", "Amsterdamm", "Kopenhaagn", "Стокгольме", "Springfield"]
_DEMO_PRECISION = 0.95


@click.command(cls=Sectioned)
@input_argument("train", required=False)
@click.option("--out", metavar="MODEL", required=True, help="Folder to write the model to.")
@input_option("--test", "Rows to evaluate the model on.")
@input_option("--validation", "Rows to calibrate on. By default, some of INPUT.")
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
    train_job(checked(Job, top | {name: settings_from(kind, values) for name, kind in _SECTIONS.items()}), as_json)


@click.command()
@click.option(
    "--keep", type=click.Path(file_okay=False, path_type=Path), help="Keep the data and the model in this folder."
)
@flags(ClusterSettings)
@single_threaded_libraries()
def demo(keep: Path | None, **values: Any) -> None:
    """Train on the names of 8,952 cities, evaluate, and show a few predictions."""
    cluster = settings_from(ClusterSettings, values)
    from dask_ecoc.api.model import load
    from dask_ecoc.jobs.demo_data import CITIES_LEAST_NAMES, place_names, write_places
    from dask_ecoc.storage.files import shown
    from dask_ecoc.storage.temporary import temporary_folder

    with temporary_folder() as scratch:
        folder = keep or Path(shown(scratch))
        click.echo("Learning which city a name, in any language, belongs to (data: GeoNames, CC BY 4.0).", err=True)
        train, test = write_places(folder, "cities", CITIES_LEAST_NAMES)
        train_job(Job(train=(str(train),), test=(str(test),), out=str(folder / "model"), cluster=cluster))
        found = load(folder / "model").predict(_DEMO_TEXTS, top=3, target_precision=_DEMO_PRECISION)
        names = place_names()
    for text, labels, probabilities, accepted in zip(_DEMO_TEXTS, found.labels, found.probabilities, found.accepted):
        answers = ", ".join(f"{names[str(label)]} {p:.0%}" for label, p in zip(labels, probabilities))
        click.echo(f"{text}: {answers}; {'accepted' if accepted else 'left for review'}")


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
        if unknown := validation["unseen_label_rows"] / validation["rows"]:
            click.echo(
                f"{unknown:.1%} of new rows are expected to be of classes that training lacks; without those, "
                f"{validation['known_top1']:.1%}"
            )

"""`ecoc run`, and the commands for the model store that it keeps."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import click

from dask_ecoc.cli.display import show_json
from dask_ecoc.cli.flags import as_json, flags, given, settings_from
from dask_ecoc.cli.train import train_job
from dask_ecoc.runtime.launch import single_threaded_libraries
from dask_ecoc.runtime.progress import progress
from dask_ecoc.settings.job import ClusterSettings

if TYPE_CHECKING:
    from dask_ecoc.retraining.run import Summary
    from dask_ecoc.runtime.placement import Listed
    from dask_ecoc.runtime.runner import Runner


@click.command()
@click.argument("path", metavar="MANIFEST")
@as_json
@flags(ClusterSettings)
@single_threaded_libraries()
def run(path: str, as_json: bool, **values: Any) -> None:
    """Train as a TOML manifest says, or bring its model store up to date.

    Any of the cluster options replaces the manifest's [cluster] table. Exit code 3 means that another run has the
    store, and 4 that the new version was not promoted.
    """
    from dask_ecoc.retraining.run import Summary, retrain
    from dask_ecoc.settings.manifest import read_manifest

    manifest = read_manifest(path)
    if given(ClusterSettings, values):
        manifest = manifest.model_copy(update={"cluster": settings_from(ClusterSettings, values)})
    if manifest.store is None:
        train_job(manifest, as_json)
        return
    summary = Summary()
    try:
        retrain(manifest, manifest.store, summary, _place)
    finally:
        if as_json:
            show_json(summary.model_dump(mode="json"))
    if not as_json:
        _show_summary(summary)


def _place(cluster: ClusterSettings, work: str, inputs: "Listed") -> "AbstractContextManager[Runner]":
    from dask_ecoc.runtime.placement import placed_runner, prepare_place

    @contextmanager
    def watched() -> "Iterator[Runner]":
        with placed_runner(cluster, work, inputs) as runner, progress(runner):
            yield runner

    prepare_place(cluster, inputs)
    return watched()


def _show_summary(summary: "Summary") -> None:
    click.echo(summary.message)
    if summary.start:
        click.echo(f"{summary.start} start, in {summary.seconds['total']:.1f} s: {summary.reason}")
        for name, both in summary.metrics.items():
            for key, title in ("top1", "top-1"), ("row_f1", "mean F1"):
                if key in both["new"]:
                    before = f", against {both['current'][key]:.2%} before" if key in both.get("current", ()) else ""
                    click.echo(f"{title} on {both['new']['rows']:,} {name} rows: {both['new'][key]:.2%}{before}")
        if summary.lost_classes:
            click.echo(f"lost classes: {summary.lost_classes:,}")


@click.command()
@click.argument("store")
@as_json
def versions(store: str, as_json: bool) -> None:
    """List a model store's versions."""
    from dask_ecoc.retraining.versions import describe_versions, open_store

    listed = describe_versions(open_store(store))
    if as_json:
        show_json(listed)
        return
    click.echo("  version  created (UTC)     verdict   start         rows    classes  gate top-1")
    for each in listed:
        created = each["created"][:16].replace("T", " ")
        click.echo(
            f"{'*' if each['current'] else ' '} {each['number']:7}  {created}  {each['verdict']}  {_recorded(each)}"
        )


def _recorded(version: dict[str, Any]) -> str:
    if "start" not in version:
        return "its record is damaged"
    gate = version["metrics"].get("gate")
    top1 = f"  {gate['new']['top1']:10.2%}" if gate else ""
    return f"{version['start']:5}  {version['rows']:11,}  {version['classes']:9,}{top1}"


@click.command()
@click.argument("store")
@click.argument("version", type=int)
def promote(store: str, version: int) -> None:
    """Accept a rejected VERSION, and make it current."""
    _make_current(store, version)


@click.command()
@click.argument("store")
@click.argument("version", type=int, required=False)
def rollback(store: str, version: int | None) -> None:
    """Return to VERSION. By default, to the one promoted before the current one."""
    _make_current(store, version)


def _make_current(store: str, version: int | None) -> None:
    from dask_ecoc.retraining.versions import switch_to

    click.echo(f"version {switch_to(store, version)} is current")

"""`ecoc run`."""

import click

from dask_ecoc.cli.flags import as_json
from dask_ecoc.cli.train import train_job


@click.command()
@click.argument("manifest")
@as_json
def run(manifest: str, as_json: bool) -> None:
    """Train as a TOML manifest says."""
    from dask_ecoc.manifest import read_manifest

    train_job(read_manifest(manifest), as_json)

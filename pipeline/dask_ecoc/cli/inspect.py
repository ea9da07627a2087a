"""`ecoc inspect`."""

from typing import Any

import click

from dask_ecoc.cli.display import show_facts, show_json, show_metrics
from dask_ecoc.cli.flags import Sectioned, as_json, settings_from
from dask_ecoc.cli.inputs import input_argument, reading, reads_input
from dask_ecoc.settings.reading import ReadOptions


@click.command(cls=Sectioned)
@input_argument("paths", "INPUT|MODEL")
@as_json
@reads_input
def inspect(paths: tuple[str, ...], as_json: bool, **values: Any) -> None:
    """Show what is understood of an input, or what a model holds."""
    from dask_ecoc.jobs.inspect import describe_input, describe_model, is_model
    from dask_ecoc.jobs.saved_model import open_model

    if len(paths) == 1 and is_model(paths[0]):
        if unused := [name.replace("_", "-") for name, value in values.items() if value not in (None, ())]:
            click.echo(f"note: these options are for an input, and not a model: --{', --'.join(unused)}", err=True)
        model, description = open_model(paths[0])
        facts = describe_model(model.url, description)
    else:
        with reading(paths, settings_from(ReadOptions, values), values) as (runner, rows):
            facts = describe_input(runner, rows)
    if as_json:
        show_json(facts)
        return
    run = facts.pop("run", {})
    show_facts(facts)
    if "test" in run:
        show_metrics(run["test"])

"""Look into an input or a model, and into a model's answers: `ecoc inspect` and `ecoc explain`."""

import json
import os
import sys
from typing import TYPE_CHECKING, Any

import click

from dask_ecoc.cli.display import printable, show_facts, show_json, show_metrics
from dask_ecoc.cli.flags import Sectioned, as_json, settings_from
from dask_ecoc.cli.inputs import input_argument, reading, reads_input
from dask_ecoc.errors import InputError
from dask_ecoc.settings.reading import ReadOptions

if TYPE_CHECKING:
    from dask_ecoc.api.model import Model

_SHOWN = 8  # pieces for an answer, and against it
_LEAST_SHOWN = 0.05  # log odds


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


@click.command()
@click.argument("model")
@click.argument("row")
@click.option("--top", type=click.IntRange(1, 100), default=3, show_default=True, help="Answers to explain.")
@as_json
def explain(model: str, row: str, top: int, as_json: bool) -> None:
    """Show the words or columns that speak for and against a row's answers.

    ROW is a text, or - for standard input. For a model of several columns or of numbers, it is a JSON object or list.
    """
    from dask_ecoc.api.model import load

    loaded = load(model)
    explanations = loaded.explain(_row(row, loaded), top=top)
    if as_json:
        show_json([each._asdict() for each in explanations])
        return
    for label, probability, evidence in explanations:
        click.echo(printable(f"{label}  {loaded.names.get(label, '')}").rstrip() + f"  {probability:.1%}")
        pieces = [(printable(name), odds) for name, odds in evidence.items()]
        sides = {
            "for": [each for each in pieces if each[1] >= _LEAST_SHOWN],
            "against": [each for each in reversed(pieces) if each[1] <= -_LEAST_SHOWN],
        }
        for side, some in sides.items():
            listed = ", ".join(f"{name} {odds:+.1f}" for name, odds in some[:_SHOWN])
            click.echo(f"  {side + ':':9}{listed or 'nothing'}")
    click.echo("Each number is the log odds that the answer would lose without that piece.")


def _row(argument: str, model: "Model") -> Any:
    """Read ROW, as a text or as JSON."""
    from dask_ecoc.model.intake import TEXT_ALONE, example_row

    try:
        text = (sys.stdin.buffer.read() if argument == "-" else os.fsencode(argument)).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("ROW is not in UTF-8") from None
    if os.path.isfile(argument):
        click.echo("note: ROW is taken as the row itself, and not as the file of that name", err=True)
    takes_text = model._parts.featuriser.layout == TEXT_ALONE
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        if takes_text:
            return text
        raise InputError(
            f"ROW must be JSON like {example_row(model._parts.featuriser.layout, model._facts)}: {error}"
        ) from None
    return parsed if isinstance(parsed, dict) or not takes_text else text

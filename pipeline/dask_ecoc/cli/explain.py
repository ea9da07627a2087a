"""`ecoc explain`."""

import json
import sys
from typing import Any

import click

from dask_ecoc.cli.display import printable, show_json
from dask_ecoc.cli.flags import as_json
from dask_ecoc.errors import InputError

_SHOWN = 8  # pieces for an answer, and against it
_LEAST_SHOWN = 0.05  # log odds


@click.command()
@click.argument("model")
@click.argument("row")
@click.option("--top", type=click.IntRange(1, 100), default=3, show_default=True, help="Answers to explain.")
@as_json
def explain(model: str, row: str, top: int, as_json: bool) -> None:
    """Show the words or columns that speak for and against a row's answers.

    ROW is a text, or - for standard input. For a model of several columns or of numbers, it is a JSON object or list.
    """
    from dask_ecoc.features.census import Layout
    from dask_ecoc.model.model import load

    loaded = load(model)
    given: Any = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if row == "-" else row
    takes_text = loaded._parts.featuriser.layout == Layout(text=True, given=False, numbers=0)
    try:
        parsed = json.loads(given)
        given = parsed if isinstance(parsed, dict) or not takes_text else given
    except (ValueError, RecursionError) as error:
        if not takes_text:
            raise InputError(
                f"this model reads {loaded._parts.featuriser.layout}, so ROW must be a JSON object of columns, "
                f"or a list of numbers: {error}"
            ) from None
    explanations = loaded.explain(given, top=top)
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

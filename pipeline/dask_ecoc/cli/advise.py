"""`ecoc advise`."""

from typing import Any

import click

from dask_ecoc.cli.display import show_json
from dask_ecoc.cli.flags import Sectioned, as_json, flags, settings_from
from dask_ecoc.cli.inputs import input_argument, input_option, reading, reads_input
from dask_ecoc.errors import InputError
from dask_ecoc.runtime.launch import single_threaded_libraries
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.limits import DEFAULT_TOLERANCE
from dask_ecoc.settings.reading import ReadOptions

_USUAL_TRIES = 3


@click.command(cls=Sectioned)
@input_argument()
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 100),
    default=DEFAULT_TOLERANCE,
    show_default=True,
    metavar="POINTS",
    help="Top-1 that compression may cost, in percentage points.",
)
@click.option("--try", "dimensions", type=click.IntRange(1), multiple=True, metavar="DIM", help="A dimension to try.")
@input_option("--validation", "Rows to measure on. By default, some of INPUT.")
@as_json
@reads_input
@flags(Settings, without=("classes", "encoder"))
@single_threaded_libraries()
def advise(
    inputs: tuple[str, ...],
    tolerance: float,
    dimensions: tuple[int, ...],
    validation: tuple[str, ...],
    as_json: bool,
    **values: Any,
) -> None:
    """Say how far the features can be compressed. Give it the settings that you will train with."""
    from dask_ecoc.dataset.data import take_census
    from dask_ecoc.dataset.inputs import parse_like
    from dask_ecoc.jobs.advise.job import Adviser
    from dask_ecoc.readers.listing import list_sources
    from dask_ecoc.recipes.unused import refuse_unused

    settings = settings_from(Settings, values)
    options = settings_from(ReadOptions, values)
    if settings.compress:
        raise InputError("advise chooses --compress; name the dimensions to try with --try")
    if not tolerance >= 0:
        raise InputError(f"--tolerance must be a number of points, not {tolerance}")
    refuse_unused(settings.model_copy(update={"compress": "auto"}))
    if values["multi_label"]:
        raise InputError("advise measures rows of one class, so it cannot go with --multi-label; see --first-label")
    with reading(inputs, options, values, trainings=1 + (len(dimensions) or _USUAL_TRIES)) as (runner, rows):
        others = parse_like(runner, list_sources(validation), rows.with_columns(options), rows) if validation else None
        adviser = Adviser(runner, take_census(runner, rows), others, settings)
        advice = adviser.report(dimensions, tolerance)
    if as_json:
        show_json(advice)
    else:
        _show(advice, bool(validation))


def _show(advice: dict[str, Any], own_validation: bool) -> None:
    click.echo(
        "{classes:,} classes, {features:,} features; trained on {sample_rows:,} of {rows:,} rows, and measured on "
        "{validation_rows:,} others\nin {survey_rows:,} rows of {survey_classes:,} classes: "
        "effective dimension {effective_dimension:,.1f}".format_map(advice)
    )
    margins = "  ".join(f"{percent}% {cosine:.3f}" for percent, cosine in advice["margins"].items())
    click.echo(f"column margins, as cosines: {margins}; {advice['column_error']:.1%} are wrong\n")
    click.echo("dimension  flips: predicted  measured   top-1    loss  at most  model MB")
    whole = advice["uncompressed"]
    click.echo(f"{'none':>9}  {whole['top1']:34.2%}  {whole['model_bytes'] / 1e6:25,.1f}")
    for each in reversed(advice["candidates"]):
        click.echo(
            f"{each['dimension']:9,}  {each['predicted_flips']:16.3f}  {each['measured_flips']:8.3f}  "
            f"{each['top1']:6.2%}  {100 * each['loss']['measured']:6.2f}  {100 * each['loss']['at_most']:7.2f}  "
            f"{each['model_bytes'] / 1e6:8,.1f}"
        )
    if advice["untried"]:
        click.echo(f"not tried, to save time: {', '.join(map(str, advice['untried']))}; --try measures any dimension")
    verdict = f"--compress {advice['advised']}" if advice["advised"] else "no compression"
    click.echo(f"\nadvice for a loss of at most {advice['tolerance']:g} (points of top-1): {verdict}")
    click.echo("This is an estimate from a sample, not a guarantee.")
    if advice["advised"] and not own_validation:
        click.echo("Rows unlike INPUT can lose more; give some as --validation.")

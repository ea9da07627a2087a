"""`ecoc audit`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from dask_ecoc.cli.display import show_json, show_table
from dask_ecoc.cli.flags import Sectioned, as_json, flags, settings_from
from dask_ecoc.cli.inputs import input_argument, reading, reads_input, rewording, spare_standard_input
from dask_ecoc.errors import InputError
from dask_ecoc.runtime.launch import single_threaded_libraries
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.limits import FOLDS, SUSPECTS
from dask_ecoc.settings.reading import ReadOptions

if TYPE_CHECKING:
    from dask_ecoc.jobs.audit import Findings

_SHOWN_ROWS, _SHOWN_PAIRS = 15, 8


@click.command(cls=Sectioned)
@input_argument()
@click.option("--out", metavar="FILE", help="A .csv, .jsonl or .parquet file for the rows, or - for JSON Lines.")
@click.option(
    "--top", type=click.IntRange(1, 1_000_000), default=SUSPECTS, show_default=True, help="The most rows to list."
)
@click.option("--folds", type=click.IntRange(2, 20), default=FOLDS, show_default=True, help="Models to train.")
@as_json
@reads_input
@flags(Settings)
@single_threaded_libraries()
def audit(inputs: tuple[str, ...], out: str | None, top: int, folds: int, as_json: bool, **values: Any) -> None:
    """Rank the rows that are probably mislabelled, and list classes that are hard to tell apart.

    Each row is judged by a model that was trained without it.
    """
    import pyarrow as pa

    from dask_ecoc.dataset.side_information import open_side_information
    from dask_ecoc.jobs import audit as job
    from dask_ecoc.jobs.overlap import sources_apart_from
    from dask_ecoc.jobs.prediction_files import SUFFIXES, suffix_of, write_tables
    from dask_ecoc.recipes.unused import refuse_unused
    from dask_ecoc.storage import files
    from dask_ecoc.storage.outputs import replacing_file

    settings = settings_from(Settings, values)
    options = settings_from(ReadOptions, values)
    refuse_unused(settings, options.multi_label)
    spare_standard_input(out)
    if out == "-" and as_json:
        raise InputError("--json and --out - both write to standard output, so give only one of them")
    if out is not None and out != "-":
        if suffix_of(out) not in SUFFIXES:
            raise InputError(f"--out {out}: the name must end in .csv, .jsonl or .parquet")
        for paths in inputs, *([path] for path in (settings.classes, settings.similarity, options.rename) if path):
            sources_apart_from(files.absolute(out), paths, lambda _: False)
    how = options.serving(locates_rows=True)
    with reading(inputs, how, values, out=None if out == "-" else out, trainings=folds) as (runner, rows):
        found = job.audit(runner, rows, settings, open_side_information(runner, settings, options), folds, top)
    suspects = found.suspects
    suspects = suspects.set_column(0, "file", pa.array(map(rewording(), suspects["file"].to_pylist()), pa.string()))
    if out == "-":
        write_tables([suspects], sys.stdout.buffer, ".jsonl")
        return
    if out:
        with replacing_file(files.absolute(out)) as draft, files.replacing(draft) as file:
            write_tables([suspects], file, suffix_of(out))
    if as_json:
        counts = {"rows": found.rows, "agreeing": found.agreeing}
        show_json(counts | {"suspects": suspects.to_pylist(), "pairs": found.pairs.to_pylist()})
    else:
        _show(found, suspects[:_SHOWN_ROWS].to_pylist())
        if out:
            click.echo(f"\nwrote {len(suspects):,} rows to {out}; read from the top, until the suggestions turn wrong")
        elif len(suspects) > _SHOWN_ROWS:
            click.echo("\n--out FILE writes more rows")


def _show(found: "Findings", suspects: list[dict[str, Any]]) -> None:
    def label(row: dict[str, Any], key: str) -> str:
        return "(missing)" if row[key] is None else f"{row[key]} {row.get(f'{key}_name') or ''}"

    click.echo(f"Models that did not learn them agree with {found.agreeing / found.rows:.1%} of {found.rows:,} labels.")
    if suspects:
        places = ["file", "line"] if len({row["file"] for row in suspects}) > 1 else ["line"]
        places += ["id"] * any(row["id"] for row in suspects)
        texts = ["text"] * ("text" in suspects[0])
        click.echo("\nThe most suspect rows:")
        cells = [
            [
                *(row[name][-39:] if name == "file" else row[name] for name in places),
                label(row, "label"),
                f"{row['suggested_probability']:4.0%} {label(row, 'suggested')}",
                *(row[name] for name in texts),
            ]
            for row in suspects
        ]
        show_table([*places, "label", "suggested", *texts], cells)
    if pairs := found.pairs[:_SHOWN_PAIRS].to_pylist():
        click.echo("\nClasses that are hard to tell apart:")
        cells = [[label(row, "label"), label(row, "other"), f"{row['confused']:,} of {row['rows']:,}"] for row in pairs]
        show_table(["label", "other", "rows taken for the other"], cells)

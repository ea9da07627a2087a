"""`ecoc predict`."""

import sys
from collections import Counter
from contextlib import nullcontext
from itertools import islice
from math import isnan
from typing import TYPE_CHECKING, Any

import click

from dask_ecoc.cli.display import WILD_NUMBERS, show_table
from dask_ecoc.cli.flags import Sectioned, given
from dask_ecoc.cli.inputs import input_argument, input_option, reading, reads_input, spare_standard_input
from dask_ecoc.errors import InputError
from dask_ecoc.settings.limits import DEFAULT_TOP, MAX_TOP
from dask_ecoc.settings.reading import ReadOptions

if TYPE_CHECKING:
    from dask_ecoc.dataset.inputs import Parsed
    from dask_ecoc.jobs.predict import Results
    from dask_ecoc.jobs.saved_model import SavedModel
    from dask_ecoc.model.acceptance import Policy
    from dask_ecoc.readers.sources import Source
    from dask_ecoc.runtime.runner import Runner

_SHOWN_ROWS, _SHOWN_LABELS = 10, 3


@click.command(cls=Sectioned)
@click.argument("model")
@input_argument()
@click.option(
    "--out",
    metavar="FILE",
    help="A .parquet, .csv or .jsonl file, a folder for Parquet parts, or - for standard output. "
    "Without it, the first rows are shown.",
)
@click.option("--out-format", type=click.Choice(["jsonl", "csv"]), help="Of standard output.  [default: jsonl]")
@click.option(
    "--top", type=click.IntRange(1, MAX_TOP), default=DEFAULT_TOP, show_default=True, help="Labels for each row."
)
@click.option(
    "--min-probability",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="Leave less certain rows unanswered. With several labels a row, give each label that reaches it.",
)
@click.option(
    "--target-precision",
    type=float,
    metavar="SHARE",
    help="Say of each row whether to accept it, so that this share of the accepted ones is right.",
)
@input_option(
    "--validation", "Labelled rows to judge --target-precision on. By default, those that training set aside."
)
@click.option("--names", is_flag=True, help="Give each label's name too, from the class file of training.")
@click.option("--keep-columns", multiple=True, metavar="A,B", help="Columns of INPUT to carry into the result.")
@reads_input
def predict(model: str, inputs: tuple[str, ...], out: str | None, **values: Any) -> None:
    """Give the likeliest labels of each row, in input order."""
    from dask_ecoc.jobs import predict as job
    from dask_ecoc.jobs.overlap import sources_apart_from, spare_model
    from dask_ecoc.jobs.prediction_files import destination_of, drafting, holds_predictions, write_tables
    from dask_ecoc.jobs.saved_model import open_model, reading_options
    from dask_ecoc.readers.limits import MAX_LABELS_A_ROW
    from dask_ecoc.readers.listing import list_sources

    _check_flags(out, values)
    spare_standard_input(out)
    saved, description = open_model(model)
    if values["names"] and not description["facts"]["settings"].get("classes"):
        raise InputError("--names needs a model that was trained with --classes")
    destination = None if out is None or out == "-" else destination_of(out)

    def listed(paths: tuple[str, ...]) -> list["Source"]:
        return sources_apart_from(destination.url, paths, holds_predictions) if destination else list_sources(paths)

    sources = listed(inputs)
    validation = listed(values["validation"]) if values["validation"] else []
    if destination:
        spare_model(destination.url, saved)
    options = reading_options(description, given(ReadOptions, values))
    kept = dict.fromkeys(name.strip() for each in values["keep_columns"] for name in each.split(","))
    is_usual_top = click.get_current_context().get_parameter_source("top") is click.core.ParameterSource.DEFAULT
    all_likely = options.multi_label and values["min_probability"] > 0 and is_usual_top
    top = min(MAX_LABELS_A_ROW if all_likely else values["top"], description["facts"]["classes"])
    with drafting(destination) if destination else nullcontext() as draft:
        writes = (draft.folder,) if draft else ()
        how = options.serving(kept_columns=tuple(kept), keeps_types=True)
        with reading(inputs, how, values, labelled=False, writes=writes, sources=sources) as (runner, rows):
            if not rows.parts:
                raise InputError(f"{', '.join(inputs)}: no rows")
            policy = _policy(runner, saved, values["target_precision"], validation, options)
            texts = _first_texts(rows) if rows.layout.text and not out else []
            request = job.Request(top, values["min_probability"], values["names"], policy, all_likely)
            results = job.predict(runner, saved, rows, request)
            if draft:
                job.save(runner, results, draft)
            elif out:
                write_tables(results.tables(), sys.stdout.buffer, f".{values['out_format'] or 'jsonl'}", results.top)
                sys.stdout.flush()
            else:
                table = _first_rows(results, texts)
    if not out:
        show_table(*table)
    click.echo(_summary(results.counts, out, policy, rows.layout.text), err=out == "-")


def _check_flags(out: str | None, values: dict[str, Any]) -> None:
    from dask_ecoc.model.acceptance import check_target

    if isnan(values["min_probability"]):
        raise InputError("--min-probability must be a number from 0 to 1")
    if values["out_format"] and out != "-":
        raise InputError("--out-format is for --out -; a file's format follows from its name")
    if values["target_precision"] is not None:
        check_target(values["target_precision"])
        if values["min_probability"]:
            raise InputError("--target-precision chooses the threshold, so it cannot go with --min-probability")
    elif values["validation"]:
        raise InputError("--validation serves only to judge a --target-precision, so give one too")


def _policy(
    runner: "Runner", model: "SavedModel", target: float | None, validation: list["Source"], options: ReadOptions
) -> "Policy | None":
    if target is None:
        return None
    from dask_ecoc.dataset.inputs import parse
    from dask_ecoc.jobs.recording import record_of
    from dask_ecoc.model.acceptance import checked_policy, doubts_about
    from dask_ecoc.model.folder import read_track_record

    record = own = read_track_record(model.url)
    if validation:
        record, unknown = record_of(runner, model, parse(runner, validation, options))
        for doubt in doubts_about(record, own, unknown):
            runner.note(doubt)
    policy, caveat = checked_policy(record, target)
    if caveat:
        runner.note(caveat)
    return policy


def _first_texts(rows: "Parsed") -> list[str]:
    texts = (text for part in rows.parts for text in part.read()["text"][:_SHOWN_ROWS].to_pylist())
    return list(islice(texts, _SHOWN_ROWS))


def _first_rows(results: "Results", texts: list[str]) -> tuple[list[str], list[list[Any]]]:
    """Give the header and the cells of a table to read. Rows that have nothing else to be known by show their text."""
    from dask_ecoc.jobs.prediction_files import rows_of

    rows: list[dict[str, Any]] = []
    for table in islice(results.tables(), _SHOWN_ROWS):
        rows += rows_of(table[: _SHOWN_ROWS - len(rows)], flat=True)
    columns = [name for name in rows[0] if name not in ("labels", "names", "probabilities")]
    if texts and set(columns) <= {"accepted", "answer", "answer_name"}:
        rows = [row | {"text": text} for row, text in zip(rows, texts)]
        columns = ["text", *columns]
    places = range(min(results.top, _SHOWN_LABELS))

    def answers(row: dict[str, Any]) -> list[str]:
        named = zip(row["probabilities"], row["labels"], row.get("names") or [None] * len(row["labels"]))
        listed = [f"{probability:4.0%} {label} {name or ''}" for probability, label, name in named]
        return [listed[place] if place < len(listed) else "" for place in places]

    header = [*columns, *(f"label {place + 1}" for place in places)]
    return header, [[*(row[name] for name in columns), *answers(row)] for row in rows]


def _summary(counts: Counter[str], out: str | None, policy: "Policy | None", is_text: bool) -> str:
    rows = counts["rows"]
    said = [f"wrote {rows:,} rows to {'standard output' if out == '-' else out}"]
    if not out:
        shown = f"{min(rows, _SHOWN_ROWS):,} of {rows:,} rows are shown"
        said = [f"{shown}, with up to {_SHOWN_LABELS} labels; --out FILE writes all"]
    if policy:
        said.append(f"{counts['accepted']:,} accepted ({counts['accepted'] / rows:.0%})")
    if (ancestors := counts["answered"] - counts["accepted"]) > 0:
        said.append(f"{ancestors:,} more answered by an ancestor ({ancestors / rows:.0%})")
    remarks = {"unanswered": "left unanswered", "wild_numbers": WILD_NUMBERS}
    if not is_text:  # in which new n-grams are the rule
        remarks["unseen_features"] = "values of unseen features ignored"
    return "; ".join(said + [f"{counts[name]:,} {remark}" for name, remark in remarks.items() if counts[name]])

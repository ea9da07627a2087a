"""`ecoc predict`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from math import isnan
from typing import TYPE_CHECKING, Any, cast

import click

from dask_ecoc.cli import inputs as given_inputs
from dask_ecoc.cli.display import WILD_NUMBERS, show_json, show_table
from dask_ecoc.cli.flags import Sectioned, as_json, given, settings_from
from dask_ecoc.cli.inputs import input_option, reads_input, rewording
from dask_ecoc.errors import InputError
from dask_ecoc.runtime.progress import progress
from dask_ecoc.settings.job import ClusterSettings
from dask_ecoc.settings.limits import DEFAULT_TOP, MAX_TOP
from dask_ecoc.settings.reading import ReadOptions

if TYPE_CHECKING:
    from dask_ecoc.jobs.predict import Prediction, Results
    from dask_ecoc.jobs.prediction_files import Destination
    from dask_ecoc.jobs.saved_model import SavedModel
    from dask_ecoc.model.acceptance import Policy
    from dask_ecoc.model.ranking import Request
    from dask_ecoc.readers.pipe import Pipe
    from dask_ecoc.readers.sources import Source
    from dask_ecoc.runtime.runner import Runner

_SHOWN_ROWS, _SHOWN_LABELS = 10, 3


@click.command(cls=Sectioned)
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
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
@click.option("--among", multiple=True, metavar="LABELS", help="Give only these labels: A,B or a file that lists them.")
@click.option("--without", multiple=True, metavar="LABELS", help="Never give these labels: A,B or a file likewise.")
@click.option("--names", is_flag=True, help="Give each label's name too, from the class file of training.")
@click.option("--keep-columns", multiple=True, metavar="A,B", help="Columns of INPUT to carry into the result.")
@as_json
@reads_input
def predict(model: str, inputs: tuple[str, ...], out: str | None, **values: Any) -> None:
    """Give the likeliest labels of each row, in input order. From - to --out -, rows are answered as they come."""
    from dask_ecoc.jobs.predict import Prediction, save
    from dask_ecoc.jobs.prediction_files import destination_of, drafting, write_tables
    from dask_ecoc.jobs.saved_model import open_model, reading_options
    from dask_ecoc.runtime.commands import passing_runner

    _check_flags(out, values)
    saved, description = open_model(model)
    options = reading_options(description, given(ReadOptions, values))
    kept = dict.fromkeys(name.strip() for each in values["keep_columns"] for name in each.split(","))
    how = options.serving(kept_columns=tuple(kept), keeps_types=True)
    request, unknown = _request(saved, description, options, values)
    suffix = f".{values['out_format'] or 'jsonl'}"
    pipe, paths = None, inputs
    if inputs == ("-",) and out == "-" and not (suffix == ".csv" and request.all_likely):  # whose header needs all rows
        pipe, paths = _pipe(how)
    paths = given_inputs.with_copied_input(paths)
    given_inputs.spare_standard_input(out)
    destination = None if out is None or out == "-" else destination_of(out)
    sources, validation = (_listed(each, destination, saved) for each in (paths, values["validation"]))
    with ExitStack() as stack:
        draft = stack.enter_context(drafting(destination)) if destination else None
        places = [sources] if sources else [], [draft.folder] if draft else [], out if destination else None
        runner = stack.enter_context(passing_runner(settings_from(ClusterSettings, values), values["work"], *places))
        if not pipe:
            stack.enter_context(progress(runner, rewording(), trainings=0))
        if unknown:
            runner.note(unknown)
        policy = _policy(runner, saved, values["target_precision"], validation, options)
        prediction = Prediction(runner, saved, how, replace(request, policy=policy))
        if pipe:
            write_tables(_streamed(runner, prediction.of_pipe(pipe)), sys.stdout.buffer, suffix, request.top)
        else:
            results = prediction.of_files(sources, shown=0 if out else _SHOWN_ROWS)
        if not prediction.counts["rows"]:
            raise InputError(f"{given_inputs.STANDARD_INPUT if pipe else ', '.join(paths)}: no rows")
        if draft:
            save(runner, results, draft)
        elif not out:
            table = _first_rows(results)
        elif not pipe:
            write_tables(results.tables(), sys.stdout.buffer, suffix, results.top)
    if values["as_json"]:
        show_json(prediction.summary() | {"notes": list(map(rewording(), runner.notes))})
        return
    if not out:
        show_table(*table)
    click.echo(_summary(prediction, out, policy), err=out == "-")


def _request(
    model: "SavedModel", description: dict[str, Any], options: ReadOptions, values: dict[str, Any]
) -> tuple["Request", str | None]:
    """Give the request, still without its policy, and any note on the labels that are listed."""
    from dask_ecoc.model.allowed import allowed_classes, listed_labels
    from dask_ecoc.model.folder import read_classes
    from dask_ecoc.model.ranking import Request
    from dask_ecoc.readers.limits import MAX_LABELS_A_ROW

    if values["names"] and all(part["kind"] != "taxonomy" for part in description["parts"]):
        raise InputError("--names needs a model that was trained with --classes")
    is_usual_top = click.get_current_context().get_parameter_source("top") is click.core.ParameterSource.DEFAULT
    all_likely = options.multi_label and values["min_probability"] > 0 and is_usual_top
    allowed = note = None
    if values["among"] or values["without"]:
        classes = read_classes(model.url)
        lists = (listed_labels(values[flag], classes, options) for flag in ("among", "without"))
        allowed, note = allowed_classes(classes, *lists)
    choices = description["facts"]["classes"] if allowed is None else int(allowed.sum())
    top = min(MAX_LABELS_A_ROW if all_likely else values["top"], choices)
    return Request(top, values["min_probability"], values["names"], None, allowed, all_likely), note


def _pipe(options: ReadOptions) -> tuple["Pipe | None", tuple[str, ...]]:
    """Give standard input as a pipe, or else the path of its copy, if its format must be read as a whole."""
    from dask_ecoc.readers.pipe import Pipe

    given_inputs.claim_standard_input(("-",))
    pipe = Pipe(cast(Any, sys.stdin.buffer), given_inputs.STANDARD_INPUT, options)
    if not given_inputs.compression_of(pipe.unread) and pipe.has_lines():
        return pipe, ()
    return None, given_inputs.with_copied_input(("-",), pipe.unread)


def _listed(paths: tuple[str, ...], out: "Destination | None", model: "SavedModel") -> list["Source"]:
    from dask_ecoc.jobs.overlap import sources_apart_from, spare_model
    from dask_ecoc.jobs.prediction_files import holds_predictions
    from dask_ecoc.readers.listing import list_sources

    if not out or not paths:
        return list_sources(paths) if paths else []
    spare_model(out.url, model)
    return sources_apart_from(out.url, paths, holds_predictions)


def _streamed(runner: "Runner", blocks: Iterator["Results"]) -> Iterator[Any]:
    """Yield the tables of a stream, and show notes as they arise. It has no end to show progress towards."""
    said = 0
    for results in chain(blocks, [None]):
        for note in runner.notes[said:]:
            click.echo(f"note: {note}", err=True)
        said = len(runner.notes)
        yield from results.tables() if results else ()


def _check_flags(out: str | None, values: dict[str, Any]) -> None:
    from dask_ecoc.model.acceptance import check_target

    if isnan(values["min_probability"]):
        raise InputError("--min-probability must be a number from 0 to 1")
    if values["out_format"] and out != "-":
        raise InputError("--out-format is for --out -; a file's format follows from its name")
    if (values["rename"] or values["latest_by_id"]) and not values["validation"]:
        raise InputError("--rename and --latest-by-id amend labelled rows, so here they need --validation")
    if values["as_json"] and out in (None, "-"):
        raise InputError("--json prints a summary, so the answers need --out FILE")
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


def _first_rows(results: "Results") -> tuple[list[str], list[list[Any]]]:
    """Give the header and the cells of a table to read. Rows that have nothing else to be known by show their text."""
    from dask_ecoc.jobs.prediction_files import as_shown

    rows: list[dict[str, Any]] = []
    lists = "labels", "names", "probabilities"
    for table in islice(results.tables(), _SHOWN_ROWS):
        first = table[: _SHOWN_ROWS - len(rows)]
        cells = [(first[name] if name in lists else as_shown(first[name])).to_pylist() for name in first.column_names]
        rows += [dict(zip(first.column_names, row)) for row in zip(*cells)]
    columns = [name for name in rows[0] if name not in lists]
    if results.texts and set(columns) <= {"accepted", "answer", "answer_name"}:
        rows = [row | {"text": text} for row, text in zip(rows, results.texts)]
        columns = ["text", *columns]
    places = range(min(results.top, _SHOWN_LABELS))

    def answers(row: dict[str, Any]) -> list[str]:
        named = zip(row["probabilities"], row["labels"], row.get("names") or [None] * len(row["labels"]))
        listed = [f"{probability:4.0%} {label} {name or ''}" for probability, label, name in named]
        return [listed[place] if place < len(listed) else "" for place in places]

    header = [*columns, *(f"label {place + 1}" for place in places)]
    return header, [[*(row[name] for name in columns), *answers(row)] for row in rows]


def _summary(prediction: "Prediction", out: str | None, policy: "Policy | None") -> str:
    counts = prediction.counts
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
    remarks["unseen_features"] = "values of unseen features ignored"
    return "; ".join(said + [f"{counts[name]:,} {remark}" for name, remark in remarks.items() if counts[name]])

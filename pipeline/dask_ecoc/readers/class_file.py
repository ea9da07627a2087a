"""A class file: a table of labels, with any of their names, descriptions and parents."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.formats import TABLES, detect_format, read_rows
from dask_ecoc.readers.intake import texts_of
from dask_ecoc.readers.labels import label_strings
from dask_ecoc.readers.lines import read_lines
from dask_ecoc.readers.numerals import is_missing
from dask_ecoc.readers.reading import Block, Reading
from dask_ecoc.readers.rename_table import renamed, renamed_rows
from dask_ecoc.readers.rows import KEPT, ReadReport
from dask_ecoc.readers.sources import Source, at_hand
from dask_ecoc.settings.limits import MAX_CLASSES, MAX_LEVELS, NO_PARENT
from dask_ecoc.settings.reading import ReadOptions

_COLUMNS = ("name", "text", "parent")
_XMC_FILE = re.compile(r"/lbl\.json(\.\w+)?(\?[^/]*)?$")  # of the XMC repository, whose labels number its rows
_XMC_COLUMNS = ("title", "content", "parent")
_SHARED_OPTIONS = {"encoding", "quotes", "skip_bad_rows"}  # the rest are about the rows' own files
_SHOWN_STEPS = 5  # of a cycle

_Place = Callable[[int], str]  # says where a row of the table stands in its file


def read_class_file(
    sources: Sequence[Source], options: ReadOptions, renaming: pa.Table | None = None
) -> tuple[pa.Table, ReadReport]:
    """Read and check a class file, which may come in several parts. `options` are those of the training rows.

    The table is sorted by `label`. Its `name` and `text` may be empty, and `parent` is a row's number or NO_PARENT.
    """
    options = ReadOptions(**options.model_dump(include=_SHARED_OPTIONS))
    report = ReadReport()
    readings: list[Reading] = []
    tables = []
    for source in sources:
        with at_hand(source) as readable:
            readings.append(_reading(readable, options, report))
            tables += [_plain(table, readings) for table in read_rows(readings[-1])]
        if sum(map(len, tables)) > MAX_CLASSES:
            raise InputError(f"{source.name}: a class file may have at most {MAX_CLASSES:,} rows")
    if not tables:
        raise InputError(f"{sources[0].name}: the class file has no rows")
    table = pa.concat_tables(tables).sort_by("label").combine_chunks()
    if not any(pc.any(pc.not_equal(table[name], "")).as_py() for name in _COLUMNS):
        raise InputError(f"{sources[0].name}: a class file needs a column 'name', 'text' or 'parent' that is not empty")

    def place(row: int) -> str:
        return readings[table["file"][row].as_py()].place(table["line"][row].as_py() - 1)

    labels = table["label"].chunk(0)
    _refuse_repeats(labels, place)
    parents = _parent_rows(labels, table["parent"].chunk(0), place)
    _refuse_cycles(labels, parents, place)
    if renaming:
        table, parents = _renamed(table, parents, renaming)
        _refuse_cycles(table["label"].chunk(0), parents, place)
    report.integer_labels |= not readings[0].labelled
    report.warnings = [f"{sources[0].name}: {warning}" for warning in report.warnings]
    return table.select(["label", "name", "text"]).append_column("parent", pa.array(parents)), report


def read_labels(source: Source, options: ReadOptions) -> pa.Array:
    """Read a list of labels: one on each line of a text file, or the column `label` of a table such as a class file."""
    options = ReadOptions(**options.model_dump(include=_SHARED_OPTIONS))
    with at_hand(source) as readable:
        if source.suffix in ("", ".txt"):
            runs = read_lines(Reading(Block(readable, "fasttext"), options, False))
            return pa.array(
                filter(None, (line.strip() for _, run in runs for line in run.decode().split("\n"))), pa.string()
            )
        tables = read_rows(_reading(readable, options, ReadReport()))
        return pa.chunked_array(
            [each for table in tables for each in table["label"].chunks], pa.string()
        ).combine_chunks()


def _reading(source: Source, options: ReadOptions, report: ReadReport) -> Reading:
    if (format := detect_format(source, options)) not in TABLES:
        raise InputError(f"{source.name}: a class file must be a table with named columns, not {format}")
    columns = _XMC_COLUMNS if _XMC_FILE.search(source.path) else _COLUMNS
    if columns is _XMC_COLUMNS:  # skipping a row would give the later ones other labels
        options = options.model_copy(update={"skip_bad_rows": False, "id_column": "uid"})
    options = options.serving(describes_classes=True, kept_columns=columns, locates_rows=True, requires_id=False)
    return Reading(Block(source, format), options, columns is _COLUMNS, report)


def _plain(rows: pa.Table, readings: list[Reading]) -> pa.Table:
    """Give a batch of the last reading every column, with an empty string for nothing."""
    reading, faults = readings[-1], Faults(len(rows))
    name, text, parent = (
        rows[KEPT + each].combine_chunks() if KEPT + each in rows.column_names else pa.nulls(len(rows))
        for each in reading.options.purpose.kept_columns
    )
    columns = {
        "label": rows["label"] if reading.labelled else rows["position"].cast(pa.string()),
        "name": pc.utf8_trim_whitespace(texts_of(name, "name").fill_null("")),
        "text": pc.utf8_trim_whitespace(texts_of(text, "text").fill_null("")),
        "parent": label_strings(parent, faults).fill_null(""),
    }
    if faults.bad.any():
        row = int(faults.bad.argmax())
        raise reading.error(f"the parent is no label: {faults.cause(row)}", rows["line"][row].as_py() - 1)
    return pa.table(columns | {"file": np.full(len(rows), len(readings) - 1), "line": rows["line"]})


def _renamed(table: pa.Table, parents: Array, renaming: pa.Table) -> tuple[pa.Table, Array]:
    """Of the rows that come to share a label, keep the one that had it already, or else the first."""
    labels = renamed(table["label"].chunk(0), renaming)
    is_old = pc.not_equal(labels, table["label"])
    order = pc.sort_indices(pa.table({"label": labels, "old": is_old}), [("label", "ascending"), ("old", "ascending")])
    distinct = labels.take(order).unique()
    kept = order.to_numpy()[pc.index_in(distinct, labels.take(order)).to_numpy()]
    heirs = np.append(pc.index_in(labels, distinct).to_numpy(), np.int32(NO_PARENT))  # the last is for NO_PARENT
    above = parents[kept]
    while (is_own := heirs[above] == np.arange(len(kept))).any():  # a class that has taken in its parent moves up
        above[is_own] = parents[above[is_own]]
    return renamed_rows(table.take(kept), renaming).combine_chunks(), heirs[above]


def _refuse_repeats(labels: pa.Array, place: _Place) -> None:
    """The labels are sorted, and equal ones are in the order of the file."""
    first = pc.index(pc.equal(labels[:-1], labels[1:]), True).as_py()
    if first >= 0:
        label = shown(labels[first].as_py())
        raise InputError(f"{place(first + 1)}: the label {label} is listed again; it is also at {place(first)}")


def _parent_rows(labels: pa.Array, parents: pa.Array, place: _Place) -> Array:
    """Find each parent among the labels. pandas writes 11 as 11.0 in a column with gaps, which roots make."""
    tidied = pc.replace_substring_regex(pc.utf8_trim_whitespace(parents), r"^(-?\d+)\.0$", r"\1")
    found = pc.coalesce(pc.index_in(parents, labels), pc.index_in(tidied, labels))
    unknown = [each for each in parents.filter(found.is_null()).unique().to_pylist() if not is_missing(each)]
    if unknown:
        raise InputError(
            f"{place(pc.index(parents, unknown[0]).as_py())}: the parent {shown(unknown[0])} is not a label of the "
            "class file; give it a row, or leave the cell empty for a class at the top"
        )
    return np.array(found.fill_null(NO_PARENT), np.int32)


def _refuse_cycles(labels: pa.Array, parents: Array, place: _Place) -> None:
    """Climb from all rows at once. Any that has not reached the top in time is too deep, or leads into a cycle."""
    climbing = np.arange(len(parents))
    for _ in range(MAX_LEVELS):
        climbing = parents[climbing]
        climbing = np.unique(climbing[climbing != NO_PARENT])
    if not len(climbing):
        return
    path: dict[int, None] = {}
    row = int(climbing[0])
    while row != NO_PARENT and row not in path:
        path[row] = None
        row = int(parents[row])
    if row == NO_PARENT:
        top = int(climbing[0])
        raise InputError(f"{place(top)}: the taxonomy under {shown(labels[top].as_py())} has over {MAX_LEVELS} levels")
    cycle = list(path)[list(path).index(row) :]
    steps = [shown(labels[each].as_py()) for each in cycle[:_SHOWN_STEPS]] + ["..."] * (len(cycle) > _SHOWN_STEPS)
    raise InputError(f"{place(row)}: the parents form a cycle: {' -> '.join([*steps, steps[0]])}")

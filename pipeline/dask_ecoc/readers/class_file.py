"""A class file: a table of labels, with any of their names, descriptions and parents."""

import sys
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.blocks import plan_blocks, read_rows
from dask_ecoc.readers.downloads import at_hand
from dask_ecoc.readers.faults import shown
from dask_ecoc.readers.numerals import is_missing
from dask_ecoc.readers.reading import Block, Carried, Reading
from dask_ecoc.readers.rows import ReadReport
from dask_ecoc.readers.sources import Source
from dask_ecoc.settings.limits import MAX_CLASSES, MAX_LEVELS, NO_PARENT
from dask_ecoc.settings.reading import ReadOptions

_COLUMNS = Carried(texts=("name", "text"), labels=("parent",))
_TABLE_FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "arrow")
_SHARED_OPTIONS = {"encoding", "quotes", "skip_bad_rows"}  # the rest are about the rows' own files
_SHOWN_STEPS = 5  # of a cycle

_Place = Callable[[int], str]  # says where a row of the table stands in its file


def read_class_file(sources: Sequence[Source], options: ReadOptions) -> tuple[pa.Table, ReadReport]:
    """Read and check a class file, which may come in several parts. `options` are those of the training rows.

    The table is sorted by `label`. Its `name` and `text` may be empty, and `parent` is a row's number or NO_PARENT.
    """
    own_options = ReadOptions(**options.model_dump(include=_SHARED_OPTIONS))
    report = ReadReport()
    readings = []
    tables = []
    for number, source in enumerate(sources):
        with at_hand(source) as readable:
            readings.append(
                Reading(_whole(readable, own_options), own_options, report, labelled=True, carried=_COLUMNS)
            )
            tables += [_plain(table, number) for table in read_rows(readings[-1])]
        if sum(map(len, tables)) > MAX_CLASSES:
            raise InputError(f"{source.name}: a class file may have at most {MAX_CLASSES:,} rows")
    if not tables:
        raise InputError(f"{sources[0].name}: the class file has no rows")
    table = pa.concat_tables(tables).sort_by("label").combine_chunks()
    if not any(pc.any(pc.not_equal(table[name], "")).as_py() for name in _COLUMNS.names):
        raise InputError(f"{sources[0].name}: a class file needs a column 'name', 'text' or 'parent' that is not empty")

    def place(row: int) -> str:
        return readings[table["file"][row].as_py()].place(table["line"][row].as_py())

    labels = table["label"].chunk(0)
    _refuse_repeats(labels, place)
    parents = _parent_rows(labels, table["parent"].chunk(0), place)
    _refuse_cycles(labels, parents, place)
    return table.select(["label", "name", "text"]).append_column("parent", pa.array(parents)), report


def _whole(source: Source, options: ReadOptions) -> Block:
    (block,) = plan_blocks(source, options, sys.maxsize)
    if block.format not in _TABLE_FORMATS:
        raise InputError(f"{source.name}: a class file must be a table with named columns, not {block.format}")
    return block


def _plain(rows: pa.Table, file: int) -> pa.Table:
    """Give a batch every column, with an empty string for nothing."""
    nothing = pa.nulls(len(rows), pa.string())
    columns = {name: (rows[name] if name in rows.column_names else nothing).fill_null("") for name in _COLUMNS.names}
    columns |= {name: pc.utf8_trim_whitespace(columns[name]) for name in _COLUMNS.texts}
    return pa.table({"label": rows["label"], **columns, "file": np.full(len(rows), file), "line": rows["line"]})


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

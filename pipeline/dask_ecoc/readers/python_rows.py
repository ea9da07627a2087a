"""What a Python program holds, as rows: strings, arrays, sparse matrices, frames, series and dictionaries."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.readers.arrow_types import first_filled, kind_of_type, plain_type
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.frames import arrow_column, column_names, has_named_columns, is_frame, is_missing, is_series
from dask_ecoc.readers.intake import batch_of
from dask_ecoc.readers.records import columns_of, head_of
from dask_ecoc.readers.rows import real_numbers, rows_table
from dask_ecoc.readers.schema import CATEGORICAL, HEAD_ROWS, NUMERIC, TEXT, Head, Header, Schema, folded
from dask_ecoc.settings.reading import Form, ReadOptions

Columns = dict[str, list[str]]  # the feature columns, as fields of ReadOptions

UNUSED = "unused"  # the role of columns that only number or name the rows

_SERIES = "the series"  # stands for a column's name in messages
_USUAL = ReadOptions()


def in_memory(held: Any, name: str) -> Any:
    """Give something that has an item for each row, or refuse it. An Arrow stream is read into a table."""
    if type(held) is list:
        return held
    kind = type(held).__name__
    if isinstance(held, str | bytes):
        raise InputError(f"{name} must be a list with an item for each row, not a single string")
    if hasattr(type(held), "collect"):
        raise InputError(f"{name} is a {kind}, which holds no rows yet; call its collect() first")
    if sp.issparse(held) or is_series(held) or is_frame(held):
        return held
    if hasattr(held, "__arrow_c_stream__"):
        return pa.table(held)
    if hasattr(held, "__array__"):
        held = np.asanyarray(held)
    if isinstance(held, Mapping | Set) or not hasattr(held, "__len__") or getattr(held, "ndim", None) == 0:
        raise InputError(f"{name} must be a list, an array, a series or a frame, not a {kind}")
    return held


def are_dictionaries(rows: Any) -> bool:
    return isinstance(rows, list | tuple) and any(isinstance(row, Mapping) for row in rows)


def as_table(rows: Any, columns: Columns, *, sparse: bool | None = None, options: ReadOptions = _USUAL) -> pa.Table:
    """Unlabelled rows. A table gives the named `columns`. Numbers become `sparse` or dense, if that is stated."""
    if are_dictionaries(rows) or (has_named_columns(rows) and (any(columns.values()) or not sparse)):
        columns = columns if any(columns.values()) else frame_columns(rows)
        text, categorical, numeric = (columns.get(role, []) for role in (TEXT, CATEGORICAL, NUMERIC))
        return _converted(rows, Schema(options, text, categorical, numeric))
    if is_text(rows):
        return rows_table(text=rows)
    if sp.issparse(rows):
        return rows_table(dense=rows.toarray()) if sparse is False else rows_table(sparse=rows)
    if is_vectors(rows):
        return _converted(pa.table({_SERIES: arrow_column(rows, _SERIES)}), Schema(options, numeric=[_SERIES]))
    return rows_table(sparse=sp.csr_array(real_numbers(rows, "features"))) if sparse else rows_table(dense=rows)


def is_text(rows: Any) -> bool:
    """Whether each row is one string. Some or all of them may be missing."""
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        return kind_of_type(plain_type(rows.type)) == "text" or rows.null_count == len(rows)
    is_flat = is_series(rows) or (isinstance(rows, np.ndarray) and rows.ndim == 1)
    if not (is_flat or isinstance(rows, list | tuple)):
        return False
    first = next((value for value in rows if not is_missing(value)), None)
    if first is None or isinstance(first, str):
        return True
    holds_objects = is_flat and getattr(rows.dtype, "kind", None) == "O"
    is_interval = type(first).__name__ == "Interval"  # a category of `pd.cut`
    return holds_objects and (is_interval or np.isscalar(first))  # such as a part number among words


def is_vectors(rows: Any) -> bool:
    """Whether this is a series with a list of numbers for each row."""
    return is_series(rows) and kind_of_type(arrow_column(rows, _SERIES).type) in ("vector", "sparse")


def check_names(frame: Any) -> None:
    """Refuse a frame unless each column has a string of its own for a name."""
    names = column_names(frame)
    if unnamed := [name for name in names if not isinstance(name, str)]:
        raise InputError(f"the frame's column {unnamed[0]!r} has no string for a name, as the others do; rename it")
    if len(set(map(folded, names))) < len(names):
        raise InputError("two columns of the frame have the same name; rename one")


def frame_columns(frame: Any, known_roles: Mapping[str, str] | None = None) -> Columns:
    """Give a frame's columns their roles by type, as in a file. Here every column counts, so the rest are refused."""
    head = _head(frame)
    columns: Columns = {TEXT: [], CATEGORICAL: [], NUMERIC: []}
    for name in head.names:
        columns.setdefault((known_roles or {}).get(name) or _role(head, name), []).append(name)
    return columns


def evident_roles(frame: Any) -> dict[str, str]:
    """Give the role of each column that holds more than missing values. Some may be UNUSED, but never all."""
    head = _head(frame)
    roles = {name: _role(head, name) for name in head.names if len(head.first(name))}
    unused = [name for name in roles if folded(name) == "id" or head.numbers_rows(name)]
    return roles | dict.fromkeys(unused if len(unused) < len(head.names) else [], UNUSED)


def forms_of(frame: Any, columns: Columns) -> dict[str, Form]:
    """Give the forms of a frame's numeric columns, for its model to record."""
    schema = Schema(_USUAL, numeric=columns.get(NUMERIC, []))
    schema.measure(_typed_head({name: arrow_column(frame[name], name) for name in schema.numeric}))
    return schema.forms


def _role(head: Head, name: str) -> str:
    return head.role(name) or (TEXT if head.kind(name) == "empty" else NUMERIC)


def text_column(frame: Any, series_name: str | None) -> str:
    """Choose the column for a model of one text: that with the name of its series, `text`, or the only one of text."""
    present = {folded(str(name)) for name in (_head(frame).names if are_dictionaries(frame) else column_names(frame))}
    for name in (series_name, "text"):
        if name and folded(name) in present:
            return name
    texts = frame_columns(frame)[TEXT]
    if len(texts) != 1:
        raise InputError(
            f"the model was trained on one column of text, but the frame has no column {shown(series_name or 'text')} "
            f"and {len(texts)} other columns of text; give only the column to read, as a series"
        )
    return texts[0]


def _head(rows: Any, wanted: Sequence[str] = ()) -> Head:
    """Give the head of dictionaries, which has the `wanted` keys too, or that of a whole frame."""
    if not are_dictionaries(rows):
        check_names(rows)
        return _typed_head({name: arrow_column(rows[name], f"column {shown(name)}") for name in column_names(rows)})
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("some rows are dictionaries of columns and some are not; give them all in one form")
    if not (head := head_of([dict.fromkeys(wanted), *rows])).names:
        raise InputError("the rows have no keys")
    return head


def _typed_head(arrays: Mapping[str, pa.Array]) -> Head:
    kinds = {name: kind_of_type(column.type) for name, column in arrays.items()}
    return Head(list(arrays), lambda name: first_filled([arrays[name]], HEAD_ROWS) or arrays[name][:0], kinds=kinds)


def _converted(rows: Any, schema: Schema) -> pa.Table:
    """Turn a frame or dictionaries into rows, as those of a file are."""
    faults = Faults(len(rows))
    arrays = None
    if are_dictionaries(rows):
        head = _head(rows, schema.features)
    else:
        names = rows.column_names if isinstance(rows, pa.Table | pa.RecordBatch) else rows.columns
        header = Header([name for name in names if isinstance(name, str)])
        series = {name: rows[header.require(name, "the model was trained on it")] for name in schema.features}
        try:
            arrays = {name: arrow_column(each, f"column {shown(name)}") for name, each in series.items()}
        except InputError:  # a column mixes types, so each value is converted by itself
            lists = (each.to_pylist() if hasattr(each, "to_pylist") else each.to_list() for each in series.values())
            return _converted([dict(zip(series, row)) for row in zip(*lists)], schema)
        head = _typed_head(arrays)
    schema.measure(head)
    batch = batch_of(schema, arrays or columns_of(rows, head, schema, faults), faults)
    faults.refuse_any()
    return batch.table()

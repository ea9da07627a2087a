"""What a Python program holds, as rows: strings, arrays, sparse matrices, frames and series."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.readers.arrow_types import is_list, kind_of_type, plain_type
from dask_ecoc.readers.columns import Converter
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.frames import (
    arrow_column,
    column_names,
    has_named_columns,
    is_frame,
    is_missing,
    is_series,
)
from dask_ecoc.readers.roles import Roles, folded
from dask_ecoc.readers.rows import real_numbers, rows_table
from dask_ecoc.settings.reading import ReadOptions

Columns = dict[str, list[str]]  # the feature columns, as fields of ReadOptions

_ROLES = ("text_columns", "categorical_columns", "numeric_columns")
_SERIES = "the series"  # stands for a column's name in messages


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


def as_table(rows: Any, columns: Columns, *, sparse: bool | None = None) -> pa.Table:
    """Unlabelled rows. A frame gives the named `columns`. Numbers become `sparse` or dense, if that is stated."""
    if has_named_columns(rows) and (any(columns.values()) or not sparse):
        columns = columns if any(columns.values()) else frame_columns(rows)
        return _converted(_named_columns(rows, [name for role in _ROLES for name in columns.get(role, [])]), columns)
    if is_text(rows):
        return rows_table(text=rows)
    if sp.issparse(rows):
        return rows_table(dense=rows.toarray()) if sparse is False else rows_table(sparse=rows)
    if is_vectors(rows):
        return _converted({_SERIES: arrow_column(rows, _SERIES)}, {"numeric_columns": [_SERIES]})
    return rows_table(sparse=sp.csr_array(real_numbers(rows, "features"))) if sparse else rows_table(dense=rows)


def is_text(rows: Any) -> bool:
    """Whether each row is one string. Some or all of them may be missing."""
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        return kind_of_type(rows.type) == "text" or rows.null_count == len(rows)
    is_flat = is_series(rows) or (isinstance(rows, np.ndarray) and rows.ndim == 1)
    if not (is_flat or isinstance(rows, list | tuple)):
        return False
    first = _first_present(rows)
    if first is None or isinstance(first, str):
        return True
    holds_objects = is_flat and getattr(rows.dtype, "kind", None) == "O"
    is_interval = type(first).__name__ == "Interval"  # a category of `pd.cut`
    return holds_objects and (is_interval or np.isscalar(first))  # such as a part number among words


def is_vectors(rows: Any) -> bool:
    """Whether this is a series with a list of numbers for each row."""
    return is_series(rows) and kind_of_type(arrow_column(rows, _SERIES).type) == "vector"


def check_names(frame: Any) -> None:
    """Refuse a frame unless each column has a string of its own for a name."""
    names = column_names(frame)
    if unnamed := [name for name in names if not isinstance(name, str)]:
        raise InputError(f"the frame's column {unnamed[0]!r} has no string for a name, as the others do; rename it")
    if len(set(map(folded, names))) < len(names):
        raise InputError("two columns of the frame have the same name; rename one")


def frame_columns(frame: Any, known_roles: Mapping[str, str] | None = None) -> Columns:
    """Give a frame's columns their roles by type: categories are categorical, strings are text, the rest numbers."""
    check_names(frame)
    columns: Columns = {role: [] for role in _ROLES}
    for name, column in _named_columns(frame, column_names(frame)).items():
        role = (known_roles or {}).get(name) or _role(column.type)
        columns[role].append(name)
    return columns


def evident_roles(frame: Any) -> dict[str, str]:
    """Give the role of each column that holds more than missing values and empty lists."""
    kinds = {name: column.type for name, column in _named_columns(frame, column_names(frame)).items()}
    return {name: _role(kind) for name, kind in kinds.items() if kind not in (pa.null(), pa.list_(pa.null()))}


def text_column(frame: Any, series_name: str | None) -> str:
    """Choose the column for a model of one text: that with the name of its series, `text`, or the only one of text."""
    present = {folded(str(name)) for name in column_names(frame)}
    for name in (series_name, "text"):
        if name and folded(name) in present:
            return name
    texts = frame_columns(frame)["text_columns"]
    if len(texts) != 1:
        raise InputError(
            f"the model was trained on one column of text, but the frame has no column {shown(series_name or 'text')} "
            f"and {len(texts)} other columns of text; give only the column to read, as a series"
        )
    return texts[0]


def _named_columns(frame: Any, names: Sequence[str]) -> dict[str, pa.Array]:
    """Convert the columns with these names, wherever they stand and whatever their case."""
    spellings = defaultdict(list)
    for spelling in frame.column_names if isinstance(frame, pa.Table | pa.RecordBatch) else frame.columns:
        spellings[folded(str(spelling))].append(spelling)
    columns = {}
    for name in names:
        found = spellings[folded(name)]
        if not found:
            raise InputError(f"the frame has no column {name!r}, which the model was trained on")
        if len(found) > 1 and found.count(name) != 1:
            raise InputError(f"{len(found)} columns of the frame have the same name, {shown(name)}; rename all but one")
        columns[name] = arrow_column(frame[name if name in found else found[0]], f"column {shown(name)}")
    return columns


def _role(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return "categorical_columns"
    kind = plain_type(kind)
    if pa.types.is_null(kind) or kind_of_type(kind.value_type if is_list(kind) else kind) == "text":
        return "text_columns"
    return "numeric_columns"


def _first_present(values: Any) -> Any:
    return next((value for value in values if not is_missing(value)), None)


def _converted(arrays: dict[str, pa.Array], columns: Columns) -> pa.Table:
    """Turn named Arrow columns into rows, as those of a file are."""
    text, categorical, numeric = (columns.get(role, []) for role in _ROLES)
    roles = Roles(None, None, None, text, categorical, numeric)
    faults = Faults(len(arrays[roles.used[0]]))
    batch = Converter(ReadOptions(), roles).batch(arrays, faults)
    faults.refuse_any()
    return batch.table()

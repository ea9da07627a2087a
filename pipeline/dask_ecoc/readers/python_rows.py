"""What a Python program holds, as rows: strings, arrays, sparse matrices and pandas frames."""

from typing import Any

import pyarrow as pa
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.readers.columns import Converter, kind_of_type
from dask_ecoc.readers.faults import Faults
from dask_ecoc.readers.labels import is_list, lengths_of
from dask_ecoc.readers.roles import Roles, folded
from dask_ecoc.readers.rows import real_numbers, rows_table
from dask_ecoc.settings.reading import ReadOptions

Columns = dict[str, list[str]]  # the feature columns, as fields of ReadOptions


def as_table(rows: Any, columns: Columns, *, sparse: bool | None = None) -> pa.Table:
    """Unlabelled rows. A frame gives the named `columns`. Numbers become `sparse` or dense, if that is stated."""
    if isinstance(rows, str) or not (sp.issparse(rows) or hasattr(rows, "__len__")):
        raise InputError(f"rows must be a list of strings, a matrix or a frame, not a {type(rows).__name__}")
    if is_frame(rows) and (any(columns.values()) or not sparse):
        return _frame_table(rows, columns if any(columns.values()) else frame_columns(rows))
    if is_text(rows):
        return rows_table(text=rows)
    if sp.issparse(rows):
        return rows_table(dense=rows.toarray()) if sparse is False else rows_table(sparse=rows)
    return rows_table(sparse=sp.csr_array(real_numbers(rows, "features"))) if sparse else rows_table(dense=rows)


def is_text(rows: Any) -> bool:
    if isinstance(rows, list | tuple):
        return isinstance(next((row for row in rows if row is not None), None), str)
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        return kind_of_type(rows.type) == "text"
    return getattr(rows, "ndim", None) == 1 and rows.dtype.kind in "OUT"


def is_frame(rows: Any) -> bool:
    """Whether rows have named columns. A frame whose columns are only numbered is an array."""
    return hasattr(rows, "iloc") and rows.ndim == 2 and all(isinstance(name, str) for name in rows.columns)


def frame_columns(frame: Any) -> Columns:
    """Give a frame's columns their roles by type: categories are categorical, strings are text, the rest numbers."""
    columns: Columns = {"text_columns": [], "categorical_columns": [], "numeric_columns": []}
    if len(set(map(folded, frame.columns))) < len(frame.columns):
        raise InputError("two columns of the frame have the same name; rename one")
    for name, dtype in frame.dtypes.items():
        is_words = dtype.kind in "OU" and isinstance(next(iter(frame[name].dropna()), ""), str)
        role = "categorical" if dtype.name == "category" else "text" if is_words else "numeric"
        columns[f"{role}_columns"].append(name)
    return columns


def _frame_table(frame: Any, columns: Columns) -> pa.Table:
    """Unlabelled rows from the named columns, wherever they stand and whatever their case."""
    roles = Roles(None, None, None, *(columns[f"{role}_columns"] for role in ("text", "categorical", "numeric")))
    spellings = {folded(name): name for name in frame.columns}
    if missing := [name for name in roles.used if folded(name) not in spellings]:
        raise InputError(f"the frame has no column {missing[0]!r}, which the model was trained on")
    try:
        table = pa.table({name: frame[spellings[folded(name)]] for name in roles.used})
    except pa.ArrowException as error:
        raise InputError(f"a column of the frame mixes types: {error}") from error
    faults = Faults(len(frame))
    arrays = {name: table[name].combine_chunks() for name in roles.used}
    widths = {name: int(lengths_of(array).max(initial=1)) for name, array in arrays.items() if is_list(array.type)}
    batch = Converter(ReadOptions(), roles, widths=widths).batch(arrays, faults)
    faults.refuse_any()
    return batch.table()

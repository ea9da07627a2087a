"""The frames and series of pandas, polars and Arrow, as Arrow columns.

They are recognised by what they offer, so neither pandas nor polars is imported.
"""

from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.errors import InputError


def is_pandas(held: Any) -> bool:
    """Whether this is a pandas frame or series, which has an index."""
    return hasattr(held, "iloc")


def is_series(held: Any) -> bool:
    """Whether this is one column of pandas, polars or Arrow."""
    if isinstance(held, pa.Array | pa.ChunkedArray):
        return True
    return hasattr(held, "to_numpy") and hasattr(held, "dtype") and len(held.shape) == 1


def is_frame(held: Any) -> bool:
    """Whether this is a frame of pandas or polars, or an Arrow table or batch."""
    if isinstance(held, pa.Table | pa.RecordBatch):
        return True
    return hasattr(held, "to_numpy") and hasattr(held, "columns") and not is_series(held)


def has_named_columns(held: Any) -> bool:
    """Whether this is a frame that is read by name. One whose columns are only numbered is read as an array."""
    return is_frame(held) and any(isinstance(name, str) for name in column_names(held))


def column_names(frame: Any) -> list[Any]:
    """The names of a frame's columns, without any that holds a pandas index."""
    if not isinstance(frame, pa.Table | pa.RecordBatch):
        return list(frame.columns)
    index_columns = (frame.schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in frame.column_names if name not in index_columns]


def column_numbers(held: Any) -> list[int]:
    """The names of a frame's columns if all are integers, and otherwise none."""
    names = column_names(held) if is_frame(held) else []
    return list(map(int, names)) if all(isinstance(name, Integral) for name in names) else []


def arrow_column(series: Any, title: str) -> pa.Array:
    """Convert a series or a list. Whatever pandas takes for a missing value becomes null, and intervals categories."""
    if type(series).__module__.startswith("polars"):
        if series.dtype.is_object() or str(series.dtype).endswith("128"):  # types of polars that Arrow lacks
            series = series.to_list()
        else:
            series = series.to_arrow()
    elif is_pandas(series) and series.dtype.name.startswith("Sparse"):
        series = series.sparse.to_dense()
    try:
        column = series if isinstance(series, pa.Array | pa.ChunkedArray) else pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise InputError(f"{title} mixes types, or has one that is neither text nor numbers: {error}") from error
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if _is_interval(column.type):
        return _interval_names(column).dictionary_encode()
    if pa.types.is_dictionary(column.type) and _is_interval(column.type.value_type):
        return pa.DictionaryArray.from_arrays(column.indices, _interval_names(column.dictionary))
    return column


def _is_interval(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "pandas.interval"


def _interval_names(intervals: pa.Array) -> pa.Array:
    """Spell pandas' intervals as in "(0, 2.5]", alike whether their ends are integers or floats."""
    left, right = (ends.cast(pa.string()) for ends in intervals.storage.flatten())
    opening = "[" if intervals.type.closed in ("left", "both") else "("
    closing = "]" if intervals.type.closed in ("right", "both") else ")"
    return pc.binary_join_element_wise(opening, left, ", ", right, closing, "")


def is_missing(value: Any) -> bool:
    """Whether a Python value is None, NaN, or pandas' NA or NaT."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, float | np.floating) and bool(np.isnan(value))

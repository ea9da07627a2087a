"""The one schema that every reader yields, and the account of what reading found.

Always `label` (string or null), `weight` (float32), `id` (string or null) and `position` (int64, from 0 in each
block). Then whichever features the input has: `text`; `indices` with `values`; `dense`. With `multi_label`, the
`label` of labelled rows is a list of distinct strings, in order.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.frames import arrow_column, is_missing, is_pandas
from dask_ecoc.readers.labels import as_strings, check_labels, label_lists, label_strings
from dask_ecoc.readers.vectors import as_float32, check_width, checked_rows, dense_rows
from dask_ecoc.settings.reading import Form

KEPT = "kept:"  # begins the name of a column that is only carried along
TYPED_ID = "typed id"  # the id as the input has it, for results to be joined by


@dataclass
class ReadReport:
    """What reading a block found, besides its rows."""

    format: str = ""
    integer_labels: bool = False
    columns: dict[str, list[str]] = field(default_factory=dict)  # the feature columns used, as ReadOptions fields
    maybe_numeric: list[str] = field(default_factory=list)  # as in `Schema`
    counters: list[str] = field(default_factory=list)
    forms: dict[str, Form] = field(default_factory=dict)
    absent_keys: bool = False  # whether some JSON object lacks a feature's key
    promised_rows: int | None = None  # in the whole file, if this block has a header that counts them
    skipped: int = 0
    skipped_examples: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Batch:
    """Rows in the making: columns of equal length, and which rows are bad."""

    faults: Faults
    labels: pa.Array | None = None
    weights: Array | None = None
    ids: pa.Array | None = None
    text: pa.Array | None = None
    sparse: sp.csr_array | None = None
    dense: Array | None = None
    carried: dict[str, pa.Array] = field(default_factory=dict)  # further columns

    def table(self, first_position: int = 0) -> pa.Table:
        """The good rows, in the row schema."""
        bad = self.faults.bad
        absent = pa.nulls(len(bad), pa.string())
        columns = {
            "label": absent if self.labels is None else self.labels,
            "weight": np.ones(len(bad), np.float32) if self.weights is None else self.weights,
            "id": absent if self.ids is None else self.ids,
            "position": np.cumsum(~bad, dtype=np.int64) + (first_position - 1),
        }
        if self.text is not None:
            columns["text"] = self.text.fill_null("") if self.text.null_count else self.text
        if self.sparse is not None:
            offsets = pa.array(self.sparse.indptr, pa.int32())
            columns["indices"] = pa.ListArray.from_arrays(offsets, pa.array(self.sparse.indices, pa.int64()))
            columns["values"] = pa.ListArray.from_arrays(offsets, pa.array(self.sparse.data, pa.float32()))
        if self.dense is not None:
            columns["dense"] = pa.FixedSizeListArray.from_arrays(pa.array(self.dense.ravel()), self.dense.shape[1])
        table = pa.table(columns | self.carried)
        return table.filter(~bad) if bad.any() else table


def checked_weights(given: Array, faults: Faults) -> Array:
    weights = as_float32(given)
    good = np.isfinite(weights) & (weights >= 0)
    faults.add(~good, lambda row: f"weight {given[row]} is not a finite number of 0 or more")
    return weights


def rows_table(
    labels: Any = None,
    *,
    text: Any = None,
    sparse: Any = None,
    dense: Any = None,
    weights: Any = None,
    ids: Any = None,
) -> pa.Table:
    """Rows from memory, checked as rows from files are. `sparse` (SciPy) and `dense` are rows x features."""
    if text is None and sparse is None and dense is None:
        raise InputError("the rows have no features")
    given = {
        "text": None if text is None else _text(text),
        "sparse rows": None if sparse is None else _two_dimensional(sp.csr_array(sparse)),
        "dense rows": None if dense is None else _two_dimensional(real_numbers(dense, "features")),
        "labels": None if labels is None else label_texts(labels),
        "weights": None if weights is None else real_numbers(weights, "weights").reshape(-1),
        "ids": None if ids is None else as_strings(_column(ids, "ids"), "ids"),
    }
    counts = {name: row_count(part) for name, part in given.items() if part is not None}
    if len(set(counts.values())) > 1:
        raise InputError(f"the numbers of rows differ: {counts}")
    text, sparse, dense, labels, weights, ids = given.values()
    faults = Faults(max(counts.values()))
    batch = Batch(faults, labels, text=text, ids=ids)
    if weights is not None:
        batch.weights = checked_weights(weights, faults)
    if sparse is not None:
        batch.sparse = checked_rows(sparse.indptr, sparse.indices, real_numbers(sparse.data, "features"), faults)
    if dense is not None:
        check_width(dense.shape[1], "the array")
        batch.dense = dense_rows(dense, faults)
    faults.refuse_any()
    return batch.table()


def with_labels(rows: pa.Table, labels: pa.Array, weights: Array | None) -> pa.Table:
    """Unlabelled rows from memory, with a column of labels and perhaps a weight for each."""
    rows = rows.set_column(rows.schema.get_field_index("label"), "label", labels)
    if weights is None:
        return rows
    faults = Faults(len(rows))
    weights = checked_weights(real_numbers(weights, "weights"), faults)
    faults.refuse_any()
    return rows.set_column(rows.schema.get_field_index("weight"), "weight", pa.array(weights))


def label_texts(labels: Any, multi_label: bool = False) -> pa.Array:
    """Labels from memory as the row schema spells them, or with `multi_label` each row's list of them."""
    column = _column(labels, "labels")
    faults = Faults(len(column))
    texts = label_lists(column, faults) if multi_label else label_strings(column, faults)
    if not multi_label:
        check_labels(texts, faults, "no label")
    faults.refuse_any()
    return texts


def exact_integers(values: list[int]) -> Array:
    """Hold integers in the first type that fits them all: 64 bits, 64 bits without a sign, or Python's own."""
    for kind in (np.int64, np.uint64):
        with suppress(OverflowError):
            return np.array(values, kind)
    return np.array(values, object)


def row_count(rows: Any) -> int:
    return int(rows.shape[0]) if sp.issparse(rows) else len(rows)


def missing_as_nan(values: Any) -> Any:
    """Spell as NaN the missing numbers that NumPy does not know: masked ones, and pandas' NA."""
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    array = np.asarray(values) if is_pandas(values) or isinstance(values, list | tuple) else values
    if isinstance(array, np.ndarray) and array.dtype.kind == "O":
        return np.where(np.vectorize(is_missing, otypes=[bool])(array), np.nan, array)
    return values


def _two_dimensional(matrix: Any) -> Any:
    if matrix.ndim != 2:
        raise InputError(f"features must be rows x features, not of shape {matrix.shape}")
    return matrix


def real_numbers(values: Any, name: str) -> Array:
    try:
        array = np.asarray(missing_as_nan(values))
        if array.dtype.kind not in "biufO":
            raise TypeError(f"their type is {array.dtype}")
        return array.astype(np.float64) if array.dtype.kind == "O" else array
    except (TypeError, ValueError) as error:
        cause = "the rows differ in length" if "inhomogeneous" in str(error) else error
        raise InputError(f"{name} must be real numbers: {cause}") from error


def _column(values: Any, name: str) -> pa.Array:
    if isinstance(values, str | bytes):
        raise InputError(f"{name} must be a list with an item for each row, not the single string {shown(values)}")
    try:
        return arrow_column(values, name)
    except InputError:
        if all(_is_integer_or_plain_text(value) or is_missing(value) for value in values):  # mixed, or beyond 64 bits
            return pa.array([None if is_missing(value) else str(value) for value in values], pa.string())
        raise


def _is_integer_or_plain_text(value: Any) -> bool:
    return isinstance(value, int | np.integer) or (isinstance(value, str) and value.isascii())


def _text(values: Any) -> pa.Array:
    column = _column(values, "text")
    if pa.types.is_floating(column.type) and pc.all(column.is_null(nan_is_null=True)).as_py():
        return pa.nulls(len(column), pa.string())
    return as_strings(column, "text")

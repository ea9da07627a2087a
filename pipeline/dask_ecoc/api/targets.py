"""Labels and weights, from whatever holds them, as checked NumPy arrays.

If rows have several labels, the array holds a tuple of them for each row.
"""

import warnings
from collections.abc import Sequence
from itertools import chain
from typing import Any, cast

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from dask_ecoc.dataset.descriptions import ClassFile, describable_labels
from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.arrow_types import is_list, lists_of, plain
from dask_ecoc.readers.faults import Faults
from dask_ecoc.readers.frames import arrow_column, column_names, is_frame, is_missing, is_series
from dask_ecoc.readers.labels import label_lists
from dask_ecoc.readers.python_rows import in_memory
from dask_ecoc.readers.rows import exact_integers, label_texts

Indicator = dict[str, Any]  # of a matrix of rows by labels: its "columns", its "dtype", and whether it is "sparse"

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def checked_labels(y: Any) -> Array:
    """Give labels in their own kind: strings, booleans, or integers of any size. A missing one is refused."""
    if (lists := _as_label_lists(in_memory(y, "y"))) is not None:
        return lists
    y = _only_column(in_memory(y, "y"), "y")
    labels = _series_labels(y) if is_series(y) else _array_labels(y)
    if labels.dtype.kind == "f":
        _refuse_missing(np.isnan(labels))
    if labels.dtype.kind != "O" and len(labels):
        check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # few rows a class is what this is for
            check_classification_targets(labels)
    label_texts(labels)
    return labels


def checked_weights(sample_weight: Any) -> Array:
    """Give a finite number for each row."""
    given = _only_column(in_memory(sample_weight, "sample_weight"), "sample_weight")
    if is_series(given):
        given = plain(arrow_column(given, "sample_weight")).to_numpy(zero_copy_only=False)
    weights: Array = check_array(given, ensure_2d=False, ensure_min_samples=0, input_name="sample_weight")
    if weights.ndim != 1:
        raise InputError(f"sample_weight must have one number for each row, not shape {weights.shape}")
    return weights


def joined(pieces: Sequence[Array]) -> Array:
    """Concatenate checked labels or weights. Pieces of several types are not rounded to floats."""
    filled = [piece for piece in pieces if len(piece)] or [np.empty(0)]
    if len({piece.dtype.kind for piece in filled}) > 1:
        return _from_objects([value for piece in filled for value in piece.tolist()])
    return np.concatenate(filled)


def distinct_labels(labels: Array) -> Array:
    """Sort the labels that checked ones have."""
    if not are_lists(labels):
        return np.unique(labels)
    items = list(chain.from_iterable(labels))
    return np.unique(_array_labels(items)) if items else np.empty(0, object)


def label_column(labels: Array) -> pa.Array:
    """Spell checked labels as the row schema does."""
    if not are_lists(labels):
        return label_texts(labels)
    items = list(chain.from_iterable(labels))
    texts = label_texts(_array_labels(items)) if items else pa.array([], pa.string())
    faults = Faults(len(labels))
    column = label_lists(lists_of(np.fromiter(map(len, labels), int), texts), faults)
    faults.refuse_any()
    return column


def are_strings(labels: Array) -> bool:
    return isinstance(labels[0], str)


def _only_column(held: Any, name: str) -> Any:
    if not is_frame(held):
        return held
    names = column_names(held)
    if len(names) != 1:
        raise InputError(f"{name} must be one column, not a frame of {len(names)}")
    return held[names[0]]


def _series_labels(series: Any) -> Array:
    if getattr(series, "dtype", None) == np.dtype(object):
        return _array_labels(series.to_numpy())
    column = plain(arrow_column(series, "y"))
    if pa.types.is_nested(column.type):
        raise InputError(f"y must have one label for each row, not a {column.type}")
    _refuse_missing(column.is_null().to_numpy(zero_copy_only=False))
    return cast(Array, column.to_numpy(zero_copy_only=False))


def _array_labels(y: Any) -> Array:
    if np.ma.isMaskedArray(y):
        _refuse_missing(np.ma.getmaskarray(y))
    is_list = isinstance(y, list | tuple)
    labels: Array = column_or_1d(np.array(y, object) if is_list else y, warn=True)  # NumPy would make NaN a string
    if labels.dtype.kind not in "OT":
        return labels
    values = labels.tolist()
    _refuse_missing(np.fromiter(map(is_missing, values), bool, len(values)))
    if not is_list and all(isinstance(value, str) for value in values):
        return labels.astype(object, copy=False)
    return _from_objects(values)


def _from_objects(values: list[Any]) -> Array:
    kinds = set(map(type, values))
    if any(issubclass(kind, list | tuple | set | np.ndarray) for kind in kinds):
        raise InputError("a label must be a string or a whole number, not a list")
    return exact_integers(values) if kinds == {int} else np.array(values)


def _refuse_missing(missing: Array) -> None:
    if missing.any():
        raise InputError(
            f"row {missing.argmax()}: the label is missing (None, NaN or null); "
            f"leave out the rows without one, which are {missing.sum():,} of {len(missing):,}"
        )


def indicator_of(y: Any) -> Indicator | None:
    """Describe `y` if it is a matrix of rows by labels. It may be a Dask array or frame."""
    if isinstance(y, list | tuple):
        y = _nested_marks(y)
    if is_frame(y) or hasattr(y, "columns"):
        y = np.empty((0, len(column_names(y))), int)
    shape: tuple[Any, ...] = getattr(y, "shape", ())
    dtype = getattr(y, "dtype", None)
    if len(shape) != 2 or shape[1] < 2 or dtype is None or dtype.kind not in "biuf":
        return None
    kind = "matrix" if sp.isspmatrix(y) else "array" if sp.issparse(y) else None
    return {"columns": int(shape[1]), "dtype": dtype.str, "sparse": kind}


def _as_label_lists(y: Any) -> Array | None:
    """Give each row's labels, or None if `y` has one label a row. A matrix's labels are its columns' numbers."""
    if indicator_of(y):
        return _marked(y)
    if is_frame(y) and len(names := column_names(y)) == 1:
        y = y[names[0]]
    if is_series(y) and getattr(y, "dtype", None) != np.dtype(object):
        column = plain(arrow_column(y, "y"))
        return _tuples(column.to_pylist()) if is_list(column.type) else None
    is_plain_list = isinstance(y, list | tuple)
    if not (is_plain_list or (getattr(y, "ndim", 0) == 1 and y.dtype == np.dtype(object))):
        return None
    items = list(y)
    if not any(issubclass(kind, _COLLECTIONS) for kind in set(map(type, items))):
        return None
    is_column = is_plain_list and all(isinstance(item, list | tuple) and len(item) == 1 for item in items)
    return None if is_column else _tuples(items)


def are_lists(labels: Array) -> bool:
    """Whether checked labels are a tuple for each row."""
    return bool(len(labels)) and isinstance(labels[0], tuple)


def as_indicator(given: sp.csr_array, indicator: Indicator) -> Any:
    """Put a matrix of rows by labels in the form that `y` had."""
    given = given.astype(indicator["dtype"])
    return {"matrix": sp.csr_matrix, "array": sp.csr_array, None: sp.csr_array.toarray}[indicator["sparse"]](given)


def object_array(items: list[Any]) -> Array:
    """Hold lists one to an entry, even if they are all as long."""
    return np.fromiter(items, object, len(items))


def _nested_marks(y: Any) -> Array | None:
    """Give nested lists as a matrix if they are all as long, and hold only 0 and 1."""
    if not len(y) or not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(y[0]) for row in y):
        return None
    is_marks = all(isinstance(mark, int | float | np.number | np.bool_) and mark in (0, 1) for row in y for mark in row)
    return np.array(y) if is_marks else None


def _marked(y: Any) -> Array:
    if is_frame(y):
        y = np.column_stack([arrow_column(y[name], "y").to_numpy(zero_copy_only=False) for name in column_names(y)])
    if not sp.issparse(y) and np.asarray(y).dtype.kind not in "biuf":
        raise InputError("y must be one column of labels, or have only 0 and 1, with a column for each label")
    marks = sp.csr_array(y if sp.issparse(y) else np.asarray(y, float), copy=True)
    marks.sum_duplicates()
    marks.eliminate_zeros()
    if np.any(marks.data != 1):
        odd = marks.data[marks.data != 1][0]
        raise InputError(
            f"y has {marks.shape[1]:,} columns, so it must hold only 0 and 1, not {odd:g}; "
            "give one column of labels, or a list of labels for each row"
        )
    numbers = marks.indices.tolist()
    return object_array([tuple(numbers[start:stop]) for start, stop in zip(marks.indptr, marks.indptr[1:])])


def _tuples(items: list[Any]) -> Array:
    def own(item: Any) -> tuple[Any, ...]:
        labels = item.tolist() if isinstance(item, np.ndarray) else item if isinstance(item, _COLLECTIONS) else [item]
        return tuple(label for label in labels if not is_missing(label) and not (isinstance(label, str) and not label))

    return object_array(list(map(own, items)))


def with_listed_classes(labels: Array, class_file: ClassFile, layout: Layout) -> Array:
    """Add the classes that will be learned from their descriptions alone to the sorted `labels`."""
    known = set(label_texts(labels).to_pylist()) if len(labels) else set()
    added = [label for label in describable_labels(class_file) if label not in known] if layout.text else []
    if not added:
        if not len(labels):
            raise InputError("there are no rows to train on, and the class file gives no class a name or a text")
        return labels
    if are_strings(labels) if len(labels) else not class_file.integer_labels:
        return np.unique(np.concatenate([labels.astype(object), np.array(added, object)]))
    if labels.dtype.kind == "b" or not all(map(_is_integer, added)):
        odd = next((label for label in added if not _is_integer(label)), added[0])
        raise InputError(
            f"the class file has the label {odd!r}, which is of another kind than those of y; make y strings"
        )
    return np.unique(joined([labels, exact_integers(list(map(int, added)))]))


def _is_integer(label: str) -> bool:
    return label.removeprefix("-").isdecimal() and str(int(label)) == label

"""A `y` with several labels a row, as an array that holds a tuple of labels for each row, and answers in its form."""

from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.arrow_types import is_list, plain
from dask_ecoc.readers.frames import arrow_column, column_names, is_frame, is_missing, is_series

Indicator = dict[str, Any]  # of a matrix of rows by labels: its "columns", its "dtype", and whether it is "sparse"

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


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


def as_label_lists(y: Any) -> Array | None:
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
    """Whether checked labels are those that `as_label_lists` gives."""
    return bool(len(labels)) and isinstance(labels[0], tuple)


def flattened(lists: Array) -> list[Any]:
    return list(chain.from_iterable(lists))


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

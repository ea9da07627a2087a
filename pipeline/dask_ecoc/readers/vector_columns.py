"""Columns with a vector in each row: lists, pairs of index and value lists, and Spark ML vectors."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.readers.arrow_types import SPARSE_PAIR, is_list, is_number, is_sparse_struct, lengths_of, mask_of
from dask_ecoc.readers.faults import Faults, counted
from dask_ecoc.readers.rows import check_width
from dask_ecoc.readers.vectors import checked_indices, dense_rows, sparse_rows

# Spark stores each row in whichever form is smaller, so only the size means the same in every row and file.
MAX_SPARK_DENSE_SIZE = 2048
_SPARK_DENSE = 1


def is_spark_vector(kind: pa.DataType) -> bool:
    return is_sparse_struct(kind) and _has(kind, "type") and _has(kind, "size")


def vector_sizes(column: pa.Array) -> Array:
    """The length of each row of a list or Spark vector column; 0 for null."""
    if is_list(column.type):
        return lengths_of(column)
    stated = pc.struct_field(column, "size").fill_null(0).to_numpy()
    return np.where(_is_stored_dense(column), lengths_of(pc.struct_field(column, "values")), stated)


def first_vector_size(pieces: Iterable[pa.Array]) -> int:
    """The size of a column's first vector, which all others must have; 0 if it has none."""
    for piece in pieces:
        if pa.types.is_fixed_size_list(piece.type):
            return int(piece.type.list_size)
        if (sizes := vector_sizes(piece)).any():
            return int(sizes[(sizes > 0).argmax()])
    return 0


def dense_lists(column: pa.Array, width: int, title: str, faults: Faults) -> Array:
    """Read lists of one length as rows. All the numbers of a null list are missing.

    A column of nothing but nulls has no known length, and is one missing number.
    """
    if not width and column.null_count == len(column) > 0:
        return np.full((len(column), 1), np.nan, np.float32)
    check_width(width, title)
    fits = _check_sizes(column, width, title, faults)
    if fits.all():
        values = _numbers(column).reshape(-1, width)
    else:
        values = np.full((len(column), width), np.nan)
        values[fits] = _numbers(column.filter(fits)).reshape(-1, width)
    return dense_rows(values, faults, lambda entry: f"{title}, entry {entry}")


def sparse_lists(indices: pa.Array, values: pa.Array, faults: Faults, *, hash_features: bool) -> sp.csr_array:
    if not (pa.types.is_integer(indices.type.value_type) or pa.types.is_null(indices.type.value_type)):
        raise InputError(f"'indices' has type {indices.type}, but indices are integers")
    counts, value_counts = lengths_of(indices), lengths_of(values)
    matched = counts == value_counts
    faults.add(
        ~matched, lambda row: f"{counted(counts[row], 'index', 'indices')} but {counted(value_counts[row], 'value')}"
    )
    faults.add(mask_of(indices.is_null()), lambda _: "'indices' is missing; a row without features has empty lists")
    if not matched.all():
        indices = indices.filter(matched)
        values = values.filter(matched)
    offsets = offsets_of(counts * matched)
    flat = indices.flatten()
    if pa.types.is_null(flat.type):
        flat = flat.cast(pa.int64())
    if flat.null_count:
        faults.add_entries(mask_of(flat.is_null()), offsets, lambda _: "an index is null")
        flat = flat.fill_null(0)
    checked = checked_indices(offsets, flat.to_numpy(), faults, hash_features=hash_features)
    return sparse_rows(offsets, checked, _numbers(values), faults)


def struct_vectors(
    column: pa.Array, size: int | None, title: str, faults: Faults, *, hash_features: bool
) -> sp.csr_array | Array:
    """Read a column of structs as sparse rows, except that short Spark vectors, whose `size` is given, become dense."""
    indices, values = (pc.struct_field(column, name) for name in SPARSE_PAIR)
    if size is None:
        return sparse_lists(indices, values, faults, hash_features=hash_features)
    _check_sizes(column, size, title, faults)
    absent = mask_of(column.is_null()) & (size <= MAX_SPARK_DENSE_SIZE)
    stored_dense = _is_stored_dense(column) | absent
    lengths = lengths_of(values) * stored_dense
    offsets = offsets_of(lengths)
    counting = pa.ListArray.from_arrays(offsets, np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths))
    indices = pc.if_else(stored_dense, counting.cast(indices.type), indices)
    rows = sparse_lists(indices, values, faults, hash_features=False)
    outside = rows.indices >= size
    faults.add_entries(outside, rows.indptr, lambda at: f"{title}: index {rows.indices[at]} is beyond its size {size}")
    if size > MAX_SPARK_DENSE_SIZE:
        return rows
    check_width(size, title)
    dense = sp.csr_array((rows.data, np.where(outside, 0, rows.indices), rows.indptr), (len(column), size)).toarray()
    dense[absent] = np.nan
    return dense


def _has(struct: pa.DataType, name: str) -> bool:
    return struct.get_field_index(name) >= 0


def _is_stored_dense(column: pa.Array) -> Array:
    return mask_of(pc.equal(pc.struct_field(column, "type"), _SPARK_DENSE))


def _check_sizes(column: pa.Array, width: int, title: str, faults: Faults) -> Array:
    sizes = vector_sizes(column)
    wrong = (sizes != width) & mask_of(column.is_valid())
    faults.add(wrong, lambda row: f"{title} has {counted(sizes[row], 'value')}, but earlier rows have {width}")
    return sizes == width


def _numbers(lists: pa.Array) -> Array:
    """All the entries, with NaN for null."""
    flat = lists.flatten()
    if not (is_number(flat.type) or pa.types.is_boolean(flat.type) or pa.types.is_null(flat.type)):
        raise InputError(f"a vector has entries of type {flat.type}, which is not numeric")
    if flat.type != pa.float32():
        flat = flat.cast(pa.float64(), safe=False)
    return flat.to_numpy(zero_copy_only=False)

"""Checked sparse and dense features: from arrays, lists, pairs of index and value lists, and Spark ML vectors."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.readers.arrow_types import SPARSE_PAIR, is_list, is_sparse_struct, kind_of_type, lengths_of, mask_of
from dask_ecoc.readers.faults import Faults, counted
from dask_ecoc.readers.hashing import named_indices
from dask_ecoc.readers.limits import MAX_DENSE_WIDTH, MAX_INDEX

# Spark stores each row in whichever form is smaller, so only the size means the same in every row and file.
MAX_SPARK_DENSE_SIZE = 2048
_SPARK_DENSE = 1
_INDEX_SPACE = 2**62
_EXACT_FLOATS = 2**53
_MINUS_ZERO = 2**31  # its bits


def as_float32(values: Array) -> Array:
    """Values out of range become infinite, for the checks that follow to find."""
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float32, copy=False)


def _canonical(numbers: Array) -> Array:
    """Spell zero and NaN in one way each, since a row is known by the hash of its bytes."""
    is_odd = (numbers.view(np.uint32) == _MINUS_ZERO) | np.isnan(numbers)
    return np.where(np.isnan(numbers), np.float32("nan"), numbers + np.float32(0)) if is_odd.any() else numbers


def out_of_range(value: object) -> str:
    return f"the value {value} is out of range for 32-bit floats"


def index_too_large(index: object) -> str:
    return f"index {index} is above the limit of {MAX_INDEX}; --hash-features hashes such indices"


def check_width(width: int, name: str) -> None:
    if not 0 < width <= MAX_DENSE_WIDTH:
        raise InputError(f"{name} has {width} values a row; dense rows hold from 1 to {MAX_DENSE_WIDTH}")


def sparse_rows(offsets: Array, indices: Array, values: Array, faults: Faults) -> sp.csr_array:
    """Rows with ascending indices, repeats summed and zeros dropped. NaN is a missing number.

    The arguments are left as they were, and the rows share their memory if nothing had to change.
    """
    narrow = _canonical(as_float32(values))
    faults.add_entries(np.isinf(narrow), offsets, lambda at: f"feature {indices[at]}: {out_of_range(values[at])}")
    rows = sp.csr_array((narrow, indices, offsets), shape=(len(offsets) - 1, _INDEX_SPACE))
    if rows.has_canonical_format and not (narrow == 0).any():
        return rows
    rows = rows.copy()
    if not rows.has_canonical_format:
        rows.sum_duplicates()
        faults.add_entries(
            np.isinf(rows.data), rows.indptr.copy(), lambda _: "a repeated feature's sum is out of range"
        )
    rows.eliminate_zeros()
    return rows


def checked_rows(offsets: Array, given: Array, values: Array, faults: Faults, hashes: bool = False) -> sp.csr_array:
    """The same for indices of any integer type. Those above the limit are refused, unless one `hashes` them."""
    if given.min(initial=0) >= 0 and given.max(initial=0) <= MAX_INDEX:
        return sparse_rows(offsets, given.astype(np.int64, copy=False), values, faults)
    faults.add_entries(given < 0, offsets, lambda entry: f"index {given[entry]} is negative")
    large = given > MAX_INDEX
    indices = np.where(large | (given < 0), 0, given).astype(np.int64)
    if hashes:
        indices[large] = named_indices(given[large].astype(np.uint64))
    else:
        faults.add_entries(large, offsets, lambda entry: index_too_large(given[entry]))
    return sparse_rows(offsets, indices, values, faults)


def dense_rows(values: Array, faults: Faults, name: Callable[[int], str] = "feature {}".format) -> Array:
    """A rows x width array as float32, with NaN for a missing number; `name` says what a column is called."""
    narrow = _canonical(as_float32(values))
    bad = np.isinf(narrow)

    def cause(row: int) -> str:
        column = int(bad[row].argmax())
        return f"{name(column)}: {out_of_range(values[row, column])}"

    faults.add(np.asarray(bad.any(axis=1)), cause)
    return narrow


def is_spark_vector(kind: pa.DataType) -> bool:
    return is_sparse_struct(kind) and min(map(kind.get_field_index, ("type", "size"))) >= 0


def first_size(column: pa.Array) -> int:
    """The size of the first vector in a column of lists or Spark vectors, which all must have; 0 if it has none."""
    sizes = _sizes(column)
    return int(getattr(column.type, "list_size", 0) or sizes[sizes > 0][:1].sum())


def dense_lists(column: pa.Array, width: int, title: str, faults: Faults) -> Array:
    """Read lists of one length as rows. All the numbers of a null list are missing.

    A column of nothing but nulls has no known length, and is one missing number.
    """
    if column.null_count == len(column):
        return np.full((len(column), width or 1), np.nan, np.float32)
    check_width(width, title)
    fits = _check_sizes(column, width, title, faults)
    if fits.all():
        values = _numbers(column).reshape(-1, width)
    else:
        values = np.full((len(column), width), np.nan)
        values[fits] = _numbers(column.filter(fits)).reshape(-1, width)
    return dense_rows(values, faults, lambda entry: f"{title}, entry {entry}")


def sparse_lists(indices: pa.Array, values: pa.Array, faults: Faults, hashes: bool = False) -> sp.csr_array:
    counts, value_counts = lengths_of(indices), lengths_of(values)
    matched = counts == value_counts
    faults.add(
        ~matched, lambda row: f"{counted(counts[row], 'index', 'indices')} but {counted(value_counts[row], 'value')}"
    )
    faults.add(mask_of(indices.is_null()), lambda _: "'indices' is missing; a row without features has empty lists")
    if not matched.all():
        indices, values = indices.filter(matched), values.filter(matched)
    offsets = offsets_of(counts * matched)
    if pa.types.is_integer(indices.type.value_type) and not indices.flatten().null_count:
        return checked_rows(offsets, indices.flatten().to_numpy(), _numbers(values), faults, hashes)
    given = _numbers(indices)
    is_whole = (given == np.floor(given)) & (np.abs(given) < _EXACT_FLOATS)
    faults.add_entries(~is_whole, offsets, lambda at: f"index {given[at]} is null, or not an exact whole number")
    return checked_rows(offsets, np.where(is_whole, given, 0).astype(np.int64), _numbers(values), faults, hashes)


def spark_vectors(column: pa.Array, size: int, title: str, faults: Faults) -> sp.csr_array | Array:
    """Read vectors of one size: as dense rows if they are short, and otherwise as sparse ones."""
    indices, values = (pc.struct_field(column, name) for name in SPARSE_PAIR)
    _check_sizes(column, size, title, faults)
    absent = mask_of(column.is_null()) & (size <= MAX_SPARK_DENSE_SIZE)
    stored_dense = _is_stored_dense(column) | absent
    lengths = lengths_of(values) * stored_dense
    offsets = offsets_of(lengths)
    counting = pa.ListArray.from_arrays(offsets, np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths))
    rows = sparse_lists(pc.if_else(stored_dense, counting.cast(indices.type), indices), values, faults)
    outside = rows.indices >= size
    faults.add_entries(outside, rows.indptr, lambda at: f"{title}: index {rows.indices[at]} is beyond its size {size}")
    if size > MAX_SPARK_DENSE_SIZE:
        return rows
    check_width(size, title)
    dense = sp.csr_array((rows.data, np.where(outside, 0, rows.indices), rows.indptr), (len(column), size)).toarray()
    dense[absent] = np.nan
    return dense


def _sizes(column: pa.Array) -> Array:
    if is_list(column.type):
        return lengths_of(column)
    stated = pc.struct_field(column, "size").fill_null(0).to_numpy()
    return np.where(_is_stored_dense(column), lengths_of(pc.struct_field(column, "values")), stated)


def _is_stored_dense(column: pa.Array) -> Array:
    return mask_of(pc.equal(pc.struct_field(column, "type"), _SPARK_DENSE))


def _check_sizes(column: pa.Array, width: int, title: str, faults: Faults) -> Array:
    sizes = _sizes(column)
    wrong = (sizes != width) & mask_of(column.is_valid())
    faults.add(wrong, lambda row: f"{title} has {counted(sizes[row], 'value')}, but earlier rows have {width}")
    return sizes == width


def _numbers(lists: pa.Array) -> Array:
    """All the entries, with NaN for null."""
    flat = lists.flatten()
    if kind_of_type(flat.type) not in ("number", "empty"):
        raise InputError(f"a vector has entries of type {flat.type}, which is not numeric")
    return (flat if flat.type == pa.float32() else flat.cast(pa.float64(), safe=False)).to_numpy(zero_copy_only=False)

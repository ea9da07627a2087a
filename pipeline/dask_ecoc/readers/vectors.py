"""Checked sparse and dense features, from arrays of any numeric type."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.faults import Faults
from dask_ecoc.readers.hashing import named_indices
from dask_ecoc.readers.limits import MAX_INDEX

_INDEX_SPACE = 2**62


def as_float32(values: Array) -> Array:
    """Values out of range become infinite, for the checks that follow to find."""
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float32, copy=False)


def _out_of_range(value: object) -> str:
    return f"the value {value} is out of range for 32-bit floats"


def index_too_large(index: object) -> str:
    return f"index {index} is above the limit of {MAX_INDEX}; --hash-features hashes such indices"


def checked_indices(offsets: Array, given: Array, faults: Faults, *, hash_features: bool) -> Array:
    """Feature numbers of any integer type as int64, with those above the limit hashed or refused."""
    if given.min(initial=0) >= 0 and given.max(initial=0) <= MAX_INDEX:
        return given.astype(np.int64, copy=False)
    faults.add_entries(given < 0, offsets, lambda entry: f"index {given[entry]} is negative")
    large = given > MAX_INDEX
    indices = np.where(large | (given < 0), 0, given).astype(np.int64)
    if hash_features:
        indices[large] = named_indices(given[large].astype(np.uint64))
    else:
        faults.add_entries(large, offsets, lambda entry: index_too_large(given[entry]))
    return indices


def sparse_rows(offsets: Array, indices: Array, values: Array, faults: Faults) -> sp.csr_array:
    """Rows with ascending indices, repeats summed and zeros dropped. NaN is a missing number.

    The arguments are left as they were, and the rows share their memory if nothing had to change.
    """
    narrow = as_float32(values)
    faults.add_entries(np.isinf(narrow), offsets, lambda at: f"feature {indices[at]}: {_out_of_range(values[at])}")
    rows = sp.csr_array((narrow, indices, offsets), shape=(len(offsets) - 1, _INDEX_SPACE))
    if rows.has_canonical_format and not (narrow == 0).any():
        return rows
    rows = rows.copy()
    if not rows.has_canonical_format:
        rows.sum_duplicates()
        overflow = np.isinf(rows.data)
        faults.add_entries(overflow, rows.indptr.copy(), lambda _: "a repeated feature's sum is out of range")
    rows.eliminate_zeros()
    return rows


def joined_rows(parts: list[sp.csr_array]) -> sp.csr_array | None:
    """One matrix from parts whose features differ."""
    return sum(parts[1:], parts[0]) if parts else None


def dense_rows(values: Array, faults: Faults, name: Callable[[int], str] = "feature {}".format) -> Array:
    """A rows x width array as float32, with NaN for a missing number; `name` says what a column is called."""
    narrow = as_float32(values)
    bad = np.isinf(narrow)

    def cause(row: int) -> str:
        column = int(bad[row].argmax())
        return f"{name(column)}: {_out_of_range(values[row, column])}"

    faults.add(np.asarray(bad.any(axis=1)), cause)
    return narrow

"""Sort the entries of sparse rows by column. SciPy compares them, which takes several times as long."""

import numpy as np

from dask_ecoc.kernels.arrays import Array, Sparse
from dask_ecoc.kernels.compiling import kernel, leaf_kernel

_DIGITS = 3


@leaf_kernel
def _find_cursors(columns: Array, bits: int, cursors: Array) -> None:
    """Find where each value of each digit starts, once the columns are ordered by that digit."""
    mask = (1 << bits) - 1
    for digit in range(_DIGITS):
        for value in range(mask + 1):
            cursors[digit, value] = 0
    for column in columns:
        for digit in range(_DIGITS):
            cursors[digit, np.uint32(column >> digit * bits & mask)] += 1
    low = middle = high = 0
    for value in range(mask + 1):
        cursors[0, value], low = low, low + cursors[0, value]
        cursors[1, value], middle = middle, middle + cursors[1, value]
        cursors[2, value], high = high, high + cursors[2, value]


@leaf_kernel
def _advance(cursors: Array, digit: int, bits: int, column: int) -> int:
    """Give the next free place for a column, in the order of one digit."""
    value = np.uint32(column >> digit * bits & (1 << bits) - 1)
    place: int = cursors[digit, value]
    cursors[digit, value] = place + 1
    return place


@kernel
def _sort(starts: Array, all_columns: Array, all_values: Array, bits: int) -> None:
    """Radix-sort each row. Between digits an entry lies in `spare` as one number: its column above its value's bits."""
    cursors = np.empty((_DIGITS, 1 << bits), np.uint32)
    longest = 0
    for row in range(len(starts) - 1):
        longest = max(longest, starts[row + 1] - starts[row])
    spare = np.empty((2, longest), np.int64)
    for row in range(len(starts) - 1):
        columns = all_columns[starts[row] : starts[row + 1]]
        values = all_values[starts[row] : starts[row + 1]]
        _find_cursors(columns, bits, cursors)
        for p in range(len(columns)):
            spare[0, _advance(cursors, 0, bits, columns[p])] = np.int64(columns[p]) << 32 | values[p]
        for p in range(len(columns)):
            spare[1, _advance(cursors, 1, bits, spare[0, p] >> 32)] = spare[0, p]
        for p in range(len(columns)):
            entry = spare[1, p]
            place = _advance(cursors, 2, bits, entry >> 32)
            columns[place] = entry >> 32
            values[place] = entry


def sort_rows(matrix: Sparse) -> None:
    """Order each row's entries by column, in place."""
    bits = -(-int(matrix.shape[1]).bit_length() // _DIGITS)
    _sort(matrix.indptr, matrix.indices, matrix.data.view(np.uint32), bits)
    matrix.has_sorted_indices = True

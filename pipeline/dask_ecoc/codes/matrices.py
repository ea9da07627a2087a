"""The comparison codes that have no generator, as int8 matrices of classes by columns."""

from math import comb

import numpy as np

from dask_ecoc.codes.bch import default_length, message_bits
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.settings.limits import MAX_COLUMNS

_MOST_ENTRIES = 1 << 30


def check_size(code: str, count: int, columns: int) -> None:
    if columns > MAX_COLUMNS or count * columns > _MOST_ENTRIES:
        raise InputError(f"the {code} code for {count:,} classes has {columns:,} columns, too many; use the bch code")


def random_code(count: int, columns: int | None, rng: np.random.Generator) -> Array:
    """Independent fair signs, except that distinct numbers are written in the first columns, so no word repeats."""
    bits = message_bits(count)
    columns = columns or default_length(count)
    if columns < bits:
        raise InputError(f"a code for {count:,} classes needs at least {bits} columns, not {columns}")
    check_size("random", count, columns)
    words = rng.integers(2, size=(count, columns), dtype=np.int8)
    words[:, :bits] = rng.permutation(2**bits)[:count, None] >> np.arange(bits) & 1
    return 1 - 2 * words[:, words.min(axis=0) < words.max(axis=0)]


def one_vs_all(count: int) -> Array:
    check_size("one-vs-all", count, count)
    return 2 * np.eye(count, dtype=np.int8) - 1


def all_pairs(count: int) -> Array:
    check_size("all-pairs", count, comb(count, 2))
    first, second = np.triu_indices(count, 1)
    words = np.zeros((count, len(first)), np.int8)
    columns = np.arange(len(first))
    words[first, columns] = 1
    words[second, columns] = -1
    return words

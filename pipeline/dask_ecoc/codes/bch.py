"""Shortened BCH codes, as one integer mask for each column (see `hadamard`)."""

import json
from functools import cache
from importlib import resources

import numpy as np

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array

PARENT_LENGTHS = [2**m - 1 for m in range(3, 13)]
DEFAULT_LENGTH = 1023
_LEAST_DEFAULT_LENGTH = 15
_NEAR_ENOUGH = 0.9  # a whole code of this share of the wanted length is preferred to a piece of a longer one


def message_bits(count: int) -> int:
    return max((count - 1).bit_length(), 1)


def default_length(count: int) -> int:
    """The length of a BCH or random code for `count` classes, before shortening: a column for each word, in limits."""
    return min(max(2 ** message_bits(count) - 1, _LEAST_DEFAULT_LENGTH), DEFAULT_LENGTH)


def parent(length: int, bits: int) -> tuple[int, int]:
    """Dimension and designed distance of the smallest narrow-sense BCH code of this length with `bits` bits or more."""
    roots: set[int] = set()
    for distance in range(1, length):
        coset = {distance * 2**i % length for i in range(length.bit_length())}
        if length - len(roots | coset) < bits:
            return length - len(roots), distance
        roots |= coset
    return 1, length


def galois_generator(length: int, distance: int) -> int:
    """The generator polynomial, with the coefficient of x^i in bit i."""
    import galois  # seconds to import, and more for each length

    return int(galois.BCH(length, d=distance).generator_poly) if distance > 1 else 1


@cache
def known_generators() -> dict[str, str]:
    """What `galois_generator` gives for lengths up to the default, so that most runs need not wait for it."""
    return dict(json.loads(resources.files(__package__).joinpath("generators.json").read_text()))


def shortened(length: int, bits: int) -> Array:
    """The code whose generator has the rows x^i g(x) for i below `bits`."""
    dimension, distance = parent(length, bits)
    known = known_generators().get(f"{length},{distance}")
    generator = int(known, 16) if known else galois_generator(length, distance)
    columns = length - dimension + bits
    coefficients = np.array([generator >> j & 1 for j in range(columns)], np.int64)
    return np.convolve(coefficients, 1 << np.arange(bits))[:columns]


def bch_code(count: int, columns: int | None = None) -> tuple[int, Array]:
    """Message bits and masks of a code with `count` words or more, and at most `columns` columns."""
    bits = message_bits(count)
    if columns is None:
        return bits, shortened(default_length(count), bits)
    if not bits <= columns <= PARENT_LENGTHS[-1] + 1:
        raise InputError(
            f"a BCH code for {count:,} classes has {bits} to {PARENT_LENGTHS[-1] + 1} columns, not {columns}"
        )
    for length in (each for each in PARENT_LENGTHS if each >= bits):
        dimension = parent(length, bits)[0]
        whole = length - dimension + bits
        if whole + 1 == columns and dimension > bits:
            return bits + 1, shortened(length, bits + 1)
        if whole >= _NEAR_ENOUGH * columns:
            break
    return bits, shortened(length, bits)[:columns]  # the first `bits` columns are independent, so words stay distinct


def simplex_length(count: int) -> int:
    return 2 ** message_bits(count) - 1


def simplex_code(count: int) -> tuple[int, Array]:
    """Give the message bits and masks of the simplex code: every possible column once, so all words are equally far."""
    return message_bits(count), 1 + np.arange(simplex_length(count))

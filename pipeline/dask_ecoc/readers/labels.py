"""Labels as exact text, whatever type they came in."""

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.errors import InputError
from dask_ecoc.readers.arrow_types import is_list, lengths_of, plain
from dask_ecoc.readers.faults import BadRowError, Faults, several_labels, shown
from dask_ecoc.readers.limits import MAX_LABEL_LENGTH
from dask_ecoc.settings.reading import ReadOptions

_NUMBER = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_EXACT_INTEGERS = {16: 2**11, 32: 2**24, 64: 2**53}  # by a float's width in bits


def class_id(token: bytes) -> str:
    """One spelling for a whole number, so that +1, 1.0 and 1e0 are one class. No float is involved."""
    if len(token) > MAX_LABEL_LENGTH:
        raise BadRowError(_too_long(len(token)))
    if token.isdigit():
        return (token.lstrip(b"0") or b"0").decode()
    if _NUMBER.fullmatch(token) and (number := Decimal(token.decode())) == int(number):
        return str(int(number))
    raise BadRowError(_not_class_id(token))


def class_ids(joined: bytes, options: ReadOptions) -> str | list[str]:
    """Read the class ids between commas: all of them with `multi_label`, and otherwise the only or the first one."""
    tokens = [token.strip() for token in joined.split(b",")]
    if options.multi_label:
        return [class_id(token) for token in tokens if token]
    if len(tokens) > 1 and not options.first_label:
        raise BadRowError(several_labels(joined))
    return class_id(tokens[0])


def as_strings(column: pa.Array, name: str) -> pa.Array:
    try:
        strings = plain(column).cast(pa.string())
        strings.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{name} has type {column.type}, and cannot be read as UTF-8 text") from error
    return strings


def label_strings(column: pa.Array, faults: Faults, *, first_label: bool = False) -> pa.Array:
    """Convert labels of any Arrow type to strings, null where there is none."""
    column = plain(column)
    if is_list(column.type):
        lists = column
        lengths = lengths_of(column)
        if not first_label:
            faults.add(lengths > 1, lambda row: several_labels(lists[row].as_py()))
        column = lists.flatten().take(pa.array(np.cumsum(lengths) - lengths, mask=lengths == 0))
    if pa.types.is_floating(column.type):
        column = _whole_numbers(column, faults)
    if pa.types.is_decimal(column.type):
        column = _whole_decimals(column, faults)
    return as_strings(column, "the label column")


def check_labels(labels: pa.Array, faults: Faults, missing: str) -> None:
    """Mark the rows whose label is missing or too long."""
    lengths = pc.utf8_length(labels).fill_null(0).to_numpy()
    faults.add(lengths == 0, lambda _: missing)
    faults.add(lengths > MAX_LABEL_LENGTH, lambda row: _too_long(lengths[row]))


def _whole_numbers(column: pa.Array, faults: Faults) -> pa.Array:
    numbers = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    absent = np.isnan(numbers)
    fractional = ~absent & (numbers != np.floor(numbers))
    rounded = np.abs(numbers) > _EXACT_INTEGERS[column.type.bit_width]
    faults.add(fractional, lambda row: _not_class_id(numbers[row]))
    faults.add(rounded, lambda row: f"label {numbers[row]} is too large for a float to be exact; use integers")
    unusable = absent | fractional | rounded
    return pa.array(np.where(unusable, 0, numbers).astype(np.int64), mask=unusable)


def _whole_decimals(column: pa.Array, faults: Faults) -> pa.Array:
    numbers = column.to_pylist()
    fractional = np.array([number is not None and number != int(number) for number in numbers], bool)
    faults.add(fractional, lambda row: _not_class_id(numbers[row]))
    return pa.array([None if number is None else str(int(number)) for number in numbers], pa.string())


def _not_class_id(label: object) -> str:
    return f"label {shown(label)} is not a class id, which is a whole number"


def _too_long(length: int) -> str:
    return f"a label of {length} characters is above the limit of {MAX_LABEL_LENGTH}"

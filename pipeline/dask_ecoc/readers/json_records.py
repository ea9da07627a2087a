"""JSON objects as rows. Python parses each, because Arrow's reader guesses types and so alters labels."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.arrow_types import SPARSE_PAIR
from dask_ecoc.readers.columns import Converter, kept_text
from dask_ecoc.readers.faults import BadRowError, Faults, several_labels, shown
from dask_ecoc.readers.label_cells import labels_in
from dask_ecoc.readers.label_lists import LABEL_LISTS
from dask_ecoc.readers.labels import class_id
from dask_ecoc.readers.limits import MAX_COLUMNS
from dask_ecoc.readers.numerals import is_missing, kind_of_cells, parse_number
from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.roles import Roles, assign_roles, folded
from dask_ecoc.readers.rows import KEPT
from dask_ecoc.readers.sources import Kind

_SEARCHED_RECORDS = 100_000
_BATCH_CELLS = 2**20
_EXACT_FLOATS = 2**53
_NUMBERS = pa.list_(pa.float64())
_INDICES = pa.list_(pa.uint64())
_SPARSE = pa.struct({"indices": _INDICES, "values": _NUMBERS})

Record = dict[str, Any]
_Field = tuple[pa.DataType, Callable[[Any], Any]]  # a column's type, and what makes a JSON value fit it


class Sample:
    """The values of each key in a file's first objects, under the key's first spelling."""

    def __init__(self, reading: Reading) -> None:
        self.values: dict[str, list[Any]] = {}
        self._spellings: dict[str, str] = {}
        self._named = {folded(name) for name in reading.options.numeric_columns}

    def add(self, record: Record) -> None:
        for key, value in record.items():
            name = self._spellings.setdefault(folded(key), key)
            self.values.setdefault(key if name in record else name, []).append(value)

    def search(self, records: Iterable[Record]) -> None:
        """Look further for the named numeric columns that have had no value, since writers leave out null keys."""
        wanted = self._named - {folded(key) for key, values in self.values.items() if _first(values) is not None}
        for record in islice(records, _SEARCHED_RECORDS if wanted else 0):
            found = {key: value for key, value in record.items() if value is not None and folded(key) in wanted}
            self.add(found)
            wanted -= set(map(folded, found))
            if not wanted:
                return


class Records:
    """Turns the objects of one file into rows."""

    def __init__(self, sample: Sample, reading: Reading) -> None:
        values = sample.values
        if not values:
            raise reading.error("the objects have no keys")
        if len(values) > MAX_COLUMNS:
            raise reading.error(f"the first lines have {len(values)} keys, above the limit of {MAX_COLUMNS}")
        for name in reading.carried.names if reading.carried else ():  # writers leave out null keys
            if name not in map(folded, values):
                values[name] = [None]
        roles = assign_roles(list(values), lambda name: _kind(values[name]), reading)
        firsts = {name: _first(values[name]) for name in roles.numeric if name in values}
        widths = {name: len(first) for name, first in firsts.items() if isinstance(first, list)}
        self._reading = reading
        self._converter = Converter(reading.options, roles, ".", widths)
        self._fields = _fields(roles, values, reading)
        self.batch_rows = _BATCH_CELLS // (len(self._fields) + sum(widths.values()) or 1) + 1
        if roles.label in values:
            reading.report.integer_labels = True  # until one is not

    def convert(self, items: Sequence[Any], parse: Callable[[Any], Record], numbers: Array) -> pa.Table:
        """Convert items, which `parse` makes objects of. `numbers` are their places in the file."""
        faults = Faults(len(items))
        return self._converter.convert(self._reading, _columns(items, parse, self._fields, faults), faults, numbers)


def _first(values: list[Any]) -> Any:
    return next((value for value in values if value is not None and value != []), values[0])


def _kind(values: list[Any]) -> Kind:
    first = _first(values)
    if isinstance(first, dict):
        return "vector" if all(part in first for part in SPARSE_PAIR) else "other"
    if isinstance(first, list):
        return "text" if any(isinstance(item, str) and not is_missing(item) for item in first) else "vector"
    return kind_of_cells(map(str, values))


def _fields(roles: Roles, sample: dict[str, list[Any]], reading: Reading) -> dict[str, _Field]:
    fields: dict[str, _Field] = dict.fromkeys(roles.used, (pa.string(), _text))
    for name in {own for kept, own in roles.carried.items() if kept.startswith(KEPT)} - {
        *roles.text,
        *roles.categorical,
    }:
        fields[name] = (pa.string(), lambda value: _text(kept_text(value)))
    if roles.id is not None:
        fields[roles.id] = (pa.string(), _exact_text)
    for name in roles.numeric if roles.weight is None else [*roles.numeric, roles.weight]:
        first = _first(sample.get(name, [None]))
        if isinstance(first, dict):
            fields[name] = (_SPARSE, _sparse)
        elif isinstance(first, list):
            fields[name] = (_INDICES, _indices) if folded(name) == "indices" else (_NUMBERS, _numbers)
        else:
            fields[name] = (pa.float64(), lambda value: _number(value, reading.options.decimal or "."))
    if roles.label is not None and reading.options.splits_labels:
        fields[roles.label] = (LABEL_LISTS, lambda value: _labels(value, reading))
    elif roles.label is not None:
        fields[roles.label] = (pa.string(), lambda value: _label(value, reading))
    return {name: field for name, field in fields.items() if name in sample}  # the others are partitions


def _columns(
    items: Sequence[Any], parse: Callable[[Any], Record], fields: dict[str, _Field], faults: Faults
) -> dict[str, pa.Array]:
    columns: dict[str, list[Any]] = {name: [None] * len(items) for name in fields}
    for row, item in enumerate(items):
        name = None
        try:
            record = parse(item)
            if not fields.keys() <= record.keys():
                by_folded = {folded(key): value for key, value in record.items()}
                record = {name: record.get(name, by_folded.get(folded(name))) for name in fields}
            for name, (_, fit) in fields.items():
                if record[name] is not None:
                    columns[name][row] = fit(record[name])
        except BadRowError as fault:
            faults.add_row(row, str(fault) if name is None else f"field {shown(name)}: {fault}")
    return {name: pa.array(columns[name], kind) for name, (kind, _) in fields.items()}


def _labels(value: Any, reading: Reading) -> list[str | None]:
    if isinstance(value, str):
        value = labels_in(_exact_text(value), reading.options.label_separator)
    return [_one_label(each, reading) for each in (value if isinstance(value, list) else [value])]


def _label(value: Any, reading: Reading) -> str | None:
    if isinstance(value, list):
        if len(value) > 1 and not reading.options.first_label:
            raise BadRowError(several_labels(value))
        value = value[0] if value else None
    return _one_label(value, reading)


def _one_label(value: Any, reading: Reading) -> str | None:
    if value is None:
        return None
    if type(value) is int:
        return str(value)
    if isinstance(value, float):
        if abs(value) >= _EXACT_FLOATS:
            raise BadRowError(f"{value} is too large for a float to be exact; write an integer or a string")
        return class_id(repr(value).encode())
    if isinstance(value, list | dict):
        raise BadRowError(f"{shown(value)} is not a label")
    reading.report.integer_labels = False
    return _exact_text(value)


def _text(value: Any) -> str:
    """Text, with a replacement character for half of a surrogate pair, as a cut through an emoji leaves."""
    text = _as_string(value)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _exact_text(value: Any) -> str:
    """A label or id, which must come back as it was given."""
    text = _as_string(value)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadRowError("the text holds half of a surrogate pair") from None
    return text


def _as_string(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(item is None or isinstance(item, str) for item in value):
        return " ".join(item for item in value if item is not None)
    if isinstance(value, list | dict):
        raise BadRowError(f"{shown(value)} is not text")
    return json.dumps(value)


def _number(value: Any, mark: str) -> float:
    if isinstance(value, str):
        return parse_number(value.strip(), mark)
    with suppress(TypeError, OverflowError):
        return float(value)
    raise BadRowError(f"{shown(value)} is not a number")


def _numbers(value: Any) -> Any:
    if isinstance(value, str) and is_missing(value):
        return None
    if isinstance(value, list):
        entries = value
        kinds = set(map(type, entries))
        if str in kinds:
            entries = [None if isinstance(each, str) and is_missing(each) else each for each in value]
            kinds = set(map(type, entries))
        if kinds <= {int, float, bool, type(None)}:
            with suppress(OverflowError):
                return np.array(entries, np.float64)
    raise BadRowError(f"{shown(value)} is not a list of numbers")


def _indices(value: Any) -> Any:
    if isinstance(value, list) and set(map(type, value)) <= {int}:
        with suppress(OverflowError):
            return np.array(value, np.uint64)
    raise BadRowError(f"{shown(value)} is not a list of indices, which are whole numbers from 0 within 64 bits")


def _sparse(value: Any) -> Record:
    if not isinstance(value, dict) or not all(part in value for part in SPARSE_PAIR):
        raise BadRowError(f"{shown(value)} is not an object with 'indices' and 'values'")
    return {"indices": _indices(value["indices"]), "values": _numbers(value["values"])}

"""JSON Lines. Python parses each line, because Arrow's reader guesses types and so alters labels."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.readers.columns import Converter
from dask_ecoc.readers.faults import BadRowError, Faults, several_labels, shown
from dask_ecoc.readers.labels import class_id
from dask_ecoc.readers.limits import MAX_COLUMNS
from dask_ecoc.readers.lines import read_head, read_lines
from dask_ecoc.readers.numerals import kind_of_cells, parse_number
from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.roles import SPARSE_PAIR, Kind, Roles, assign_roles, folded

_BATCH_CELLS = 2**20
_EXACT_FLOATS = 2**53
_NUMBERS = pa.list_(pa.float64())
_INDICES = pa.list_(pa.uint64())
_SPARSE = pa.struct({"indices": _INDICES, "values": _NUMBERS})

_Record = dict[str, Any]
_Field = tuple[pa.DataType, Callable[[Any], Any]]  # a column's type, and what makes a JSON value fit it


def read_jsonl(reading: Reading) -> Iterator[pa.Table]:
    sample = _sample(reading)
    if not sample:
        return
    roles = assign_roles(list(sample), lambda name: _kind(sample[name]), reading)
    widths = {name: len(first) for name in roles.numeric if isinstance(first := _first(sample[name]), list)}
    converter = Converter(reading.options, roles, ".", widths)
    fields = _fields(roles, sample, reading)
    reading.report.integer_labels = reading.labelled
    step = _BATCH_CELLS // (len(fields) + sum(widths.values())) + 1
    for first_line, text in read_lines(reading):
        lines = text.split("\n")
        filled = np.flatnonzero([bool(line.strip()) for line in lines])
        for numbers in np.split(filled, range(step, len(filled), step)):
            faults = Faults(len(numbers))
            columns = _columns([lines[number] for number in numbers.tolist()], fields, faults)
            yield converter.convert(reading, columns, faults, first_line + numbers)


def _record(line: str) -> _Record:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        detail = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
        raise BadRowError(f"expected one JSON object per line, found {shown(line.strip())} ({detail})") from None
    if not isinstance(record, dict):
        raise BadRowError(f"expected one JSON object per line, found {shown(line.strip())}")
    return record


def _sample(reading: Reading) -> dict[str, list[Any]]:
    """The values of each key in the file's first lines, under the key's first spelling."""
    lines = read_head(reading.block.source, reading.options).split("\n")
    sample: dict[str, list[Any]] = {}
    spellings: dict[str, str] = {}
    first_fault = None
    for number, line in enumerate(lines):
        try:
            record = _record(line) if line.strip() else {}
        except BadRowError as fault:
            first_fault = first_fault or f"{reading.block.source.name}, line {number + 1}: {fault}"
            if not sample and line.lstrip().startswith("["):
                break  # one array, of which the last item alone looks like a line
            continue
        for key, value in record.items():
            name = spellings.setdefault(folded(key), key)
            sample.setdefault(key if name in record else name, []).append(value)
    if not sample and first_fault:
        raise InputError(first_fault)
    if not sample and "".join(lines).strip():
        raise reading.error("the objects have no keys")
    if len(sample) > MAX_COLUMNS:
        raise reading.error(f"the first lines have {len(sample)} keys, above the limit of {MAX_COLUMNS}")
    return sample


def _first(values: list[Any]) -> Any:
    return next((value for value in values if value is not None and value != []), values[0])


def _kind(values: list[Any]) -> Kind:
    first = _first(values)
    if isinstance(first, dict):
        return "vector" if all(part in first for part in SPARSE_PAIR) else "other"
    if isinstance(first, list):
        return "text" if first and isinstance(first[0], str) else "vector"
    return kind_of_cells(map(str, values))


def _fields(roles: Roles, sample: dict[str, list[Any]], reading: Reading) -> dict[str, _Field]:
    fields: dict[str, _Field] = dict.fromkeys(roles.used, (pa.string(), _text))
    for name in roles.numeric if roles.weight is None else [*roles.numeric, roles.weight]:
        first = _first(sample[name])
        if isinstance(first, dict):
            fields[name] = (_SPARSE, _sparse)
        elif isinstance(first, list):
            fields[name] = (_INDICES, _indices) if folded(name) == "indices" else (_NUMBERS, _numbers)
        else:
            fields[name] = (pa.float64(), lambda value: _number(value, reading.options.decimal or "."))
    if roles.label is not None:
        fields[roles.label] = (pa.string(), lambda value: _label(value, reading))
    return fields


def _columns(lines: list[str], fields: dict[str, _Field], faults: Faults) -> dict[str, pa.Array]:
    columns: dict[str, list[Any]] = {name: [None] * len(lines) for name in fields}
    for row, line in enumerate(lines):
        name = None
        try:
            record = _record(line)
            if not fields.keys() <= record.keys():
                by_folded = {folded(key): value for key, value in record.items()}
                record = {name: record.get(name, by_folded.get(folded(name))) for name in fields}
            for name, (_, fit) in fields.items():
                if record[name] is not None:
                    columns[name][row] = fit(record[name])
        except BadRowError as fault:
            faults.add_row(row, str(fault) if name is None else f"field {shown(name)}: {fault}")
    return {name: pa.array(columns[name], kind) for name, (kind, _) in fields.items()}


def _label(value: Any, reading: Reading) -> str | None:
    if isinstance(value, list):
        if len(value) > 1 and not reading.options.first_label:
            raise BadRowError(several_labels(value))
        value = value[0] if value else None
    if value is None:
        return None
    if type(value) is int:
        return str(value)
    if isinstance(value, float):
        if abs(value) >= _EXACT_FLOATS:
            raise BadRowError(f"{value} is too large for a float to be exact; write an integer or a string")
        return class_id(repr(value).encode())
    if isinstance(value, list):
        raise BadRowError(f"{shown(value)} is not a label")
    reading.report.integer_labels = False
    return _text(value)


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " ".join(value)
    if isinstance(value, list | dict):
        raise BadRowError(f"{shown(value)} is not text")
    if not isinstance(value, str):
        return json.dumps(value)
    try:
        value.encode()
    except UnicodeEncodeError:
        raise BadRowError("the text holds half of a surrogate pair") from None
    return value


def _number(value: Any, mark: str) -> float:
    if isinstance(value, str):
        return parse_number(value.strip(), mark)
    with suppress(TypeError, OverflowError):
        return float(value)
    raise BadRowError(f"{shown(value)} is not a number")


def _numbers(value: Any) -> Any:
    if isinstance(value, list) and set(map(type, value)) <= {int, float, bool}:
        with suppress(OverflowError):
            return np.array(value, np.float64)
    raise BadRowError(f"{shown(value)} is not a list of numbers")


def _indices(value: Any) -> Any:
    if isinstance(value, list) and set(map(type, value)) <= {int}:
        with suppress(OverflowError):
            return np.array(value, np.uint64)
    raise BadRowError(f"{shown(value)} is not a list of indices, which are whole numbers from 0 within 64 bits")


def _sparse(value: Any) -> _Record:
    if not isinstance(value, dict) or not all(part in value for part in SPARSE_PAIR):
        raise BadRowError(f"{shown(value)} is not an object with 'indices' and 'values'")
    return {"indices": _indices(value["indices"]), "values": _numbers(value["values"])}

"""Objects of JSON and dictionaries of Python, as Arrow columns. Each value is converted by itself, by its role."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from dask_ecoc.readers.arrow_types import SPARSE_PAIR, plain, seconds_of
from dask_ecoc.readers.faults import BadRowError, Faults, shown
from dask_ecoc.readers.frames import is_missing
from dask_ecoc.readers.labels import LABEL_LISTS, LabelForm, as_strings, class_id
from dask_ecoc.readers.rows import KEPT
from dask_ecoc.readers.schema import Head, Schema, folded

Record = Mapping[Any, Any]

CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError, TypeError)
_SEQUENCES = (list, tuple, np.ndarray)
_EXACT_FLOATS = 2**53
_INDICES = pa.list_(pa.uint64())
_SPARSE = pa.struct({"indices": _INDICES, "values": pa.list_(pa.float64())})
_LEAST_MISSPELT = 4  # letters

_folded_key = lru_cache(maxsize=2**12)(lambda key: folded(str(key)))  # rows repeat their keys


def head_of(records: Iterable[Record]) -> Head:
    """Gather the values of each key, under its first spelling."""
    values: dict[str, list[Any]] = {}
    spellings: dict[str, Any] = {}
    for record in records:
        for key, value in record.items():
            name = spellings.setdefault(_folded_key(key), key)
            values.setdefault(str(key if name in record else name), []).append(value)
    return Head(list(values), lambda name: _first_values(values[name]))


def _first_values(values: list[Any]) -> pa.Array:
    present = [value for value in values if not is_missing(value)]
    if present and isinstance(present[0], Mapping):  # only the form counts, and Arrow would make a field of each key
        return pa.nulls(1, _SPARSE if all(part in present[0] for part in SPARSE_PAIR) else pa.struct({}))
    return _as_they_are(present)


def columns_of(records: Sequence[Record], head: Head, schema: Schema, faults: Faults) -> dict[str, pa.Array]:
    """Give the columns that a schema uses, of those that the head has."""
    stored = set(head.names)
    names = [name for name in schema.used if name in stored]
    wanted = set(names)
    features = wanted.intersection(schema.features)
    complete = faults.each(
        lambda each: each if wanted <= each.keys() else _completed(each, names, features, schema), records
    )
    columns = {}
    for name in names:
        values = [record and record[name] for record in complete]
        each = partial(faults.each, values=values, title=f"field {shown(name)}")
        if name == schema.label and schema.label_form:
            columns[name] = pa.array(each(partial(_labels, schema.label_form)), LABEL_LISTS)
        elif name in schema.numeric or name == schema.weight:
            columns[name] = _numeric(name, values, each, head, schema)
        elif name in features or name in schema.marks:
            columns[name] = _one_type(values, str) or pa.array(each(partial(_text, schema)), pa.string())
        elif name == schema.id and not _one_type(values, int):
            columns[name] = pa.array(each(_exact_text), pa.string())
        else:
            columns[name] = _as_they_are(values)
        if name in schema.kept.values():  # whatever its role has made of it
            columns[KEPT + name] = _as_they_are(values)
    return columns


def _completed(record: Record, names: list[str], features: set[str], schema: Schema) -> Record:
    """Match keys in any case. A feature's may be absent, as Spark leaves out nulls, only if training's could be."""
    by_folded = {_folded_key(key): value for key, value in record.items()}
    for name in (name for name in names if name in features and _folded_key(name) not in by_folded):
        others = by_folded.keys() - set(map(_folded_key, names))
        if misspelt := next((key for key in sorted(others) if _is_slip(key, _folded_key(name))), None):
            raise BadRowError(f"no key {shown(name)}, but there is {shown(misspelt)}; spell it alike in every row")
        if not schema.options.purpose.absent_keys:
            raise BadRowError(f"no key {shown(name)}, which the model was trained on; null stands for none")
    return {name: record.get(name, by_folded.get(_folded_key(name))) for name in names}


def value_of(record: Record, name: str) -> Any:
    found = (value for key, value in record.items() if _folded_key(key) == _folded_key(name))
    return record[name] if name in record else next(found, None)


def lacks_features(records: Iterable[Record | None], names: Sequence[str]) -> bool:
    wanted = set(map(_folded_key, names))
    return any(
        each is not None and not wanted <= each.keys() and not wanted <= set(map(_folded_key, each)) for each in records
    )


def _is_slip(key: str, name: str) -> bool:
    """Whether a key has a name's letters in another order, or one more or fewer."""
    differences = "".join(((Counter(key) - Counter(name)) + (Counter(name) - Counter(key))).elements())
    return len(name) >= _LEAST_MISSPELT and len(differences) <= 1 and re.findall(r"\d", key) == re.findall(r"\d", name)


def _one_type(values: list[Any], *types: type) -> pa.Array | None:
    """Have Arrow convert the values, if they have only these types."""
    with suppress(*CONVERSION_ERRORS):
        if set(map(type, values)) <= {*types, type(None)}:
            return pa.array(values, pa.float64() if float in types else pa.string() if str in types else None)
    return None


def _as_they_are(values: list[Any]) -> pa.Array:
    """Give values the type that they share, or else write them as text. Objects are always written as JSON."""
    kinds = set(map(type, values)) - {type(None)}
    items = {type(item) for value in values if isinstance(value, list) for item in value}
    with suppress(*CONVERSION_ERRORS):
        if (len(kinds) < 2 or kinds == {int, float}) and not {dict, list} & items and dict not in kinds:
            return pa.array(values, from_pandas=True)
    return pa.array([None if is_missing(value) else _mended(_printed(value)) for value in values], pa.string())


def _printed(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=lambda each: getattr(each, "tolist", each.__str__)())


def _mended(text: str) -> str:
    """Put a replacement character for half of a surrogate pair, as a cut through an emoji leaves."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _text(schema: Schema, value: Any) -> str | None:
    """Spell a value as the intake would in a column of its own type."""
    if is_missing(value) and not (schema.options.purpose.prints_floats and isinstance(value, float)):
        return None
    if isinstance(value, _SEQUENCES) and all(item is None or isinstance(item, str) for item in value):
        return _mended(" ".join(item for item in value if item is not None))
    if isinstance(value, (*_SEQUENCES, Mapping)):
        raise BadRowError(f"{shown(value)} is not text")
    if isinstance(value, str | int) or (schema.options.purpose.prints_floats and isinstance(value, float)):
        return _mended(_printed(value))
    try:
        return str(as_strings(pa.array([value]), "")[0])
    except (*CONVERSION_ERRORS, ValueError):
        return str(value)


def _exact_text(value: Any) -> str:
    """A label or id, which must come back as it was given."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " ".join(value)
    if isinstance(value, list | dict):
        raise BadRowError(f"{shown(value)} is not a label or id")
    if _mended(text := _printed(value)) != text:
        raise BadRowError("the text holds half of a surrogate pair")
    return text


def _labels(form: LabelForm, value: Any) -> list[str | None]:
    if isinstance(value, str) and form.options.splits_labels:
        return list(form.split(_exact_text(value)))
    return [None if each is None else _label(each) for each in (value if isinstance(value, list) else [value])]


def _label(value: Any) -> str:
    if isinstance(value, list):
        raise BadRowError(f"{shown(value)} is not a label")
    if not isinstance(value, float):
        return _exact_text(value)
    if abs(value) >= _EXACT_FLOATS:
        raise BadRowError(f"{value} is too large for a float to be exact; write an integer or a string")
    return class_id(repr(value).encode())


def _numeric(name: str, values: list[Any], each: Callable[..., list[Any]], head: Head, schema: Schema) -> pa.Array:
    """Convert numbers or vectors. Where they are mixed with other things, the intake is given them all as text."""
    if head.first(name).type == _SPARSE:
        return pa.array(each(_sparse), _SPARSE)
    if name not in schema.widths:
        return _one_type(values, int, float) or pa.array(each(partial(_number, schema)), pa.string())
    if folded(name) == "indices" and not any(isinstance(value, str) for value in values):
        return pa.array(each(_indices), _INDICES)
    with suppress(*CONVERSION_ERRORS):
        if all(value is None or isinstance(value, _SEQUENCES) for value in values):
            return pa.array(values, pa.list_(pa.float64()))
    return pa.array(each(lambda value: None if is_missing(value) else _mended(_printed(value))), pa.string())


def _number(schema: Schema, value: Any) -> str | None:
    if is_missing(value) or isinstance(value, str):
        return None if is_missing(value) else _mended(value)
    if isinstance(value, date | np.datetime64):
        return str(value)
    if isinstance(value, time | timedelta | np.timedelta64):
        value = seconds_of(plain(pa.array([value])))[0]
    with suppress(TypeError, ValueError, OverflowError):
        return repr(float(value)).replace(".", schema.decimal or ".")
    raise BadRowError(f"{shown(value)} is not a number")


def _indices(value: Any) -> Any:
    with suppress(OverflowError):
        if isinstance(value, _SEQUENCES) and all(issubclass(kind, int | np.integer) for kind in set(map(type, value))):
            return np.array(value.tolist() if isinstance(value, np.ndarray) else value, np.uint64)
    raise BadRowError(f"{shown(value)} is not a list of indices, which are whole numbers from 0 within 64 bits")


def _sparse(value: Any) -> Record:
    with suppress(KeyError, IndexError, TypeError, ValueError, OverflowError):
        if (values := np.array(value["values"], np.float64)).ndim == 1:
            return {"indices": _indices(value["indices"]), "values": values}
    raise BadRowError(f"{shown(value)} is not an object with lists of 'indices' and 'values'")

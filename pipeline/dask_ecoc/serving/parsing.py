"""Read a request's body in little memory, and no further than its first fault.

Parsed whole, a body of tiny values would take dozens of times its size, and hold the GIL meanwhile. So its instances
are first found and measured, and then parsed one at a time.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import ValidationError
from pydantic_core import from_json

from dask_ecoc.api.model import Model
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.model.intake import TEXT_ALONE, dictionary_keys, example_row, feature_columns
from dask_ecoc.readers.arrow_types import SPARSE_PAIR
from dask_ecoc.readers.faults import shown
from dask_ecoc.readers.limits import MAX_COLUMNS, MAX_DENSE_WIDTH
from dask_ecoc.readers.schema import folded
from dask_ecoc.serving.messages import MAX_INSTANCES, Question

_MAX_VALUES = MAX_DENSE_WIDTH  # of an instance
_MAX_OBJECTS = 2 * MAX_COLUMNS  # its keys, strings, lists and objects, which take far more memory than numbers
_MAX_ENVELOPE_BYTES = 200_000  # what stands around the instances, but for white space
_SPARE_WIDTH = 1000  # columns and vector entries beyond the model's, up to which it is left to name the fault

_FORM = 'the body must be like {"instances": ["some text"]}'
_SPACE = b" \t\r\n"
_QUOTE, _BACKSLASH, _COMMA, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'
_KEY = np.frombuffer(b'"instances"', np.uint8)
_KEY_AND_COLON = re.compile(rb'"instances"\s*:')
_NUMBERS = {int, float, type(None)}


class Body:
    """A request whose options are read, and whose instances are counted."""

    def __init__(self, content: bytearray) -> None:
        self._content = content
        self._marks = marks = _marks(np.frombuffer(content, np.uint8)).tolist()
        if len(marks) - 1 > MAX_INSTANCES:
            raise InputError(f"instances: a request may have at most {MAX_INSTANCES}")
        self.question = _question(content[: marks[0][0] + 1] + content[marks[-1][0] :] if marks else content)
        if len(marks) == 2 and not content[marks[0][0] + 1 : marks[1][0]].strip(_SPACE):
            marks.pop()
        self.size = len(content)
        self.count = len(marks) - 1

    def instances(self, model: Model) -> list[Any]:
        """Give texts, arrays, or dictionaries of the columns that the model reads."""
        instances: list[Any] = []
        table = _Table(model)
        for name, instance in self._parsed():
            if type(instance) is dict:
                instance = table.row(instance, name)
            elif type(instance) is not str:
                instance = _vector(instance, name)
            if instances and type(instance) is not type(instances[0]):
                raise InputError("the instances must all be texts, all vectors, or all objects")
            if type(instance) is np.ndarray:
                _check_width(instance, name, model)
            instances.append(instance)
        return instances

    def _parsed(self) -> Iterator[tuple[str, Any]]:
        for number in range(self.count):
            name = f"instances[{number}]"
            (start, _, _), (stop, commas, objects) = self._marks[number : number + 2]
            if commas >= _MAX_VALUES or objects > _MAX_OBJECTS:
                raise InputError(
                    f"{name} is too large: it may have {_MAX_VALUES:,} values, "
                    f"and {_MAX_OBJECTS:,} keys, strings, lists and objects"
                )
            try:
                instance = from_json(self._content[start + 1 : stop])
            except ValueError as error:
                raise InputError(f"Invalid JSON in {name}: {error}") from None
            yield name, instance


def _question(envelope: bytearray) -> Question:
    """Check a body from which the instances have been cut."""
    if len(envelope.translate(None, _SPACE)) > _MAX_ENVELOPE_BYTES:
        raise InputError(f"{_FORM}, with at most {_MAX_ENVELOPE_BYTES:,} bytes beside the instances")
    try:
        question = Question.model_validate_json(envelope)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        cause = f"{str(first['loc'][0])[:60]}: {first['msg']}" if first["loc"] else f"{first['msg']}; {_FORM}"
        raise InputError(cause) from None
    if question.instances or len(_KEY_AND_COLON.findall(envelope)) > 1:
        raise InputError(f"the key is given twice, or with escapes; {_FORM}")
    return question


def _vector(instance: Any, name: str) -> Array:
    if type(instance) is not list or not set(map(type, instance)) <= _NUMBERS:
        raise InputError(f"{name} must be a text, a list of numbers or an object of columns")
    try:
        return np.array(instance, np.float64)
    except OverflowError:
        raise InputError(f"{name} has a number that is out of range") from None


def _check_width(vector: Array, name: str, model: Model) -> None:
    layout = model._parts.featuriser.layout
    if not layout.given and (layout.text or len(vector) != layout.numbers):
        raise InputError(
            f"the model was trained on rows with {layout}, but {name} has {len(vector):,} numbers; "
            f"a row must be like {example_row(model._parts.featuriser.layout, model._facts)}"
        )


class _Table:
    """Keeps the table that objects make about as narrow as the model's.

    Every row gets a cell for each key and vector entry that any row has, however few bytes it came in.
    """

    def __init__(self, model: Model) -> None:
        self._parts = model._parts
        self._facts = model._facts
        self._widths: dict[str, int] = {}

    @cached_property
    def _wanted(self) -> dict[str, str]:
        return {folded(name): name for name in dictionary_keys(self._parts.featuriser.layout, self._facts)}

    def row(self, instance: dict[str, Any], name: str) -> dict[str, Any]:
        row = {folded(key): value for key, value in instance.items()}
        if self._wanted:  # another key matters only where it may be a misspelling of one that is absent
            is_whole = self._wanted.keys() <= row.keys()
            others = [] if is_whole else [key for key in row if key not in self._wanted][: _SPARE_WIDTH // 10]
            row = {key: value for key, value in row.items() if key in self._wanted} | dict.fromkeys(others)
        self._widen(row, name)
        return {self._wanted.get(key, key): _cell(value, key, name) for key, value in row.items()}

    def _widen(self, row: dict[str, Any], name: str) -> None:
        layout = self._parts.featuriser.layout
        columns = feature_columns(self._facts)
        ragged = {folded(key) for role in ("text_columns", "categorical_columns") for key in columns.get(role, [])}
        if layout.given and _is_sparse(row):
            ragged.update(SPARSE_PAIR)
        for key, value in row.items():
            is_vector = type(value) is list and key not in ragged and layout != TEXT_ALONE
            self._widths[key] = max(self._widths.get(key, 1), len(value) if is_vector else 1)
        if sum(self._widths.values()) > layout.numbers + len(self._wanted) + _SPARE_WIDTH:
            raise InputError(
                f"by {name} there are far more keys or vector entries than the model reads; "
                f"a row must be like {example_row(self._parts.featuriser.layout, self._facts)}"
            )


def _is_sparse(value: Any) -> bool:
    return type(value) is dict and all(type(value.get(key)) is list for key in SPARSE_PAIR)


def _cell(value: Any, key: str, name: str) -> Any:
    """Refuse what no column holds, before Arrow makes a field of every key in it."""
    if _is_sparse(value):
        return {part: _cell(value[part], key, name) for part in SPARSE_PAIR}
    if type(value) is dict or (type(value) is list and not {list, dict}.isdisjoint(map(type, value))):
        raise InputError(f"{name}: {shown(key)} cannot be read: it must be a value, a flat list or a sparse vector")
    return value


@kernel
def _marks(content: Array) -> Array:
    """Find the brackets and commas of the list of instances in a JSON object, until they show too many instances.

    Each gets its place, and the numbers of commas and of strings, lists and objects since the mark before.
    """
    marks = np.empty((MAX_INSTANCES + 2, 3), np.int64)
    count = depth = commas = objects = 0
    in_string = escaped = follows_key = False
    for place, byte in enumerate(content):
        if in_string:
            in_string = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
            continue
        in_string = byte == _QUOTE
        if in_string and depth == 1:
            follows_key = np.array_equal(content[place : place + len(_KEY)], _KEY)
        opens = byte in (_OPEN_LIST, _OPEN_OBJECT)
        depth += int(opens) - int(byte in (_CLOSE_LIST, _CLOSE_OBJECT))
        if count and depth == 1:
            marks[count] = place, commas, objects
            return marks[: count + 1]
        if depth == 2 and follows_key and byte == (_COMMA if count else _OPEN_LIST):
            marks[count] = place, commas, objects
            count += 1
            commas = objects = 0
            if count == len(marks):
                return marks
        else:
            commas += byte == _COMMA
            objects += opens or in_string
    marks[count] = len(content), commas, objects  # the list does not end
    return marks[: count + 1 if count else 0]

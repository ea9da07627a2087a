"""A submitted task, and the stand-in for its result that later tasks take as an argument."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any, Generic, NoReturn, TypeAlias, TypeVar, cast

from dask_ecoc.storage.files import File

_Result = TypeVar("_Result", covariant=True)
_Value = TypeVar("_Value")

# `Pending[File]` is a File, or the `output` of a task that will give one. To the type checker it is a File, so that a
# stage's arguments are checked. Pass it to `Runner.submit`, or get the real value from `Runner.result`.
Pending: TypeAlias = Annotated[_Value, "may be a task's output"]


@dataclass(frozen=True)
class Task(Generic[_Result]):
    """What `Runner.submit` gives."""

    key: str

    @property
    def output(self) -> _Result:
        """A stand-in for the result. Its attributes and items stand in for those of the result."""
        return cast(_Result, Output(self.key))


@dataclass(frozen=True)
class Output:
    """Stands for a task's result, or a piece of it. It has no public name, since any could be the result's."""

    _key: str
    _path: tuple[int | str, ...] = ()  # indices and attribute names, from the result down to the piece

    def __getitem__(self, index: int) -> "Output":
        return Output(self._key, (*self._path, index))

    def __getattr__(self, name: str) -> "Output":
        if name.startswith("_"):
            raise AttributeError(name)
        return Output(self._key, (*self._path, name))

    def _not_ready(self) -> NoReturn:
        raise TypeError("a task's output has no value until Runner.result has waited for it")

    __bool__ = __iter__ = __len__ = _not_ready


def key_of(output: Output) -> str:
    return output._key


def piece_of(output: Output, result_of: Callable[[str], Any]) -> Any:
    """What an output stands for. `result_of` gives a task's result by its key."""
    piece = result_of(output._key)
    for step in output._path:
        piece = piece[step] if isinstance(step, int) else getattr(piece, step)
    return piece


def outputs_in(value: Any) -> list[Output]:
    """The outputs and tasks in a value, in its lists, tuples and dictionaries too."""
    outputs: list[Output] = []
    _replace_outputs(value, outputs.append)
    return outputs


def keys_of(outputs: Iterable[Output]) -> list[str]:
    return list(dict.fromkeys(map(key_of, outputs)))


def with_values(value: Any, values: Iterable[Any]) -> Any:
    """The value, with `values` in place of its outputs and tasks, in the order of `outputs_in`."""
    remaining = iter(values)
    return _replace_outputs(value, lambda _: next(remaining))


def files_and_outputs(value: Any) -> Iterator[File | Output]:
    """The files, outputs and tasks anywhere in a value, in its dataclasses too."""
    if isinstance(value, File | Output):
        yield value
    elif isinstance(value, Task):
        yield Output(value.key)
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from files_and_outputs(item)
    elif isinstance(value, dict):
        yield from files_and_outputs(list(value.values()))
    elif is_dataclass(value):
        yield from files_and_outputs([getattr(value, field.name) for field in fields(value)])


def _replace_outputs(value: Any, replace: Callable[[Output], Any]) -> Any:
    if isinstance(value, Task):
        value = value.output
    if isinstance(value, Output):
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)(_replace_outputs(item, replace) for item in value)
    if isinstance(value, dict):
        return {key: _replace_outputs(item, replace) for key, item in value.items()}
    return value

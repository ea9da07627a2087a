"""A submitted task, and the stand-in for its result that later tasks take as an argument."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, NoReturn, TypeAlias, TypeVar, cast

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
        return cast(_Result, _Output(self.key))


@dataclass(frozen=True)
class _Output:
    _key: str
    _path: tuple[int | str, ...] = ()  # indices and attribute names, from the result down to the piece

    def __getitem__(self, index: int) -> "_Output":
        return _Output(self._key, (*self._path, index))

    def __getattr__(self, name: str) -> "_Output":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Output(self._key, (*self._path, name))

    def _not_ready(self) -> NoReturn:
        raise TypeError("a task's output has no value until Runner.result has waited for it")

    __bool__ = __iter__ = __len__ = _not_ready


def keys_in(value: Any) -> list[str]:
    """The keys of the tasks that a value refers to, in its lists, tuples and dictionaries too."""
    keys: dict[str, None] = {}
    _replace_outputs(value, lambda output: keys.setdefault(output._key))
    return list(keys)


def with_results(value: Any, results: dict[str, Any]) -> Any:
    """The value, with real results, given by key, in place of its tasks and stand-ins."""

    def piece(output: _Output) -> Any:
        result = results[output._key]
        for step in output._path:
            result = result[step] if isinstance(step, int) else getattr(result, step)
        return result

    return _replace_outputs(value, piece)


def _replace_outputs(value: Any, replace: Callable[[_Output], Any]) -> Any:
    if isinstance(value, Task):
        value = value.output
    if isinstance(value, _Output):
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)(_replace_outputs(item, replace) for item in value)
    if isinstance(value, dict):
        return {key: _replace_outputs(item, replace) for key, item in value.items()}
    return value

"""A submitted task, and the stand-in for its result that later tasks take as an argument."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import Annotated, Any, NoReturn, Self, TypeAlias, TypeVar

from dask_ecoc.errors import InputError
from dask_ecoc.storage.files import File

_Value = TypeVar("_Value")

# `Pending[File]` is a File, or a stand-in for one that a task will give. To the type checker it is a File, so that a
# stage's arguments are checked. Pass it to `Runner.submit`, or get the real value from `Runner.result`.
Pending: TypeAlias = Annotated[_Value, "may be a stand-in"]

_Path = tuple[int | str, ...]  # indices and attribute names, from a result down to a piece of it


@dataclass(frozen=True)
class StandIn:
    """Stands for a task's result, or a piece of it. It has no public name, since any could be the result's."""

    _key: str
    _path: _Path = ()

    def __getitem__(self, index: int) -> "StandIn":
        return StandIn(self._key, (*self._path, index))

    def __getattr__(self, name: str) -> "StandIn":
        if name.startswith("_"):
            raise AttributeError(name)
        return StandIn(self._key, (*self._path, name))

    def _not_ready(self) -> NoReturn:
        raise TypeError("a task has no result until Runner.result has computed it")

    __bool__ = __iter__ = __len__ = _not_ready


@dataclass(frozen=True)
class Template:
    """A pickled value, which may hold stand-ins and files at any depth."""

    pickled: bytes
    stand_ins: dict[str, list[StandIn]]  # by the key of their task
    urls: set[str]  # of the files

    @classmethod
    def of(cls, value: Any) -> Self:
        pickler = _Pickler(buffer := BytesIO())
        pickler.dump(value)
        return cls(buffer.getvalue(), pickler.stand_ins, pickler.urls)

    def given(self, results: Mapping[str, Any]) -> "Template":
        """Fill in the results that are known."""
        is_affected = any(key in results for key in self.stand_ins)
        return Template.of(filled(self.pickled, results)) if is_affected else self


def filled(pickled: bytes, results: Mapping[str, Any]) -> Any:
    """Give a template's value, with pieces of `results` in place of their stand-ins."""
    return _Unpickler(pickled, results).load()


def urls_in(value: Any) -> set[str]:
    return Template.of(value).urls


@dataclass(eq=False)
class Task:
    key: str
    stage: str
    folder: str  # of its files and its marker
    function: Any
    arguments: Template
    needs: list[str]  # keys of the tasks whose results are among those
    phase: int = 0  # in which it was last part of the graph, from 1
    seconds: float = 0.0
    reused: bool = False  # it had a marker


class _Pickler(pickle.Pickler):
    def __init__(self, buffer: BytesIO) -> None:
        super().__init__(buffer)
        self.stand_ins: dict[str, list[StandIn]] = {}
        self.urls: set[str] = set()

    def persistent_id(self, value: Any) -> tuple[str, _Path] | None:
        if type(value) is StandIn:
            self.stand_ins.setdefault(value._key, []).append(value)
            return value._key, value._path
        if type(value) is File:
            self.urls.add(value.url)
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, results: Mapping[str, Any]) -> None:
        super().__init__(BytesIO(pickled))
        self._results = results

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (ModuleNotFoundError, AttributeError) as error:  # such as an estimator that a notebook defines
            raise InputError(f"a worker cannot import {module}.{name}; put it in a module that all have") from error

    def persistent_load(self, place: tuple[str, _Path]) -> Any:
        key, path = place
        if key not in self._results:
            return StandIn(key, path)
        piece = self._results[key]
        for step in path:
            piece = piece[step] if isinstance(step, int) else getattr(piece, step)
        return piece

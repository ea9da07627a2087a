"""The work folder: what each task wrote, and the marker that says it finished.

A task's files lie in `WORK/STAGE/KEY/`, named by their checksums. So a repeated attempt writes the same bytes to the
same name, which no reader can notice, and it heals a damaged file for everything that refers to it.
A marker outlasts the files, so a task that has finished runs again only if they are needed.
"""

import dataclasses
import pickle
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, get_type_hints

import pyarrow as pa
import xxhash
from pydantic import BaseModel, TypeAdapter, ValidationError

from dask_ecoc.storage import files
from dask_ecoc.storage.backends import DRAFT_NAME
from dask_ecoc.storage.files import Bytes, File
from dask_ecoc.storage.packing import pack_fields, pack_table
from dask_ecoc.storage.secrets import redacted
from dask_ecoc.version import __version__

MARKER = "marker.json"

_TASK_FILE = rf"[0-9a-f]{{16}}(\.\w+)*|{re.escape(MARKER)}|discarded|{DRAFT_NAME}"  # 0.2.0 wrote the third
# What runs put in a work folder, by its name relative to the folder. Anything else there is a user's.
WORK_NAME = re.compile(rf"[\w-]+/[0-9a-f]{{32}}(/({_TASK_FILE}))?|{DRAFT_NAME}")

_Function = TypeVar("_Function", bound=Callable[..., Any])


def stage(name: str) -> Callable[[_Function], _Function]:
    """Mark `function(work, *args)` as a task.

    It must be deterministic, and its annotated return type must be one that pydantic can store as JSON.
    """

    def mark(function: Any) -> Any:
        function.stage = name
        return function

    return mark


def stage_name(function: Any) -> str:
    """The name that `@stage` gave a function. Tasks are counted, and their files kept, by it."""
    return str(function.stage)


def task_key(work: str, function: Any, args: Sequence[Any]) -> str:
    """Name a task by a hash of all that decides its result: the package's version, the function and its arguments."""
    identity = (work, __version__, function.__module__, function.__name__, _identity(args))
    return xxhash.xxh3_128_hexdigest(repr(identity).encode())


def task_folder(work: str, stage: str, key: str) -> str:
    return f"{work}/{stage}/{key}"


def _identity(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():  # a marker gives back as a float what a task gave as an int
        return int(value)
    if value is None or isinstance(value, str | int | float | range | slice):
        return value
    if isinstance(value, File):
        return value.checksum
    if isinstance(value, list | tuple):
        return [_identity(item) for item in value]
    if isinstance(value, dict):
        return sorted((key, _identity(item)) for key, item in value.items())
    if isinstance(value, BaseModel):
        return _identity(dict(value))
    if dataclasses.is_dataclass(value):
        return [_identity(getattr(value, field.name)) for field in dataclasses.fields(value) if field.compare]
    return xxhash.xxh3_128_hexdigest(pickle.dumps(value))


@cache
def _result_type(function: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(function)["return"])


def _with_checksum(result: bytes) -> bytes:
    """A marker's content, for a result in JSON."""
    return b'{"xxh3":"%s","result":%s}' % (files.checksum([result]).encode(), result)


def _verified(marker: bytes) -> bytes | None:
    """The result in a marker's content. A damaged marker is no marker."""
    result = marker.partition(b'"result":')[2][:-1]
    return result if marker == _with_checksum(result) else None


class Work:
    """One task's place in the work folder."""

    def __init__(self, url: str) -> None:
        self.url = url

    def recorded(self, function: Callable[..., Any]) -> list[Any]:
        """The task's result alone in a list, if it has a sound marker."""
        if recorded := _verified(files.read_if_present(f"{self.url}/{MARKER}") or b""):
            with suppress(ValidationError):  # JSON cannot give every result back
                return [_result_type(function).validate_json(recorded)]
        return []

    def run(self, function: Callable[..., Any], args: Sequence[Any]) -> tuple[Any, bool]:
        """The task's result, and whether an earlier attempt had it already."""
        if found := self.recorded(function):
            return found[0], True
        result = function(self, *args)
        text = _result_type(function).dump_json(result).decode()
        if redacted(text) == text:  # a task whose result names a signed link is cheap, and is left to run again
            self._write(f"{self.url}/{MARKER}", _with_checksum(text.encode()))
        return result, False

    def write_pieces(self, pieces: Sequence[Sequence[Bytes]], suffix: str = "") -> list[File]:
        """One stored file, whose pieces can be read and verified separately."""
        checksums = [files.checksum(chunks) for chunks in pieces]
        url = f"{self.url}/{files.checksum([text.encode() for text in checksums])}{suffix}"
        self._write(url, *(chunk for chunks in pieces for chunk in chunks))
        written = []
        offset = 0
        for chunks, checksum in zip(pieces, checksums):
            written.append(File(url, sum(map(len, chunks)), checksum, offset))
            offset += written[-1].size
        return written

    def write_fields(self, **fields: Any) -> File:
        """Arrays and JSON values by name, for `read_fields`."""
        return self.write_pieces([pack_fields(fields)])[0]

    def write_table(self, table: pa.Table) -> File:
        return self.write_pieces([pack_table(table)], ".parquet")[0]

    def _write(self, url: str, *chunks: Bytes) -> None:
        """Every write goes through here, so that a run that has ended can refuse it."""
        files.write(url, *chunks)

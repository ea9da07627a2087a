"""The store's small JSON files, each written whole or not at all."""

import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from fsspec.implementations.local import LocalFileSystem
from pydantic import BaseModel, ConfigDict, ValidationError

from dask_ecoc.errors import DamagedFileError, StorageError
from dask_ecoc.storage.files import locate, shown


class Document(BaseModel):
    """The content of one file."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())


D = TypeVar("D", bound=Document)


class StoreFiles:
    """The files under one URL, by names relative to it."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._fs, self._root = locate(url)

    def url(self, name: str) -> str:
        return f"{self._url}/{name}"

    def read(self, name: str, kind: type[D]) -> D | None:
        """Return the file's content, or None if there is no such file."""
        with self._reporting("read", name):
            data = self._bytes(name)
        try:
            return None if data is None else kind.model_validate_json(data)
        except ValidationError as error:
            raise DamagedFileError(self.url(name)) from error

    def write(self, name: str, document: BaseModel) -> None:
        with self._reporting("write", name):
            self._put(name, _encode(document), exclusive=False)

    def create(self, name: str, document: Document) -> bool:
        """Write a file unless it exists, in one atomic step. Return whether the file now holds `document`."""
        data = _encode(document)
        with self._reporting("write", name):
            try:
                self._put(name, data, exclusive=True)
            except OSError:
                # Servers word a lost race differently, and a write whose answer was lost collides with its own retry.
                if (found := self._bytes(name)) is None:
                    raise
                return found == data
        return True

    def entries(self, folder: str) -> list[str]:
        """Return the bare names directly in `folder`. Unlike a recursive search, this skips nothing unreadable."""
        with self._reporting("list", folder), suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            return [posixpath.basename(path) for path in self._fs.ls(self._path(folder), detail=False)]
        return []

    def names(self, folder: str) -> list[str]:
        """Return every file below `folder`, sorted."""
        with self._reporting("list", folder):
            self._fs.invalidate_cache()
            return sorted(path.removeprefix(self._path("")) for path in self._fs.find(self._path(folder)))

    def flush(self, folder: str) -> None:
        """Have a folder's files survive a power cut. An object store promises that of every finished write."""
        if isinstance(self._fs, LocalFileSystem):
            for name in self.names(folder):
                with self._reporting("write", name), open(self._path(name), "rb+") as file:
                    os.fsync(file.fileno())

    def remove(self, names: list[str]) -> None:
        """Delete files, and the folders that this leaves empty."""
        if not names:
            return
        paths = [self._path(name) for name in names]
        with self._reporting("delete", names[0]):
            if isinstance(self._fs, LocalFileSystem):
                _remove_from_disk(paths)
            else:
                self._fs.rm(paths)

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"

    def _bytes(self, name: str) -> bytes | None:
        self._fs.invalidate_cache()  # s3fs answers "no such file" from its last listing
        try:
            return self._fs.cat_file(self._path(name))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _put(self, name: str, data: bytes, *, exclusive: bool) -> None:
        if isinstance(self._fs, LocalFileSystem):
            _put_on_disk(Path(self._path(name)), data, exclusive=exclusive)
        else:
            self._fs.pipe_file(self._path(name), data, mode="create" if exclusive else "overwrite")

    @contextmanager
    def _reporting(self, action: str, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each fsspec backend raises its client library's own types
            raise StorageError(f"cannot {action} {shown(self.url(name))}: {error}") from error


def _encode(document: BaseModel) -> bytes:
    return document.model_dump_json(indent=1).encode() + b"\n"


def _put_on_disk(path: Path, data: bytes, *, exclusive: bool) -> None:
    """Finish the file under another name first. A hard link, unlike a rename, fails if its name is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        (os.link if exclusive else os.replace)(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_from_disk(paths: list[str]) -> None:
    for path in paths:
        Path(path).unlink(missing_ok=True)
    for folder in {os.path.dirname(path) for path in paths}:
        with suppress(OSError):
            os.removedirs(folder)

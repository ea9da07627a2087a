"""Whole-file reads and atomic writes at any fsspec URL."""

import mmap
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import xxhash
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from dask_ecoc.errors import DamagedFileError, EcocError, InputError, StorageError
from dask_ecoc.storage.secrets import has_password, redacted

Bytes = Any  # anything with the buffer protocol
UNFINISHED = ".unfinished"

_ONE_REQUEST_BYTES = 32 << 20
_SERVER = re.compile(r"\w+://[^/]+")
_CHAINED = re.compile(r"\w+(://[^\[]*)?::")


def locate(url: str) -> tuple[AbstractFileSystem, str]:
    if has_password(url):
        raise InputError(f"{redacted(url)}: a URL may not hold a password; give it in fsspec's configuration")
    if _CHAINED.match(url):
        raise InputError(f"{url}: chained URLs are not supported; name the storage itself")
    try:
        filesystem, path = url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(f"{url}: {error}") from error
    filesystem.invalidate_cache()  # a cached listing denies files that other processes have written since
    return filesystem, path


def absolute(url: str | os.PathLike[str]) -> str:
    """A URL that means the same in every process."""
    return url_beside(os.fspath(url), *locate(os.fspath(url))).rstrip("/")


def url_beside(given: str, filesystem: AbstractFileSystem, path: str) -> str:
    """The URL of a path on the same storage as `given`. A path alone lacks the host of an sftp or hdfs URL."""
    server = _SERVER.match(given)
    if server and not isinstance(filesystem, LocalFileSystem):
        root = filesystem._strip_protocol(server[0]).rstrip("/")
        if path.startswith(root):
            return f"{server[0]}{path.removeprefix(root)}"
    return str(filesystem.unstrip_protocol(path))


def is_local(url: str) -> bool:
    return isinstance(locate(url)[0], LocalFileSystem)


def shown(url: str) -> str:
    return url.removeprefix("file://")


@contextmanager
def _reaching(url: str, verb: str) -> Iterator[tuple[AbstractFileSystem, str]]:
    try:
        yield locate(url)
    except (EcocError, MemoryError):
        raise
    except Exception as error:  # each storage backend has exception types of its own
        raise StorageError(f"cannot {verb} {shown(url)}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def replacing(url: str) -> Iterator[IO[bytes]]:
    """A file to write, which readers see whole or not at all."""
    with _reaching(url, "write") as (filesystem, path):
        if not isinstance(filesystem, LocalFileSystem):
            remote = filesystem.open(path, "wb", autocommit=False)
            try:
                with remote:
                    yield remote
            except BaseException:
                remote.discard()
                raise
            remote.commit()
            return
        os.makedirs(os.path.dirname(path), exist_ok=True)
        draft = f"{os.path.dirname(path)}/.{uuid.uuid4().hex}{UNFINISHED}"
        try:
            with open(draft, "wb") as file:
                yield file
            os.replace(draft, path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)


def write(url: str, *chunks: Bytes) -> None:
    with _reaching(url, "write") as (filesystem, path):
        if filesystem.async_impl and sum(map(len, chunks)) <= _ONE_REQUEST_BYTES:  # an object store: atomic as it is
            filesystem.pipe_file(path, b"".join(chunks))
            return
    with replacing(url) as file:
        for chunk in chunks:
            file.write(chunk)


def read_if_present(url: str) -> bytes | None:
    with _reaching(url, "read") as (filesystem, path), suppress(FileNotFoundError, NotADirectoryError):
        return bytes(filesystem.cat_file(path))
    return None


def exists(url: str) -> bool:
    with _reaching(url, "read") as (filesystem, path), suppress(FileNotFoundError, NotADirectoryError):
        return bool(filesystem.info(path))
    return False


def names_in(url: str) -> list[str]:
    """What a folder holds; nothing if it is missing."""
    with _reaching(url, "list") as (filesystem, path), suppress(FileNotFoundError):
        return [name.rstrip("/").rpartition("/")[2] for name in filesystem.ls(path, detail=False)]
    return []


def remove(url: str) -> None:
    """Delete a file or folder, if it is there."""
    with _reaching(url, "remove") as (filesystem, path), suppress(FileNotFoundError):
        filesystem.rm(path, recursive=True)


def checksum(chunks: Sequence[Bytes]) -> str:
    digest = xxhash.xxh3_64()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


@dataclass(frozen=True)
class File:
    """A run of bytes whose checksum is known: a whole file, or a piece of one."""

    url: str
    size: int
    checksum: str
    offset: int = 0

    def read(self) -> memoryview:
        """The verified bytes. Local files are mapped copy-on-write: kernels are compiled for writable arrays."""
        content = memoryview(b"")
        with _reaching(self.url, "read") as (filesystem, path), suppress(FileNotFoundError):
            if not isinstance(filesystem, LocalFileSystem):
                content = memoryview(bytearray(self._fetch(filesystem, path)))
            elif os.path.getsize(path):
                with open(path, "rb") as file:
                    content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
                content = content[self.offset : self.offset + self.size]
        if checksum([content]) != self.checksum:
            raise DamagedFileError(self.url)
        return content

    def _fetch(self, filesystem: AbstractFileSystem, path: str) -> bytes:
        try:
            return filesystem.cat_file(path, start=self.offset, end=self.offset + self.size)
        except OSError:
            if filesystem.size(path) <= self.offset:  # servers refuse a range that starts past the end
                return b""
            raise

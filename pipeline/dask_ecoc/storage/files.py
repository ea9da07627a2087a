"""Whole-file reads and atomic writes at any fsspec URL."""

import mmap
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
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
    """Locate a URL, and turn any failure of its storage inside the block into a StorageError."""
    try:
        yield locate(url)
    except (EcocError, MemoryError):
        raise
    except Exception as error:  # each storage backend has exception types of its own
        raise StorageError(f"cannot {verb} {shown(url)}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def replacing(url: str, *, durable: bool = False) -> Iterator[IO[bytes]]:
    """Open a file for writing, so that readers see it whole or not at all. A `durable` one survives a power cut."""
    with _reaching(url, "write") as (filesystem, path):
        if isinstance(filesystem, LocalFileSystem):
            with _drafting(path, os.replace, durable=durable) as file:
                yield file
            return
        remote = filesystem.open(path, "wb", autocommit=False)
        try:
            with remote:
                yield remote
        except BaseException:
            remote.discard()
            raise
        remote.commit()


@contextmanager
def _drafting(path: str, publish: Callable[[str, str], None], *, durable: bool) -> Iterator[IO[bytes]]:
    """Write a local file under a hidden name, and then have `publish(draft, path)` give it its own."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{os.path.dirname(path)}/.{uuid.uuid4().hex}{UNFINISHED}"
    try:
        with open(draft, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        publish(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def write(url: str, *chunks: Bytes, durable: bool = False) -> None:
    """Write or replace a file in one atomic step."""
    with _reaching(url, "write") as (filesystem, path):
        if filesystem.async_impl and sum(map(len, chunks)) <= _ONE_REQUEST_BYTES:  # an object store: atomic as it is
            filesystem.pipe_file(path, b"".join(chunks))
            return
    with replacing(url, durable=durable) as file:
        for chunk in chunks:
            file.write(chunk)


def create(url: str, content: bytes) -> bool:
    """Write a durable file unless it exists, in one atomic step. Return whether the file now holds `content`."""
    with _reaching(url, "write") as (filesystem, path):
        try:
            if isinstance(filesystem, LocalFileSystem):
                with _drafting(path, os.link, durable=True) as file:  # a link, unlike a rename, needs a free name
                    file.write(content)
            else:
                filesystem.pipe_file(path, content, mode="create")
        except OSError:
            # Servers word a lost race differently, and a write whose answer was lost collides with its own retry.
            found = read_if_present(url)
            if found is None:
                raise
            return found == content
    return True


def flush(url: str) -> None:
    """Have a written file survive a power cut. An object store promises that of every finished write."""
    with _reaching(url, "write") as (filesystem, path):
        if isinstance(filesystem, LocalFileSystem):
            with open(path, "rb+") as file:
                os.fsync(file.fileno())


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


def files_below(url: str) -> list[str]:
    """Every file in a folder and its subfolders, by its name relative to the folder, sorted."""
    with _reaching(url, "list") as (filesystem, path):
        return sorted(name.removeprefix(f"{path}/") for name in filesystem.find(path))


def remove_files(folder: str, names: Sequence[str]) -> None:
    """Delete files below a folder, and the subfolders that this leaves empty."""
    if not names:
        return
    with _reaching(folder, "remove files of") as (filesystem, root):
        paths = [f"{root.rstrip('/')}/{name}" for name in names]
        if not isinstance(filesystem, LocalFileSystem):
            filesystem.rm(paths)
            return
        for path in paths:
            with suppress(FileNotFoundError):
                os.remove(path)
        for parent in set(map(os.path.dirname, paths)):
            with suppress(OSError):
                os.removedirs(parent)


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

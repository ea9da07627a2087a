"""One input file as it was listed, how it is opened, and the check that it has not changed since."""

import gzip
import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any, Literal, Self, TypeAlias

from fsspec import AbstractFileSystem
from fsspec.utils import infer_compression

from dask_ecoc.errors import InputError
from dask_ecoc.readers.inflating import INFLATE_ERROR
from dask_ecoc.readers.partitions import Partition, hive_partitions
from dask_ecoc.readers.web import is_web, shown_address, without_query
from dask_ecoc.storage.files import checksum, locate

Details: TypeAlias = dict[str, Any]  # what fsspec says of a file
Kind: TypeAlias = Literal["number", "vector", "text", "empty", "other"]  # of a column

_STAMP_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "Last-Modified", "updated", "created")
_DAMAGE = (EOFError, zlib.error, INFLATE_ERROR, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Source:
    """One input file. The size and stamp change when its content does."""

    path: str
    size: int
    stamp: str
    partitions: tuple[Partition, ...] = ()
    declared: tuple[tuple[str, Kind], ...] = ()  # the columns of its Delta table, which an older file may lack
    labels: "Source | None" = None  # for .npy, whose labels are in a second file
    download: str | None = None  # a local copy, which is opened in its place
    deleted: str = ""  # rows that its Delta table hides, as `pack_deleted` gives them

    @classmethod
    def of(cls, url: str, details: Details) -> Self:
        stamp = next((details[key] for key in _STAMP_KEYS if details.get(key)), "")
        return cls(url, details.get("size") or 0, str(stamp), hive_partitions(url))

    @property
    def files(self) -> list["Source"]:
        """All the files that its rows come from."""
        return [self, self.labels] if self.labels else [self]

    @property
    def edition(self) -> str:
        """The stamp, extended so that it changes whenever the rows do, even if the file does not."""
        return f"{self.stamp}-{checksum([self.deleted.encode()])}" if self.deleted else self.stamp

    @property
    def name(self) -> str:
        """The path as messages and records show it."""
        return shown_address(self.path).removeprefix("file://")

    @property
    def compression(self) -> str | None:
        return infer_compression(without_query(self.path))

    @property
    def suffix(self) -> str:
        """The extension under any compression, in lower case."""
        path = PurePosixPath(without_query(self.path).lower())
        return PurePosixPath(path.stem).suffix if self.compression else path.suffix

    @property
    def seekable(self) -> bool:
        """Whether reading can start in the middle cheaply. Web servers need not honour ranges."""
        return self.compression is None and not is_web(self.path)


@contextmanager
def open_source(source: Source, *, decompressed: bool = True) -> Iterator[IO[bytes]]:
    """Open a file's bytes: by default those that it holds compressed, if it does."""
    filesystem, path = locate(source.download or source.path)
    with refusing_damage(source):
        if source.compression == "zip":
            _check_single_member(filesystem, path, source)
        with filesystem.open(path, "rb", compression=source.compression if decompressed else None) as file:
            yield file


@contextmanager
def refusing_damage(source: Source) -> Iterator[None]:
    """Word what reading a file raises. Damage is the input's fault; a failure of the network is not, and is retried."""
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{source.name}: cannot be read: {error.strerror or error}") from error
    except (OSError, *_DAMAGE) as error:
        # bz2 and Parquet report damage as a bare OSError without a number.
        if isinstance(error, _DAMAGE) or (type(error) is OSError and error.errno is None):
            raise InputError(f"{source.name}: the file is damaged or cut short: {error}") from error
        raise


@contextmanager
def unchanged(source: Source) -> Iterator[None]:
    """Refuse what the block has read, unless the file is afterwards still the one that was listed.

    A change also explains any fault that the block met, so it is reported in the fault's place.
    """
    try:
        yield
    except Exception:
        _check_unchanged(source)
        raise
    _check_unchanged(source)


def _check_unchanged(source: Source) -> None:
    for file in source.files:
        if not any(_is_same(file, Source.of(file.path, details)) for details in _present_details(file)):
            raise InputError(f"{file.name} changed while it was being read; run again once it is complete")


def _present_details(source: Source) -> Iterator[Details]:
    """Ask about a file, and then about its folder: some storage words a stamp differently in the two answers."""
    filesystem, path = locate(source.path)
    with suppress(FileNotFoundError):
        yield filesystem.info(path)
        if not is_web(source.path):
            yield from (each for each in filesystem.ls(posixpath.dirname(path), detail=True) if each["name"] == path)


def _is_same(listed: Source, present: Source) -> bool:
    is_generated = is_web(listed.path) and not listed.size  # for each request, and dated then
    same_stamp = not present.stamp or is_generated or present.stamp.strip('"') == listed.stamp.strip('"')
    return present.size == listed.size and same_stamp


def _check_single_member(filesystem: AbstractFileSystem, path: str, source: Source) -> None:
    with filesystem.open(path, "rb") as file:
        members = len(zipfile.ZipFile(file).namelist())
    if members != 1:
        raise InputError(f"{source.name}: the archive holds {members} files, not one; unpack it")

"""One input file as it was listed, how it is opened, and the check that it has not changed since."""

import gzip
import io
import lzma
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import IO, Any, Self, TypeAlias
from urllib.parse import unquote

from fsspec.utils import infer_compression
from zlib_ng import gzip_ng, zlib_ng

from dask_ecoc.errors import InputError, StorageError, how_to_install
from dask_ecoc.storage.files import checksum, locate, shown
from dask_ecoc.storage.temporary import temporary_folder

Details: TypeAlias = dict[str, Any]  # what fsspec says of a file

_STAMP_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "Last-Modified", "updated", "created")
_DAMAGE: Any = (EOFError, zlib.error, zlib_ng.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile)
_PARTITION = re.compile(r"(?<![^/])([^/=]+)=([^/]*)/")
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "")
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_DOWNLOAD_BYTES = 2**20  # at a time
_SECONDS_OF_SILENCE = 300


@dataclass(frozen=True)
class Partition:
    """A column that has one value in a whole file, and stands in a folder's name: `label=pans/part.csv`."""

    name: str
    value: str | None
    is_integer: bool


@dataclass(frozen=True)
class Source:
    """One input file. The size and stamp change when its content does."""

    path: str
    size: int
    stamp: str
    partitions: tuple[Partition, ...] = ()
    declared: tuple[tuple[str, str], ...] = ()  # the columns of its Delta table and their kinds; it may lack some
    labels: "Source | None" = None  # for a matrix, whose labels are in a second file
    deleted: str = ""  # rows that its Delta table hides, packed
    download: str | None = None  # a local copy, which is opened in its place
    content: bytes | None = None  # or its bytes, decompressed

    @classmethod
    def of(cls, url: str, details: Details) -> Self:
        return cls(url, details.get("size") or 0, _stamp(details), _partitions(url))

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
        stem, suffix = posixpath.splitext(without_query(self.path).lower())
        return posixpath.splitext(stem)[1] if self.compression else suffix

    @property
    def seekable(self) -> bool:
        """Whether reading can start in the middle cheaply. Web servers need not honour ranges."""
        return self.compression is None and not is_web(self.path)


def _stamp(details: Details) -> str:
    return str(next(filter(None, map(details.get, _STAMP_KEYS)), ""))


def _partitions(url: str) -> tuple[Partition, ...]:
    """Read a file's partitions from its whole path, so that they are the same however the file was named.

    Values stay text, whereas Arrow's discovery would make the one class 7 of `007` and `7`.
    """
    path = unquote(without_query(url)) if is_web(url) else url
    values = {unquote(name): unquote(value) for name, value in _PARTITION.findall(path)}
    return tuple(
        Partition(name, None, True) if value in _NULL_PARTITIONS else Partition(name, value, is_integer(value))
        for name, value in values.items()
    )


def is_integer(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text))


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def without_query(url: str) -> str:
    return url.partition("?")[0] if is_web(url) else url


def shown_address(url: str) -> str:
    """The address with stars in place of its query, which may be a secret signature."""
    bare = without_query(url)
    return url if bare == url else f"{bare}?***"


def require_http_extra(url: str) -> None:
    if is_web(url) and not find_spec("aiohttp"):
        raise InputError(f"{shown_address(url)}: reading from a web server needs {how_to_install('http')}")


@contextmanager
def open_source(source: Source) -> Iterator[IO[bytes]]:
    """Open a file's bytes, decompressed. Damage is the input's fault; a network's failure is not, and is retried."""
    if source.content is not None:
        yield io.BytesIO(source.content)
        return
    filesystem, path = locate(source.download or source.path)
    compression = source.compression
    try:
        if compression == "zip":
            with filesystem.open(path, "rb") as file:
                if (members := len(zipfile.ZipFile(file).namelist())) != 1:
                    raise InputError(f"{source.name}: the archive holds {members} files, not one; unpack it")
        with filesystem.open(path, "rb", compression=None if compression == "gzip" else compression) as file:
            yield gzip_ng.open(file) if compression == "gzip" else file  # twice as fast as fsspec's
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
        if file.content is None and not any(_is_same(file, details) for details in _present_details(file)):
            raise InputError(f"{file.name} changed while it was being read; run again once it is complete")


def _present_details(source: Source) -> Iterator[Details]:
    """Ask about a file, and then about its folder: some storage words a stamp differently in the two answers."""
    filesystem, path = locate(source.path)
    with suppress(FileNotFoundError):
        yield filesystem.info(path)
        if not is_web(source.path):
            yield from (each for each in filesystem.ls(posixpath.dirname(path), detail=True) if each["name"] == path)


def _is_same(listed: Source, present: Details) -> bool:
    is_generated = is_web(listed.path) and not listed.size  # for each request, and dated then
    same_stamp = is_generated or _stamp(present).strip('"') in ("", listed.stamp.strip('"'))
    return (present.get("size") or 0) == listed.size and same_stamp


@contextmanager
def at_hand(source: Source) -> Iterator[Source]:
    """Give a source that can be read in any order, and refuse what was read if the file has changed.

    A file on a web server is fetched once and whole, because a server need not honour ranges.
    """
    if not is_web(source.path):
        with unchanged(source):
            yield source
        return
    require_http_extra(source.path)
    with temporary_folder() as url:
        with unchanged(source) if source.labels else nullcontext():  # one answer of a server is never a mixture
            rows = _downloaded(source, f"{shown(url)}/rows")
            labels = source.labels and _downloaded(source.labels, f"{shown(url)}/labels")
        yield replace(rows, labels=labels)


def _downloaded(source: Source, target: str) -> Source:
    from aiohttp import ClientError, ClientTimeout

    filesystem, path = locate(source.path)
    patience = ClientTimeout(sock_connect=_SECONDS_OF_SILENCE, sock_read=_SECONDS_OF_SILENCE)  # and none in total
    patient = type(filesystem)(**filesystem.storage_options | {"timeout": patience})
    try:
        with open(target, "wb") as file:
            patient.get_file(path, file, chunk_size=_DOWNLOAD_BYTES)
            return replace(source, size=file.tell(), download=target)
    except FileNotFoundError as error:
        raise InputError(f"{source.name}: the server no longer has it") from error
    except (ClientError, OSError) as error:
        raise StorageError(f"cannot download {source.name}: {getattr(error, 'message', None) or error}") from error

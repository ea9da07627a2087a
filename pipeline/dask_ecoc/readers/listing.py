"""Which files an input names, frozen at one moment, and how one is opened."""

import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from glob import has_magic
from pathlib import PurePosixPath
from typing import IO, Any

from fsspec import AbstractFileSystem
from fsspec.utils import infer_compression

from dask_ecoc.errors import InputError
from dask_ecoc.storage.files import locate, url_beside

NPY_LABELS = ".labels.npy"
_STAMP_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "Last-Modified", "updated", "created")
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Source:
    """One input file. The size and stamp change when its content does."""

    path: str
    size: int
    stamp: str

    @property
    def name(self) -> str:
        """The path as messages show it."""
        return self.path.removeprefix("file://")

    @property
    def compression(self) -> str | None:
        return infer_compression(self.path)

    @property
    def suffix(self) -> str:
        """The extension under any compression, in lower case."""
        path = PurePosixPath(self.path.lower())
        return PurePosixPath(path.stem).suffix if self.compression else path.suffix

    @property
    def seekable(self) -> bool:
        """Whether reading can start in the middle cheaply. Web servers need not honour ranges."""
        return self.compression is None and not self.path.startswith(("http://", "https://"))


def list_sources(inputs: Sequence[str]) -> list[Source]:
    """The files of each file, folder, glob or URL, in the order given and then by name (part-2 before part-10)."""
    if not inputs:
        raise InputError("no input was given")
    return [source for given in inputs for source in _list_input(str(given))]


@contextmanager
def open_source(source: Source) -> Iterator[IO[bytes]]:
    """The decompressed bytes. Damage is the input's fault; a failure of the network is not, and may be retried."""
    filesystem, path = locate(source.path)
    try:
        if source.compression == "zip":
            _check_single_member(filesystem, path, source)
        with filesystem.open(path, "rb", compression=source.compression) as file:
            yield file
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{source.name}: cannot be read: {error.strerror or error}") from error
    except (OSError, *_DAMAGE) as error:
        # bz2 and Parquet report damage as a bare OSError without a number.
        if isinstance(error, _DAMAGE) or (type(error) is OSError and error.errno is None):
            raise InputError(f"{source.name}: the file is damaged or cut short: {error}") from error
        raise


def _check_single_member(filesystem: AbstractFileSystem, path: str, source: Source) -> None:
    with filesystem.open(path, "rb") as file:
        members = len(zipfile.ZipFile(file).namelist())
    if members != 1:
        raise InputError(f"{source.name}: the archive holds {members} files, not one; unpack it")


def _list_input(given: str) -> list[Source]:
    filesystem, path = locate(given)
    try:
        files = _find_files(filesystem, path) if given else {}
    except PermissionError as error:
        raise InputError(f"{given}: cannot be read: {error.strerror or error}") from error
    names = [name for name in files if not name.endswith(NPY_LABELS)] or list(files)
    if not names:
        raise InputError(f"{given}: no such file, or no files in it")
    return [_source(url_beside(given, filesystem, name), files[name]) for name in sorted(names, key=_natural_order)]


def _find_files(filesystem: AbstractFileSystem, path: str) -> dict[str, dict[str, Any]]:
    if filesystem.isfile(path):
        return {path: filesystem.info(path)}
    if filesystem.isdir(path):
        root = path
        found = filesystem.find(path, detail=True)
    elif has_magic(path):
        root = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        found = filesystem.glob(path, detail=True)
        for folder in [name for name, details in found.items() if details["type"] == "directory"]:
            found |= filesystem.find(folder, detail=True)
    else:
        return {}
    visible = {name: details for name, details in found.items() if not _is_hidden(name.removeprefix(root))}
    followed = {name: filesystem.info(name) if details.get("islink") else details for name, details in visible.items()}
    return {name: details for name, details in followed.items() if details["type"] == "file"}


def _is_hidden(relative_path: str) -> bool:
    """Dot files, Spark's and Hadoop's bookkeeping, and the lock files of open spreadsheets."""
    return any(part.startswith((".", "_", "~$")) for part in relative_path.split("/"))


def _natural_order(name: str) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]


def _source(url: str, details: dict[str, Any]) -> Source:
    stamp = next((details[key] for key in _STAMP_KEYS if details.get(key)), "")
    return Source(url, details.get("size") or 0, str(stamp))

"""Tell whether two URLs lead to the same place, by whatever link or spelling."""

import os
import posixpath
from contextlib import suppress

from fsspec.implementations.local import LocalFileSystem

from dask_ecoc.storage import backends, files


def is_within(url: str, place: str) -> bool:
    """Whether `url` is the file or folder `place`, or lies below it."""
    storage, path = _real(url)
    other_storage, other_path = _real(place)
    if storage != other_storage:
        return False
    if storage is LocalFileSystem and any(_is_same_file(each, other_path) for each in (path, os.path.dirname(path))):
        return True  # a hard link, a second mount, or another case where the disk ignores case
    return f"{path}/".startswith(f"{other_path.rstrip('/')}/")


def name_in(url: str, folder: str) -> str | None:
    """The name of a file relative to a folder, once links are followed; None if it is elsewhere."""
    storage, path = _real(url)
    other_storage, root = _real(folder)
    if storage == other_storage and path.startswith(f"{root}/"):
        return path.removeprefix(f"{root}/")
    return None


def _real(url: str) -> tuple[object, str]:
    """Give the storage, which is equal for all spellings of its protocol, and the path without links."""
    filesystem, path = files.locate(url)
    if isinstance(filesystem, LocalFileSystem):
        return LocalFileSystem, os.path.realpath(path)
    if backends.is_sftp(filesystem):
        with suppress(OSError):
            path = filesystem.ftp.normalize(path)
        return filesystem.client.get_transport().getpeername(), path
    return (type(filesystem), getattr(filesystem, "account_name", None)), posixpath.normpath(path)


def _is_same_file(one: str, other: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(one, other)
    return False

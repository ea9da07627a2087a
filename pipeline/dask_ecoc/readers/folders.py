"""The folders of one storage, each listed at most once."""

import os
import posixpath
import stat
from contextlib import suppress

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from dask_ecoc.readers.sources import Details

DANGLING = "dangling"  # the type of a link to nothing
_HADOOP_FOLDER_KEY = "_$folder$"


class Folders:
    """Says what folders hold. A link has the details of its target, with `islink` set."""

    def __init__(self, filesystem: AbstractFileSystem) -> None:
        self.filesystem = filesystem
        self._is_local = isinstance(filesystem, LocalFileSystem)
        self._entries: dict[str, dict[str, Details]] = {}
        self._probed: dict[str, str | None] = {}
        self._preloaded: set[str] = set()

    def entries(self, folder: str) -> dict[str, Details]:
        """What is directly in a folder, by bare name."""
        if folder not in self._entries:
            self._entries[folder] = {}
            with suppress(FileNotFoundError):  # it was removed meanwhile
                for details in self._list(folder):
                    self._add(folder, details)
        return self._entries[folder]

    def preload(self, root: str) -> None:
        """List all below a folder at once, if it is on an object store: there that takes far fewer requests."""
        if not self.filesystem.async_impl or root in self._preloaded:
            return
        self._preloaded.add(root)
        for path, details in self.filesystem.find(root, detail=True).items():
            while path.rstrip("/") != root and path.startswith(root):
                parent = posixpath.dirname(path.rstrip("/"))
                self._entries.setdefault(parent, {})
                self._preloaded.add(parent)
                self._add(parent, details | {"name": path})
                path = parent
                details = {"type": "directory"}

    def type_of(self, folder: str, name: str) -> str | None:
        """Say whether a name is a "file" or a "directory", without listing its folder for that."""
        if folder in self._entries:
            return self._entries[folder].get(name, {}).get("type")
        path = posixpath.join(folder, name)
        if path not in self._probed:
            self._probed[path] = None
            with suppress(OSError):  # a user need not have access to the folders above an input
                self._probed[path] = self.filesystem.info(path)["type"]
        return self._probed[path]

    def real(self, path: str) -> str:
        """The path without links."""
        return os.path.realpath(path) if self._is_local else path

    def _list(self, folder: str) -> list[Details]:
        if self._is_local:
            return [_local_details(posixpath.join(folder, name)) for name in os.listdir(folder)]
        listed = self.filesystem.ls(folder, detail=True)
        return [self._followed(details) if details["type"] == "link" else details for details in listed]

    def _followed(self, link: Details) -> Details:
        with suppress(FileNotFoundError):
            return {**self.filesystem.info(link["name"]), "name": link["name"], "islink": True}
        return {"name": link["name"], "type": DANGLING}

    def _add(self, folder: str, details: Details) -> None:
        """Enter a listed name. Object stores mark a folder with an empty key, which is no file."""
        path = details["name"]
        name = posixpath.basename(path.rstrip("/"))
        entries = self._entries[folder]
        if path.rstrip("/") == folder or name.endswith(_HADOOP_FOLDER_KEY):
            return
        if path.endswith("/"):
            details = {"type": "directory"}
        if name not in entries or details["type"] == "directory":
            entries[name] = details


def _local_details(path: str) -> Details:
    is_link = os.path.islink(path)
    try:
        status = os.stat(path)
    except OSError:
        return {"name": path, "type": DANGLING if is_link else "other"}
    kind = "directory" if stat.S_ISDIR(status.st_mode) else "file" if stat.S_ISREG(status.st_mode) else "other"
    return {"name": path, "type": kind, "size": status.st_size, "mtime": status.st_mtime, "islink": is_link}

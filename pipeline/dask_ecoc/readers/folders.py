"""Find the data files below a folder, or those that a glob matches.

fsspec lists each folder. Its own `find` and `glob` follow no links, and cannot be kept out of a subfolder.
"""

import json
import os
import posixpath
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from glob import has_magic

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from dask_ecoc.errors import InputError
from dask_ecoc.readers.sources import Details
from dask_ecoc.storage.backends import read_range

_NO_DATA = re.compile(
    r"(\.|~\$).*|_[^=]*|.*_\$folder\$"  # hidden files, locks of spreadsheets, and what Spark and Hadoop leave
    r"|thumbs\.db|desktop\.ini|dataset[-_](dict|infos?|metadata)\.json|.*\.(html?|md|rst|cff|bib|pdf|docx?|py|ipynb)"
    r"|read[ _]?me([-_.]\w\w)?(\.txt)?|(licen[cs]e|copying)(-(?-i:[A-Z\d])([\w-]|\.\d)*)?(\.txt)?"
    r"|(?-i:(README|LICEN[CS]E|NOTICE|CHANGELOG|CHANGES|CITATION|(MD5|SHA\d+)SUMS)([-_.][A-Z\d-]+)*(\.txt)?)",
    re.IGNORECASE | re.DOTALL,
)
_OWN_MARKS = {  # files in the folders that dask-ecoc writes, with how they start, since others use such names too
    "model.json": re.compile(rb'\{\s*"format": "dask-ecoc model"'),
    "store.json": re.compile(rb'\{\s*"format": \d+,\s*"token": "[0-9a-f]{32}"'),
}
_MARK_BYTES = 100
_MODEL_ARRAY = re.compile(r"[a-z_-]+\.[a-z_.]+\.[0-9a-f]{16}\.npy")


class Folders:
    """The folders of one storage, each listed at most once. `real` gives a path without links."""

    def __init__(self, filesystem: AbstractFileSystem) -> None:
        self.filesystem = filesystem
        self.real: Callable[[str], str] = cache(os.path.realpath) if isinstance(filesystem, LocalFileSystem) else str
        self._entries: dict[str, dict[str, Details]] = {}

    def entries(self, folder: str, *, deep: bool = False) -> dict[str, Details]:
        """What is directly in a folder, by name. With `deep`, an object store lists all below in a few requests."""
        if folder not in self._entries:
            self._entries[folder] = {}
            with suppress(FileNotFoundError):  # it was removed meanwhile
                if deep and self.filesystem.async_impl:
                    listed = self.filesystem.find(folder, detail=True)
                else:
                    listed = {details["name"]: details for details in self.filesystem.ls(folder, detail=True)}
                for path, details in listed.items():
                    self._add(folder, path, details)
        return self._entries[folder]

    def holds(self, folder: str, subfolder: str) -> bool:
        """Whether a folder has this subfolder. It is not listed for that, since it may lie above the input."""
        if folder in self._entries:
            return self._entries[folder].get(subfolder, {}).get("type") == "directory"
        return bool(self.filesystem.isdir(posixpath.join(folder, subfolder)))

    def search(self, path: str) -> tuple[dict[str, Details], list[str]]:
        """Give the files of a folder or a glob, and the folders of which everything was asked for.

        Links are followed, but nothing is read twice, and its own name is preferred.
        """
        root = path
        steps: tuple[str, ...] = ()
        while not self.filesystem.isdir(root):
            if not has_magic(root):
                return {}, []
            root, step = posixpath.split(root)
            steps = (step, *steps)
        files: dict[str, tuple[str, Details]] = {}  # by real path
        visited: dict[tuple[str, tuple[str, ...]], str] = {}  # likewise, with what was left of the glob
        waiting = deque([(root, steps)])
        while waiting:
            folder, steps = waiting.popleft()
            real = self.real(folder)
            if (real, steps) in visited or (folder != root and self._is_own(folder, steps)):
                continue
            visited[real, steps] = folder
            for name, details, rest in self._matches(folder, steps):
                child = posixpath.join(folder, name)
                if details["type"] == "link":
                    raise InputError(f"{child} is a link to something that does not exist; mend or remove it")
                if not details.get("islink"):
                    if details["type"] == "directory":
                        waiting.appendleft((child, rest))
                    elif details["type"] == "file" and not rest:
                        files[posixpath.join(real, name)] = child, details
                elif details["type"] == "file" and not rest:
                    files.setdefault(self.real(child), (child, details))
                elif details["type"] == "directory" and not self._leads_to(child, [folder, root]):
                    waiting.append((child, rest))
        return dict(files.values()), [folder for (_, steps), folder in visited.items() if not steps]

    def _add(self, root: str, path: str, details: Details) -> None:
        """Enter a listed path, and the folders that lead to it. Object stores mark a folder with an empty key."""
        if details.get("islink") or details["type"] == "link":
            try:
                details = self.filesystem.info(path) | {"islink": True}
            except OSError:
                details = {"type": "link"}
        while len(path.rstrip("/")) > len(root) and path.startswith(root):
            if path.endswith("/"):
                details = {"type": "directory"}
            parent, name = posixpath.split(path.rstrip("/"))
            entries = self._entries.setdefault(parent, {})
            if name not in entries or details["type"] == "directory":
                entries[name] = details
            path = parent if parent == root else f"{parent}/"

    def _matches(self, folder: str, steps: tuple[str, ...]) -> list[tuple[str, Details, tuple[str, ...]]]:
        """The entries that a glob's first step matches, each with the steps that are left for it."""
        step, rest = (steps[0], steps[1:]) if steps else ("**", ())
        entries = self.entries(folder, deep=step == "**")
        names = self._saved_data_set(folder) or sorted(name for name in entries if not _NO_DATA.fullmatch(name))
        if step == "**" and rest:
            below = [(name, entries[name], steps) for name in names if entries[name]["type"] != "file"]
            return self._matches(folder, rest) + below
        matched = [name for name in names if fnmatchcase(name, step.replace("[", "[[]"))]
        return [(name, entries[name], rest) for name in matched or names if matched or fnmatchcase(name, step)]

    def _saved_data_set(self, folder: str) -> list[str]:
        """The data files, if Hugging Face's `save_to_disk` wrote the folder: caches beside them repeat the rows."""
        entries = self.entries(folder)
        if "state.json" not in entries or "dataset_info.json" not in entries:
            return []
        state = posixpath.join(folder, "state.json")
        try:
            names = [each["filename"] for each in json.loads(self.filesystem.cat_file(state))["_data_files"]]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{state}: cannot be read as the state of a Hugging Face data set") from error
        if absent := [name for name in names if name not in entries]:
            raise InputError(f"{folder}: the Hugging Face data set lacks its file {absent[0]}")
        return names

    def _is_own(self, folder: str, steps: tuple[str, ...]) -> bool:
        """Whether a folder holds work files, predictions, a model store, or a model, even a half-written one."""
        if self.real(folder).endswith(".ecoc-work"):
            return True
        entries = self.entries(folder, deep=steps[:1] in ((), ("**",)))
        marks = [name for name in _OWN_MARKS if name in entries and entries[name]["type"] == "file"]
        for name in (name for name in marks if entries[name]["size"]):
            if _OWN_MARKS[name].match(read_range(self.filesystem, posixpath.join(folder, name), 0, _MARK_BYTES)):
                return True
        visible = [name for name in entries if not name.startswith(".")]
        return "_ecoc-predictions.json" in entries or (bool(visible) and all(map(_MODEL_ARRAY.fullmatch, visible)))

    def _leads_to(self, link: str, searched: list[str]) -> bool:
        """Whether a link leads to a folder that holds one being searched, and so back to the link."""
        target = self.real(link).rstrip("/")
        return any(f"{self.real(folder)}/".startswith(f"{target}/") for folder in searched)

"""Find the files below a folder, or those that a glob matches."""

import posixpath
from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import has_magic
from typing import NamedTuple

from dask_ecoc.errors import InputError
from dask_ecoc.readers.folders import DANGLING, Folders
from dask_ecoc.readers.hugging_face import without_bookkeeping
from dask_ecoc.readers.own_folders import is_own_folder
from dask_ecoc.readers.partitions import is_partition
from dask_ecoc.readers.sources import Details

_ANY_DEPTH = "**"


class Found(NamedTuple):
    files: dict[str, Details]
    whole_folders: list[str]  # those of which everything was asked for


class _Visit(NamedTuple):
    folder: str
    pattern: tuple[str, ...]  # what is left of the glob; nothing, for all that the folder holds


def walk(folders: Folders, path: str) -> Found:
    """Search a folder or a glob. Links are followed, but nothing is read twice, and its own name is preferred."""
    root, pattern = _split_glob(folders, path)
    found = Found({}, [])
    waiting = deque([_Visit(root, pattern)] if root is not None else [])
    visited: set[_Visit] = set()
    by_target: dict[str, str] = {}  # the path under which each file was found
    while waiting:
        folder, pattern = waiting.popleft()
        real = folders.real(folder)
        if _Visit(real, pattern) in visited or (folder != root and is_own_folder(folders, folder)):
            continue
        visited.add(_Visit(real, pattern))
        if not pattern or pattern[0] == _ANY_DEPTH:
            folders.preload(folder)
        if not pattern:
            found.whole_folders.append(folder)
        for name, details, rest in _matches(folders, folder, pattern):
            child = posixpath.join(folder, name)
            if details["type"] == DANGLING:
                raise InputError(f"{child} is a link to something that does not exist; mend or remove it")
            if details["type"] == "file" and not rest:
                target = folders.real(child) if details.get("islink") else posixpath.join(real, name)
                earlier = by_target.get(target)
                if earlier is None or (found.files[earlier].get("islink") and not details.get("islink")):
                    found.files.pop(earlier or child, None)
                    by_target[target] = child
                    found.files[child] = details
            elif details["type"] == "directory" and not details.get("islink"):
                waiting.appendleft(_Visit(child, rest))
            elif details["type"] == "directory" and not _leads_up(folders, child, [folder, str(root)]):
                waiting.append(_Visit(child, rest))
    return found


def _split_glob(folders: Folders, path: str) -> tuple[str | None, tuple[str, ...]]:
    """The longest start of a path that is a folder as it is spelled, if any is, and the steps that follow."""
    steps: tuple[str, ...] = ()
    while not folders.filesystem.isdir(path):
        if not has_magic(path):
            return None, ()
        path, step = posixpath.split(path)
        steps = (step, *steps)
    return path, steps


def _matches(folders: Folders, folder: str, pattern: tuple[str, ...]) -> Iterator[tuple[str, Details, tuple[str, ...]]]:
    """The entries that a pattern's first step matches, each with the steps that are left for it."""
    entries = without_bookkeeping(folders, folder)
    names = [name for name in sorted(entries) if not _is_hidden(name)]
    step, rest = (pattern[0], pattern[1:]) if pattern else ("*", ())
    if step == _ANY_DEPTH and rest:
        yield from _matches(folders, folder, rest)
        yield from ((name, entries[name], pattern) for name in names if entries[name]["type"] != "file")
        return
    with_plain_brackets = step.replace("[", "[[]")
    matched = [name for name in names if fnmatchcase(name, with_plain_brackets)]
    for name in matched or [name for name in names if fnmatchcase(name, step)]:
        yield name, entries[name], rest


def _is_hidden(name: str) -> bool:
    """Dot files, Spark's and Hadoop's bookkeeping, the lock files of open spreadsheets, and pages such as reports."""
    if name.lower().endswith((".html", ".htm")):
        return True
    return name.startswith((".", "~$")) or (name.startswith("_") and not is_partition(name))


def _leads_up(folders: Folders, link: str, searched: list[str]) -> bool:
    """Whether a link leads to a folder that holds one being searched, and so back to the link."""
    target = folders.real(link).rstrip("/")
    return any(f"{folders.real(folder)}/".startswith(f"{target}/") for folder in searched)

"""Replace a folder's files all together.

The new files are written to a hidden draft. Where the disk can, the draft and the folder then change places in one
step. Elsewhere the files are moved one by one, and moved back after a failure. Meanwhile the folder holds a file that
no reader of tables accepts, so that half a folder is never taken for a whole one.
"""

import ctypes
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from dask_ecoc.errors import StorageError
from dask_ecoc.storage import files
from dask_ecoc.storage.backends import DRAFT_NAME
from dask_ecoc.storage.lock import FolderLock

INCOMPLETE = "INCOMPLETE.ecoc"

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


@contextmanager
def replacing_folder(url: str, names: str, replaced: Callable[[], list[str]]) -> Iterator[str]:
    """Give the URL of a draft folder, whose files take the place of earlier ones at `url` if the block succeeds.

    `names` is a pattern for the names of such files. `replaced` lists the earlier ones, or raises to keep them.
    """
    if files.is_local(url):
        url = f"file://{os.path.realpath(files.shown(url))}"  # a link to the folder stays a link
    staging = _staging_folder(url)
    attempt = uuid.uuid4().hex
    draft = f"{staging}/new-{attempt}"
    own_file = f"(/({names}|{DRAFT_NAME}))?"
    rubbish = f"new-[0-9a-f]{{32}}{own_file}"
    with files.removed_if_unused(url), files.removed_if_unused(staging, even_if_old=True), FolderLock(staging) as lock:
        try:
            yield draft
            lock.check()
            earlier = replaced()
            if not _exchange(draft, url, earlier):
                _move_in(draft, url, earlier, aside=f"{staging}/old-{attempt}")
            rubbish = f"(new|old)-[0-9a-f]{{32}}{own_file}|{DRAFT_NAME}"
        finally:
            with suppress(StorageError):  # leftovers must not hide the outcome
                files.remove_matching(staging, re.compile(rubbish))


def _staging_folder(url: str) -> str:
    """Name the hidden folder for drafts: beside the folder if they can then change places, and otherwise in it."""
    if files.is_local(url):
        path = files.shown(url)
        parent, name = os.path.split(path)
        if not os.path.exists(path) or (os.access(parent, os.W_OK) and not _is_mount(path)):
            return f"file://{os.path.join(parent, f'.{name}.ecoc-work')}"
    return f"{url}/.ecoc-work"


def _is_mount(path: str) -> bool:
    """Whether a folder is a mount point. `os.path.ismount` misses a folder that is bound from the same disk."""
    return os.path.ismount(path) or any(each.mountpoint == path for each in psutil.disk_partitions(all=True))


def _exchange(draft_url: str, url: str, earlier: list[str]) -> bool:
    """Have the draft and the folder change places in one step. Return whether that could be done."""
    if not files.is_local(url):
        return False
    draft = files.shown(draft_url)
    path = files.shown(url)
    if not os.path.exists(path):
        os.rename(draft, path)
        return True
    holds_more = set(os.listdir(path)) != set(earlier)
    if holds_more or os.path.samefile(path, ".") or _owner(path) != _owner(draft):
        return False
    shutil.copystat(path, draft)
    os.utime(draft)
    rename = getattr(ctypes.CDLL(None), "renameat2", None)  # Linux has it, for most local file systems
    return bool(rename and rename(_AT_FDCWD, os.fsencode(draft), _AT_FDCWD, os.fsencode(path), _RENAME_EXCHANGE) == 0)


def _owner(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_uid, status.st_gid


def _move_in(draft: str, url: str, earlier: list[str], aside: str) -> None:
    """Move the earlier files aside and the draft's files in, or else put everything back."""
    new = [name for name in files.names_in(draft) if not name.startswith(".")]
    was_whole = INCOMPLETE not in earlier
    if was_whole:
        files.write(f"{url}/{INCOMPLETE}", f"This folder is being replaced. Its files go to {aside}\n".encode())
    try:
        files.move_files(url, [name for name in earlier if name != INCOMPLETE], aside)
        files.move_files(draft, new, url)
    except BaseException as failure:
        try:
            files.remove_files(url, [name for name in new if name not in earlier])
            files.move_files(aside, files.names_in(aside), url)
        except StorageError:
            raise StorageError(
                f"{files.shown(url)} is incomplete, and its earlier files are in {files.shown(aside)}: {failure}"
            ) from failure
        if was_whole:
            files.remove_files(url, [INCOMPLETE])
        raise
    files.remove_files(url, [INCOMPLETE])

"""Which files an input names, frozen at one moment."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from glob import has_magic

from fsspec import AbstractFileSystem

from dask_ecoc.errors import InputError, StorageError
from dask_ecoc.readers.folders import Folders
from dask_ecoc.readers.hugging_face import refuse_mixed_splits
from dask_ecoc.readers.lakes import Lakes
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.readers.walking import Found, walk
from dask_ecoc.readers.web import is_web, require_http_extra, shown_address, without_query
from dask_ecoc.storage.files import is_local, locate, url_beside

__all__ = ["Source", "labels_path", "list_sources", "open_source"]

_NPY_LABELS = ".labels.npy"


def list_sources(inputs: Sequence[str]) -> list[Source]:
    """The files of each file, folder, glob or URL, in the order given and then by name (part-2 before part-10)."""
    if not inputs:
        raise InputError("no input was given")
    storages: dict[AbstractFileSystem, tuple[Folders, Lakes]] = {}
    sources = []
    for given in map(str, inputs):
        require_http_extra(given)
        filesystem, path = locate(given)
        if filesystem not in storages:
            folders = Folders(filesystem)
            storages[filesystem] = folders, Lakes(folders, given)
        try:
            listed = _list_web(given, filesystem) if is_web(given) else _list(given, path, *storages[filesystem])
        except PermissionError as error:
            raise InputError(f"{error.filename or given}: cannot be read: {error.strerror or error}") from error
        if not listed:
            raise InputError(f"{shown_address(given)}: no such file, or no files in it")
        sources += _with_labels(listed, filesystem)
    return sources


def labels_path(path: str) -> str:
    """Where the labels of a .npy file are. They have its signature, if it has one."""
    bare = without_query(path)
    return bare.rsplit(".npy", 1)[0] + _NPY_LABELS + path.removeprefix(bare)


def _list(given: str, path: str, folders: Folders, lakes: Lakes) -> list[Source]:
    if not given:
        return []
    filesystem = folders.filesystem
    details = filesystem.info(path) if filesystem.isfile(path) else None
    is_file = details is not None and (details["size"] or not filesystem.isdir(path))  # not a folder's empty key
    found = Found({path: details}, []) if details and is_file else walk(folders, path)
    refuse_mixed_splits(folders, found.files)
    paths = sorted(found.files, key=_natural_order)
    sources = {each: Source.of(url_beside(given, filesystem, each), found.files[each]) for each in paths}
    current = lakes.current(sources, found.whole_folders)
    if sources and not current:
        raise InputError(f"{given}: the current version of the Delta Lake table has no rows there")
    return current


def _list_web(url: str, filesystem: AbstractFileSystem) -> list[Source]:
    """One address, or the links of a server's index page that a glob matches."""
    try:
        return [Source.of(url, filesystem.info(url))]
    except FileNotFoundError as error:
        cause = error.__cause__
    status = getattr(cause, "status", None)
    if url == without_query(url) and has_magic(url) and status:
        links = [link for link in filesystem.glob(url) if not link.endswith("/")]
        return [Source.of(link, filesystem.info(link)) for link in sorted(links, key=_natural_order)]
    if isinstance(cause, OSError) or (status or 0) >= 500:
        raise StorageError(f"cannot read {shown_address(url)}: {getattr(cause, 'message', cause)}")
    if status and status != 404:
        raise InputError(
            f"{shown_address(url)}: the server answers {status}; if the link is signed, it may have expired"
        )
    return []


def _with_labels(sources: list[Source], filesystem: AbstractFileSystem) -> list[Source]:
    """Give each .npy file its file of labels, which is no input by itself."""
    by_path = {source.path: source for source in sources}

    def paired(source: Source) -> Source:
        path = labels_path(source.path)
        if path in by_path:
            return replace(source, labels=by_path[path])
        if source.suffix == ".npy" or (len(sources) == 1 and is_local(path)):  # its content may show it to be one
            with suppress(OSError):
                return replace(source, labels=Source.of(path, filesystem.info(locate(path)[1])))
        return source

    return [paired(each) for each in sources if not without_query(each.path).endswith(_NPY_LABELS)] or sources


def _natural_order(name: str) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]

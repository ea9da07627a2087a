"""Which files an input names, frozen at one moment."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from glob import has_magic
from itertools import pairwise

from fsspec import AbstractFileSystem

from dask_ecoc.errors import InputError, StorageError
from dask_ecoc.readers.folders import Folders
from dask_ecoc.readers.lakes import current_files
from dask_ecoc.readers.schema import WORD, words_of
from dask_ecoc.readers.sources import Source, is_web, require_http_extra, shown_address, without_query
from dask_ecoc.storage.files import is_local, locate, shown, url_beside

_MATRIX_X = re.compile(r"(?<![^/._-])([Xx])((?:[._-][^/]*)?)\.np[yz]$")
_LABELS_OF = [  # how a matrix of features is named, and its labels: by us, the XMC repository, PECOS and others
    (re.compile(r"(?<!\.labels)\.np[yz](\.\w+)?$"), ".labels.npy"),
    (re.compile(r"_X_Xf(?=\.txt[^/]*$)"), "_X_Y"),
    *((_MATRIX_X, rf"{letter}\2.{suffix}") for suffix in ("npz", "npy") for letter in "Yy"),
]
_TRAINING = re.compile(r"(train|training|trn|trainval)(set|data)?")
_HELD_BACK = re.compile(r"(test|testing|tst|validation|valid|val|dev|devel|eval|evaluation|holdout|heldout)(set|data)?")
_OTHER_PARTITION = re.compile(r"(?i)(?<![^/])(?![^/=]*(split|set|fold|stage|phase)=)[^/=]+=[^/]*/")  # may be a class


def list_sources(inputs: Sequence[str]) -> list[Source]:
    """The files of each file, folder, glob or URL, in the order given and then by name (part-2 before part-10)."""
    if not inputs:
        raise InputError("no input was given")
    folders_of = cache(Folders)
    sources = []
    for given in map(str, inputs):
        require_http_extra(given)
        filesystem, path = locate(given)
        try:
            listed = _list_web(given, filesystem) if is_web(given) else _list(given, path, folders_of(filesystem))
        except PermissionError as error:
            raise InputError(f"{error.filename or given}: cannot be read: {error.strerror or error}") from error
        if not listed:
            raise InputError(f"{shown_address(given)}: no such file, or no files in it")
        listed = _with_labels(listed, filesystem)
        _refuse_mixed_splits(given, [source.name for source in listed])
        sources += listed
    return sources


def labels_paths(path: str) -> list[str]:
    """Where the labels of a matrix may be. They have its signature, if it has one."""
    bare = without_query(path)
    paths = [name.sub(labels, bare, count=1) for name, labels in _LABELS_OF if name.search(bare)]
    if _MATRIX_X.search(bare):  # PECOS has a subfolder for each kind of features
        folder, name = posixpath.split(paths[1])
        paths.append(posixpath.join(posixpath.dirname(folder), name))
    return [each + path.removeprefix(bare) for each in paths]


def _list(given: str, path: str, folders: Folders) -> list[Source]:
    if not given:
        return []
    filesystem = folders.filesystem
    details = filesystem.info(path) if filesystem.isfile(path) else None
    is_file = details is not None and (details["size"] or not filesystem.isdir(path))  # not a folder's empty key
    files, whole_folders = ({path: details}, []) if details and is_file else folders.search(path)
    paths = sorted(files, key=_natural_order)
    splits = sorted({posixpath.dirname(each) for each in paths if each.endswith(".arrow")})
    for first, second in pairwise(splits):  # of Hugging Face, which may have any names
        parent = posixpath.dirname(first)
        if parent == posixpath.dirname(second) and "dataset_dict.json" in folders.entries(parent):
            raise InputError(f"{parent} holds several Hugging Face splits; name one, such as {second} or {first}")
    found = {each: Source.of(url_beside(given, filesystem, each), files[each]) for each in paths}
    current = current_files(given, folders, found, whole_folders)
    if found and not current:
        raise InputError(f"{given}: the current version of the Delta Lake table has no rows there")
    return current


def _refuse_mixed_splits(given: str, names: list[str]) -> None:
    """Refuse a held-back split beside training files: most are named after splits, or two alike but for that."""
    start = posixpath.commonprefix(names).rfind("/") + 1
    paths = (re.sub(r"\.t$", ".test", _OTHER_PARTITION.sub("", name[start:])) for name in names)  # as LIBSVM's sets
    words = {name: set(words_of(path)) for name, path in zip(names, paths)}
    telling = set.union(*words.values()) - set.intersection(*words.values())
    trains, holds = (set(filter(split.fullmatch, telling)) for split in (_TRAINING, _HELD_BACK))
    if not (others := [name for name in names if words[name] & holds and not words[name] & trains]):
        return
    training = [name for name in names if words[name] & trains]
    if not training or 2 * (len(training) + len(others)) < len(names):
        held = {frozenset(words[name] - holds) for name in others}
        training = [name for name in names if not words[name] & holds and words[name] - trains in held]
    if training:
        raise InputError(
            f"{shown(given)} holds both training rows and other splits, such as {others[0][start:]}; name one split, "
            f"such as '{_pattern(training, trains, start)}', or each that you want as an input of its own"
        )


def _pattern(names: list[str], words: set[str], start: int) -> str:
    """Give a path or glob for files whose names have one of the words after `start`, or else the first file."""
    path = names[0][:start]
    for steps in zip(*(name[start:].split("/") for name in names)):
        word = next((each for each in WORD.findall(steps[0]) if each.casefold() in words), None)
        path += steps[0] if len(set(steps)) == 1 else f"*{word}*" if word else "*"
        if word:
            return path
        path += "/"
    return names[0]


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
    """Give each matrix its file of labels, which is no input by itself."""
    by_path = {source.path: source for source in sources}

    def first_of(paths: Iterable[str]) -> Source | None:
        for path in paths:
            with suppress(OSError):
                return by_path.get(path) or Source.of(path, filesystem.info(locate(path)[1]))
        return None

    def paired(source: Source) -> Source:
        paths = labels_paths(source.path)
        if not paths and len(sources) == 1 and is_local(source.path):  # its content may show it to be an array
            paths = [f"{source.path}.labels.npy"]
        return replace(source, labels=first_of(paths)) if paths else source

    rows = [paired(each) for each in sources if not without_query(each.path).endswith(".labels.npy")]
    labels = {each.labels.path for each in rows if each.labels}
    return [each for each in rows if each.path not in labels] or sources


def _natural_order(name: str) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]

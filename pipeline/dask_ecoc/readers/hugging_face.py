"""What Hugging Face's `datasets` adds to Arrow and Parquet files: class names, splits and bookkeeping."""

import json
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.readers.folders import Folders
from dask_ecoc.readers.sources import Details

_SPLITS = "dataset_dict.json"
_STATE = "state.json"
_INFO = "dataset_info.json"
_SPLIT_FILE = re.compile(r"/(train|validation|valid|dev|test)-\d{5}-of-\d{5}[^/]*\.parquet$")


def class_names(schema: pa.Schema, column: str) -> list[str] | None:
    """The names that a column's numbers stand for, if it is a ClassLabel or a list of them."""
    with suppress(KeyError, IndexError, TypeError, ValueError, AttributeError):  # other metadata names no classes
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if feature["_type"] == "ClassLabel":
            return [str(name) for name in feature["names"]] or None
    return None


def without_bookkeeping(folders: Folders, folder: str) -> dict[str, Details]:
    """A folder's entries. If `save_to_disk` wrote it, only its data: caches beside that repeat the rows."""
    entries = folders.entries(folder)
    if _STATE not in entries or _INFO not in entries:
        return {name: details for name, details in entries.items() if name != _SPLITS}
    state = posixpath.join(folder, _STATE)
    try:
        names = [each["filename"] for each in json.loads(folders.filesystem.cat_file(state))["_data_files"]]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{state}: cannot be read as the state of a Hugging Face data set") from error
    if absent := [name for name in names if name not in entries]:
        raise InputError(f"{folder}: the Hugging Face data set lacks its file {absent[0]}")
    return {name: entries[name] for name in names}


def refuse_mixed_splits(folders: Folders, paths: Iterable[str]) -> None:
    """Refuse files from several splits of a saved DatasetDict."""
    first_splits: dict[str, str] = {}
    for split in sorted({posixpath.dirname(path) for path in paths if path.endswith(".arrow")}):
        parent = posixpath.dirname(split)
        first = first_splits.setdefault(parent, split)
        if first != split and folders.type_of(parent, _SPLITS):
            raise InputError(f"{parent} holds several Hugging Face splits; name one, such as {split} or {first}")


def mixed_splits_warning(names: Iterable[str]) -> str | None:
    """Warn of Parquet files that are named as several splits of the Hub are, which keeps all in one folder."""
    splits = sorted({found[1] for found in map(_SPLIT_FILE.search, names) if found})
    if len(splits) < 2:
        return None
    return f"the splits {' and '.join(splits)} are read as one; to choose, use a glob such as '{splits[-1]}-*.parquet'"

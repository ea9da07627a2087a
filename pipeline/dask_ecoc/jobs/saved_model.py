"""A saved model as tasks refer to it, and how an input is read for it."""

import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.errors import InputError, StorageError
from dask_ecoc.model import folder
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.store_state import resolve_version
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.checking import checked
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage import files
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage

_EMBEDDED_ROWS = 1024  # a few seconds' work
_ENOUGH_PARTS = 256
_READING = threading.Lock()  # or threads that start together would each have a copy


@dataclass(frozen=True)
class SavedModel:
    url: str
    fingerprint: str
    embeds: bool = False  # it has an encoder
    version: int | None = None  # in a store
    parts: tuple[File, ...] = ()  # in the work folder, in place of a model folder


def model_parts(model: SavedModel) -> ModelParts:
    """Read a model, once in each process for as long as its tasks follow each other."""
    with _READING:
        return _read_parts(model)


@lru_cache(maxsize=1)
def _read_parts(model: SavedModel) -> ModelParts:
    if model.parts:
        return ModelParts.of(map(load_part, model.parts))
    description = folder.read_description(model.url)
    if folder.fingerprint(description) != model.fingerprint:
        raise StorageError(f"{files.shown(model.url)} was replaced while it was in use")
    return folder.read_parts(model.url, description)


def open_model(path: str) -> tuple[SavedModel, dict[str, Any]]:
    """Open a model folder, or a store's current version, and give it with its description."""
    url, version = resolve_version(files.absolute(path))
    description = folder.read_description(url)
    embeds = any(entry["kind"] == "encoder" for entry in description["parts"])
    return SavedModel(url, folder.fingerprint(description), embeds, version), description


def reading_options(description: dict[str, Any], given: dict[str, Any]) -> ReadOptions:
    """Choose how to read rows for a model: with the columns of its training, unless the user names others."""
    if "weight_column" in given:
        raise InputError("--weight-column is for training; here every row counts once")
    saved = description["facts"]["input"]
    if given.get("multi_label") and not saved.get("multi_label"):
        raise InputError("--multi-label needs a model that was trained with it; this one gives a row one class")
    options = checked(ReadOptions, saved | given | {"weight_column": None}).inheriting(saved.keys() - given.keys())
    options = options.for_model(description["facts"], from_files=True).serving(text_suffices=True)
    return options if "id_column" in given else options.after_training()


def in_portions(runner: Runner, model: SavedModel, rows: Parsed) -> Parsed:
    """Give the same rows, in smaller parts if the model has an encoder."""
    if not model.embeds:
        return rows
    size = max(_EMBEDDED_ROWS, rows.rows // _ENOUGH_PARTS)
    cut = [runner.submit(cut_part, part, size) if part.rows > size else [part] for part in rows.parts]
    return replace(rows, parts=[part for parts in runner.result(cut) for part in parts])


@stage("parse")
def cut_part(work: Work, part: RowFile, size: int) -> list[RowFile]:
    rows = read_table(part.file)
    portions = [rows.slice(first, size) for first in range(0, len(rows), size)]
    return [replace(part, file=work.write_table(each), rows=len(each)) for each in portions]

"""A saved model as tasks refer to it, perhaps under a rename table, and how an input is read for it."""

import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.errors import InputError, StorageError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model import folder
from dask_ecoc.model.classes import Classes, Labels, are_integers
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.store_state import resolve_version
from dask_ecoc.parts import Batch, Part, Role
from dask_ecoc.readers.rename_table import renamed
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.checking import checked
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage import files
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_strings, read_table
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
    renaming: File | None = None  # a rename table, for its answers to go through


def model_parts(model: SavedModel) -> ModelParts:
    """Read a model, once in each process for as long as its tasks follow each other."""
    with _READING:
        return _last_parts(model)


def model_outline(model: SavedModel) -> ModelParts:
    """Read a model without its scorers, which are nearly all of its size."""
    return _read_parts(model, but="scorer")


def _read_parts(model: SavedModel, but: Role | None = None) -> ModelParts:
    if model.parts:
        return ModelParts.of(part for part in map(load_part, model.parts) if part.role != but)
    description = folder.read_description(model.url)
    if folder.fingerprint(description) != model.fingerprint:
        raise StorageError(f"{files.shown(model.url)} was replaced while it was in use")
    parts = folder.read_parts(model.url, description, but)
    return _renamed_model(parts, read_table(model.renaming)) if model.renaming else parts


_last_parts = lru_cache(maxsize=1)(_read_parts)


def model_classes(model: SavedModel) -> Classes:
    """Read a model's table of classes alone."""
    classes = folder.read_classes(model.url)
    return _renamed_classes(classes, read_table(model.renaming)) if model.renaming else classes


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


def _renamed_classes(classes: Classes, table: pa.Table) -> Classes:
    """Rename the classes, which keep their numbers. Of those that merge, the first gets the rows of all."""
    labels = renamed(classes.strings, table)
    heirs = _heirs(labels)
    text, starts = pack_strings(labels)
    counts, own = (np.bincount(heirs, each, len(heirs)).astype(np.int64) for each in (classes.counts, classes.own_rows))
    changed = replace(classes, text=text, starts=starts, integers=classes.integers and are_integers(labels))
    return replace(changed, counts=counts, described=counts - own, spared=heirs[classes.spared])


def _renamed_model(parts: ModelParts, table: pa.Table) -> ModelParts:
    classes = _renamed_classes(parts.classes, table)
    return replace(parts, classes=classes, merger=_Merger(_heirs(classes.strings), isinstance(classes, Labels)))


def _heirs(labels: pa.Array) -> Array:
    return np.array(pc.index_in(labels, labels), np.int32)


@dataclass(eq=False)
class _Merger(Part):
    """Makes one answer of the classes that have the same label. It is never saved."""

    heirs: Array  # by class: the first one of its label
    multi_label: bool  # the labels do not exclude each other, so their probabilities do not add up

    def apply(self, batch: Batch) -> None:
        """The places that come free go last, with no probability, and a class that no row has."""
        vacant = np.flatnonzero(self.heirs != np.arange(len(self.heirs)))
        if not len(vacant):
            return
        heirs = self.heirs[batch.classes]
        keys = heirs + len(self.heirs) * np.arange(len(heirs))[:, None]
        _, firsts, which = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        merged = np.zeros(heirs.size, np.float32)
        (np.maximum if self.multi_label else np.add).at(merged, firsts[which], batch.probabilities.ravel())
        is_free = (firsts[which] != np.arange(heirs.size)).reshape(heirs.shape)
        probabilities = np.minimum(merged, 1).reshape(heirs.shape)
        order = np.lexsort([-probabilities, is_free])
        batch.classes = np.take_along_axis(np.where(is_free, np.int32(vacant[0]), heirs), order, axis=1)
        batch.probabilities = np.take_along_axis(probabilities, order, axis=1)

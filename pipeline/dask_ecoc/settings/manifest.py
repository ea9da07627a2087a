"""A training job from a TOML file. Relative paths in it start from the file's own folder."""

import tomllib
from os.path import isabs, isdir
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from dask_ecoc.errors import InputError
from dask_ecoc.settings.checking import Frozen, checked
from dask_ecoc.settings.job import Job
from dask_ecoc.settings.learning import is_hub_name
from dask_ecoc.storage import files

_INPUTS = ("train", "test", "validation")
_PATHS = ("out", "work")
_MODEL_PATHS = ("similarity", "classes")


class StoreSettings(Frozen):
    """How a model store is kept."""

    margin: float = Field(default=0.02, ge=0, le=1)  # of top-1, or of the classes, that a new version may lose
    gate_share: float | None = Field(default=None, ge=0, le=0.25)  # of the rows, held back to compare versions on
    retired: tuple[str, ...] = ()  # labels of classes that a new version may lose, however many
    warm_starts: NonNegativeInt = 10  # in a row, before a full run
    keep: PositiveInt = 5  # newest versions
    grace_hours: float = Field(default=24, ge=0, le=1e6)  # that a reader may go on using a replaced version
    lease_seconds: float = Field(default=60, ge=1, le=86_400)  # of silence, after which a run counts as dead

    @field_validator("retired", mode="before")
    @classmethod
    def _labels_as_text(cls, labels: Any) -> Any:
        if not isinstance(labels, list | tuple):
            raise ValueError(f"store.retired must be a list of labels, not {labels!r}")
        return tuple(str(label) if type(label) is int else label for label in labels)


class Manifest(Job):
    """A job as a TOML file gives it. With a `[store]` table, even an empty one, `out` is a model store."""

    store: StoreSettings | None = None

    @model_validator(mode="after")
    def _work_is_in_the_store(self) -> Self:
        if self.store and (self.work or self.keep_work):
            raise ValueError("a store keeps its own work files, so work and keep_work cannot go with [store]")
        if self.store and not self.train:
            raise ValueError("a store needs train, since its versions are compared on training rows")
        return self


def read_manifest(path: str) -> Manifest:
    url = files.absolute(path)
    content = files.read_if_present(url)
    if content is None:
        raise InputError(f"{path}: no such file")
    try:
        return checked(Manifest, _anchored(tomllib.loads(content.decode("utf-8-sig")), url.rpartition("/")[0]))
    except ValueError as error:  # bad bytes, bad TOML or bad settings
        raise InputError(f"{path}: {error}") from None


def _anchored(values: dict[str, Any], base: str) -> dict[str, Any]:
    def anchor(path: Any) -> Any:
        relative = isinstance(path, str) and path and "://" not in path and not path.startswith("~") and not isabs(path)
        return f"{files.shown(base)}/{path}" if relative else path

    for key in values.keys() & _INPUTS:
        values[key] = list(map(anchor, values[key] if isinstance(values[key], list) else [values[key]]))
    for key in values.keys() & _PATHS:
        values[key] = anchor(values[key])
    if isinstance(reading := values.get("input"), dict) and "rename" in reading:
        reading["rename"] = anchor(reading["rename"])
    if isinstance(model := values.get("model"), dict):
        for key in model.keys() & _MODEL_PATHS:
            model[key] = anchor(model[key])
        if isinstance(name := model.get("encoder"), str) and (isdir(anchor(name)) or not is_hub_name(name)):
            model["encoder"] = anchor(name)
    return values

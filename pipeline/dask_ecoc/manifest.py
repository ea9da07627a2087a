"""A training job from a TOML file. Relative paths in it start from the file's own folder."""

import tomllib
from os.path import isabs
from typing import Any

from dask_ecoc.errors import InputError
from dask_ecoc.settings import Job, checked
from dask_ecoc.storage import files

_INPUTS = ("train", "test", "validation")
_PATHS = ("out", "work")


def read_manifest(path: str) -> Job:
    url = files.absolute(path)
    content = files.read_if_present(url)
    if content is None:
        raise InputError(f"{path}: no such file")
    try:
        return checked(Job, _anchored(tomllib.loads(content.decode("utf-8-sig")), url.rpartition("/")[0]))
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
    if isinstance(model := values.get("model"), dict) and "similarity" in model:
        model["similarity"] = anchor(model["similarity"])
    return values

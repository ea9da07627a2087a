"""A model on disk: `model.json` and one .npy file for each array.

Arrays are named by their checksums and `model.json` is written last, in one step. So a folder holds the old model,
the new one or none, and never a mixture. Writers take turns, since each removes the arrays that it does not need.
A user's own files in the folder are told from a model's, and stay.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from dask_ecoc.errors import DamagedFileError, InputError
from dask_ecoc.model.classes import Classes, Labels
from dask_ecoc.model.kinds import KINDS, part_type
from dask_ecoc.model.migrations import restore_part
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.track_record import TrackRecord
from dask_ecoc.parts import Part, Role
from dask_ecoc.storage import files
from dask_ecoc.storage.backends import DRAFT_NAME
from dask_ecoc.storage.files import File, shown
from dask_ecoc.storage.lock import FolderLock
from dask_ecoc.storage.packing import npy_chunks, npy_view
from dask_ecoc.storage.secrets import is_signed
from dask_ecoc.storage.shared import shared
from dask_ecoc.version import __version__

FORMAT = "dask-ecoc model"
FORMAT_VERSION = 1
DESCRIPTION = "model.json"
RUN = "run.json"  # timings and metrics: they differ between runs that give the same model

ARRAY_NAME = re.compile(r"(?P<kind>[a-z-]+)\.[a-z_]+\.(?P<checksum>[0-9a-f]{16})\.npy")
_LEAST_SHARED_BYTES = 1 << 20
_FORMAT_ENTRY = re.compile(rf'"format":\s*"{FORMAT}"'.encode())


@contextmanager
def reserved(url: str) -> Iterator[FolderLock]:
    """Keep other writers out of a model's folder. Refuses a place that is not free for a model."""
    check_destination(url)
    with files.removed_if_unused(url), FolderLock(url) as lock:
        yield lock


def _require_storable(part: Part) -> None:
    if not part.storable:
        raise InputError(
            "this model's estimator is not linear, so only pickle could store it, and a model folder holds no pickle. "
            "Pickle the classifier yourself, or use a linear estimator."
        )


def write_part(url: str, part: Part) -> dict[str, Any]:
    """Write a part's arrays, and return its entry for `write_description`."""
    _require_storable(part)
    values, arrays = {}, {}
    for field, value in part.fields().items():
        if not isinstance(value, np.ndarray):
            values[field] = value
            continue
        chunks = npy_chunks(value)
        checksum = files.checksum(chunks)
        name = f"{part.kind}.{field}.{checksum}.npy"
        files.write(f"{url}/{name}", *chunks)
        arrays[field] = {"file": name, "size": sum(map(len, chunks)), "xxh3": checksum}
    return {"kind": part.kind, "version": part.version, "values": values, "arrays": arrays}


def write_description(
    url: str, entries: list[dict[str, Any]], facts: dict[str, Any], lock: FolderLock | None = None
) -> str:
    """Complete the model, then remove the arrays of any that it replaces. Returns its fingerprint.

    A folder that no other run can know of needs no lock.
    """
    description = {"format": FORMAT, "format_version": FORMAT_VERSION, "facts": facts, "parts": entries}
    arrays = {array["file"] for entry in entries for array in entry["arrays"].values()}
    present = set(files.names_in(url))
    outdated = own_files(url, sorted(present - arrays - {DESCRIPTION}))
    if lock:
        lock.check()
    if missing := arrays - present:
        raise DamagedFileError(f"{url}/{min(missing)}")
    files.remove_files(url, [name for name in outdated if name == RUN])  # it must not pass for the new model's
    files.write(f"{url}/{DESCRIPTION}", json.dumps(description | {"xxh3": fingerprint(description)}, indent=1).encode())
    if lock:
        lock.check()
    files.remove_files(url, outdated)
    return fingerprint(description)


def write_model(url: str, parts: ModelParts, facts: dict[str, Any]) -> None:
    for part in parts:
        _require_storable(part)
    with reserved(url) as lock:
        write_description(url, [write_part(url, part) for part in parts], facts, lock)


def fingerprint(description: dict[str, Any]) -> str:
    """A checksum of the whole model, since the description holds those of the arrays."""
    content = {key: value for key, value in description.items() if key != "xxh3"}
    return files.checksum([json.dumps(content, sort_keys=True).encode()])


def read_description(url: str) -> dict[str, Any]:
    if is_signed(url):
        raise InputError(f"{shown(url)} is not a model: a signed address names one file, and a model is a folder")
    content = files.read_if_present(f"{url}/{DESCRIPTION}")
    if content is None:
        raise InputError(f"{shown(url)} is not a model: it has no {DESCRIPTION}")
    try:
        description: dict[str, Any] = json.loads(content)
    except ValueError:
        raise DamagedFileError(f"{url}/{DESCRIPTION}") from None
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise InputError(f"{shown(url)} is not a dask-ecoc model")
    if description.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{shown(url)} has format version {description.get('format_version')}; upgrade dask-ecoc")
    if description.get("xxh3") != fingerprint(description):
        raise DamagedFileError(f"{url}/{DESCRIPTION}")
    return description


def read_parts(url: str, description: dict[str, Any], but: Role | None = None) -> ModelParts:
    """Read and verify every part of a model, but for those of one role."""
    entries = (entry for entry in description["parts"] if part_type(entry["kind"], entry["version"]).role != but)
    return ModelParts.of(_read_part(url, entry) for entry in entries)


def read_classes(url: str) -> Classes:
    """Read a model's table of classes alone."""
    entries = {entry["kind"]: entry for entry in read_description(url)["parts"]}
    classes = _read_part(url, entries.get(Labels.kind) or entries[Classes.kind])
    assert isinstance(classes, Classes)
    return classes


def read_track_record(url: str) -> TrackRecord | None:
    """Read a model's track record alone, if it has one."""
    parts = (_read_part(url, entry) for entry in read_description(url)["parts"] if entry["kind"] == TrackRecord.kind)
    return next((part for part in parts if isinstance(part, TrackRecord)), None)


def _read_part(url: str, entry: dict[str, Any]) -> Part:
    kind = part_type(entry["kind"], entry["version"])
    if not kind.storable:
        raise InputError(f"{shown(url)} holds a pickle ({kind.kind!r}), which a model is never loaded from")
    stored = {name: File(f"{url}/{a['file']}", a["size"], a["xxh3"]) for name, a in entry["arrays"].items()}

    def read() -> Part:
        arrays = {name: npy_view(file.read()) for name, file in stored.items()}
        return restore_part(entry["kind"], entry["version"], entry["values"] | arrays)

    if sum(file.size for file in stored.values()) < _LEAST_SHARED_BYTES:
        return read()
    name = fingerprint(entry | {"reader": __version__})
    part = read() if files.is_local(url) else shared(name, read)
    part.shared_as = name
    return part


def size_in_bytes(description: dict[str, Any]) -> int:
    return sum(array["size"] for entry in description["parts"] for array in entry["arrays"].values())


def write_run(url: str, run: dict[str, Any]) -> None:
    files.write(f"{url}/{RUN}", json.dumps(run, indent=1).encode())


def read_run(url: str) -> dict[str, Any]:
    """What the training run measured; empty if there is no readable record, which a model does not need."""
    content = files.read_if_present(f"{url}/{RUN}")
    with suppress(ValueError):
        return dict(json.loads(content)) if content and _is_run_record(content) else {}
    return {}


def check_destination(url: str) -> None:
    """Refuse a place where a model would replace a user's file, or would be the first among a user's files."""
    if files.is_file(url):
        raise InputError(f"{files.shown(url)} is a file, but a model is a folder")
    names = [name for name in files.names_in(url) if not name.startswith(".")]
    if holds_model(url):
        names = [name for name in names if name == RUN]
    if others := sorted(set(names) - set(own_files(url, names))):
        raise InputError(
            f"{files.shown(url)} holds other files, such as {others[0]}; give the model a folder of its own"
        )


def holds_model(url: str) -> bool:
    """Whether a folder has the description of a model, even a damaged one."""
    return bool(_FORMAT_ENTRY.search(_description(url)))


def own_files(url: str, names: list[str]) -> list[str]:
    """Pick out the files of the folder's model, and what an unfinished or replaced one has left."""
    description = _description(url) if names else b""
    return [name for name in names if _is_own(url, name, description)]


def _description(url: str) -> bytes:
    return files.read_if_present(f"{url}/{DESCRIPTION}") or b""


def _is_own(url: str, name: str, description: bytes) -> bool:
    if name == DESCRIPTION:
        return bool(_FORMAT_ENTRY.search(description))
    if name == RUN:
        return _is_run_record(files.read_if_present(f"{url}/{RUN}"))
    array = ARRAY_NAME.fullmatch(name)
    if not array:
        return bool(re.fullmatch(DRAFT_NAME, name))
    if f'"{name}"'.encode() in description:
        return True
    if array["kind"] not in KINDS:
        return False
    content = files.read_if_present(f"{url}/{name}")
    return content is None or files.checksum([content]) == array["checksum"]  # None: another run has just removed it


def _is_run_record(content: bytes | None) -> bool:
    if content is None:
        return True
    with suppress(ValueError):
        record = json.loads(content)
        return isinstance(record, dict) and {"seconds", "stages"} <= record.keys()
    return content.startswith(b'{\n "seconds":')  # one that is cut short

"""Tell the files that dask-ecoc wrote to a model folder from a user's own."""

import json
import re
from contextlib import suppress

from dask_ecoc.errors import InputError
from dask_ecoc.model.kinds import KINDS
from dask_ecoc.storage import files
from dask_ecoc.storage.backends import DRAFT_NAME

FORMAT = "dask-ecoc model"
DESCRIPTION = "model.json"
RUN = "run.json"  # timings and metrics: they differ between runs that give the same model

ARRAY_NAME = re.compile(r"(?P<kind>[a-z-]+)\.[a-z_]+\.(?P<checksum>[0-9a-f]{16})\.npy")
_FORMAT_ENTRY = re.compile(rf'"format":\s*"{FORMAT}"'.encode())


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

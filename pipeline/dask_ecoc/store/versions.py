"""Adding a version to a store, and moving the pointer between versions."""

from datetime import UTC, datetime
from typing import Any, Literal

from dask_ecoc.errors import InputError, StorageError
from dask_ecoc.store.files import Document, StoreFiles
from dask_ecoc.store.lease import Lease
from dask_ecoc.store.state import State, Version, change_state, read_state


class Record(Document):
    """How a version came about."""

    run: str
    inputs: dict[str, str]  # each file's fingerprint, by its path
    settings: dict[str, Any]
    libraries: dict[str, str]
    parent: int | None  # the version that was current when the run began
    start: Literal["full", "warm"]
    reason: str  # why that kind of start
    warm_starts: int  # in a row, up to and including this version
    seconds: dict[str, float]
    metrics: dict[str, Any]


def draft_version(files: StoreFiles, run: str) -> Version:
    """Name the next version. Its folder is this run's alone, and is rubbish until `add_version` lists it."""
    number = max((version.number for version in read_state(files).versions), default=0) + 1
    return Version(number=number, folder=f"versions/{number:04d}-{run}", created=datetime.now(UTC), verdict="rejected")


def add_version(files: StoreFiles, lease: Lease, draft: Version, record: Record, *, promote: bool) -> State:
    """List a version whose model is written. It is promoted only if the pointer still is where the run found it."""
    files.write(draft.record, record)

    def add(state: State) -> State:
        promoted = promote and state.current == record.parent
        verdict = "promoted" if promoted else "rejected"
        version = draft.model_copy(update={"created": datetime.now(UTC), "verdict": verdict})
        state = state.model_copy(update={"versions": (*state.versions, version)})
        return _point_at(state, version) if promoted else state

    return lease.change_state(add)


def read_record(files: StoreFiles, version: Version) -> Record:
    if record := files.read(version.record, Record):
        return record
    raise StorageError(f"{files.url(version.record)} is missing")


def rollback_target(state: State, number: int | None) -> Version:
    """Return version `number`, or by default the last one that was promoted before the current one."""
    if number is None:
        earlier = [each for each in state.versions if each.verdict == "promoted" and each.number < (state.current or 0)]
        if not earlier:
            raise InputError("there is no earlier version to roll back to")
        return earlier[-1]
    if version := state.version(number):
        return version
    raise InputError(f"there is no version {number}; the store has {[each.number for each in state.versions]}")


def make_current(files: StoreFiles, number: int) -> None:
    """Move the pointer by hand. This takes no lease, so that a long run cannot delay an urgent rollback."""
    change_state(files, lambda state: _point_at(state, rollback_target(state, number)))


def _point_at(state: State, target: Version) -> State:
    retired = {"retired": datetime.now(UTC)}
    versions = [each.model_copy(update=retired) if each.number == state.current else each for each in state.versions]
    return state.model_copy(update={"current": target.number, "versions": tuple(versions)})

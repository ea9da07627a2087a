"""A store's versions: what each records, adding one, describing them, and moving the pointer between them."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field

from dask_ecoc.errors import DamagedFileError, InputError
from dask_ecoc.model.store_state import Lease, State, Version, change_state, is_store, read_state
from dask_ecoc.retraining.changes import Given
from dask_ecoc.settings.manifest import StoreSettings
from dask_ecoc.storage.documents import Document, DocumentFolder
from dask_ecoc.storage.files import absolute, read_if_present, shown

WORK = "work"

# By measure: how far a version is below the best one before it, from the gate's comparisons of each with the next.
Shortfalls = dict[str, float]


class Tolerance(Document):
    """The settings that decide a verdict, and nothing about the model."""

    margin: float
    retired: frozenset[str]

    @classmethod
    def of(cls, policy: StoreSettings) -> Self:
        return cls(margin=policy.margin, retired=frozenset(policy.retired))


class Record(Document):
    """How a version came about."""

    run: str
    given: Given
    layout: str  # of the rows' features
    rows: int
    classes: int
    libraries: dict[str, str]
    parent: int | None  # the version that was current when the run began
    start: Literal["full", "warm"]
    reason: str  # why that kind of start
    warm_starts: int  # in a row, up to and including this version
    seconds: dict[str, float]
    gate_share: float  # of the rows, which it was not trained or calibrated on
    metrics: dict[str, Any]
    objection: str | None = None  # why the gate rejected it
    unjudged: str | None = None  # why the gate let it pass without a comparison
    lost_classes: int | None = None  # that its parent had
    tolerance: Tolerance | None = None  # what it was judged with; release 0.1.0 did not record that
    shortfalls: Shortfalls = Field(default_factory=dict)

    def shortfalls_under(self, margin: float) -> Shortfalls:
        """Give the losses that count against the next version. Those accepted by hand or by a wider margin do not."""
        is_accepted = self.objection or (self.tolerance and self.tolerance.margin > margin)
        return {} if is_accepted else self.shortfalls


class StoredCheckpoint(Document):
    """What a warm start needs. Only the release that wrote `fitted` reads it; another one makes a full run."""

    written_by: str
    work: list[str]  # the files, and folders of parsed rows, that retention spares
    fitted: dict[str, Any] | None


def open_store(url: str) -> DocumentFolder:
    files = DocumentFolder(absolute(url))
    if not is_store(files):
        raise InputError(f"{url} is not a model store; `ecoc run` makes one from a manifest with a [store] table")
    return files


def draft_version(files: DocumentFolder, run: str) -> Version:
    """Name the next version. Its folder is this run's alone, and is rubbish until `add_version` lists it."""
    number = max((version.number for version in read_state(files).versions), default=0) + 1
    return Version(number=number, folder=f"versions/{number:04d}-{run}", created=datetime.now(UTC), verdict="rejected")


def add_version(lease: Lease, draft: Version, record: Record, *, promote: bool) -> State:
    """List a version whose model is written. It is promoted only if the pointer still is where the run found it."""
    lease.files.write(draft.record, record)
    lease.files.flush(draft.folder)

    def add(state: State) -> State:
        version = draft.model_copy(update={"created": datetime.now(UTC)})
        state = state.model_copy(update={"versions": (*state.versions, version)})
        return _point_at(state, version) if promote and state.current == record.parent else state

    return lease.change_state(add)


def read_record(files: DocumentFolder, version: Version) -> Record | None:
    """Read a version's record. Gives None if it is missing or damaged, which must not stop every later run."""
    record = files.read_if_whole(version.record, Record)
    if record and record.libraries.get("dask-ecoc", "").startswith(("0.1.", "0.2.")):
        settings = record.given.settings
        if settings.get("model.class_balance") == 0.5:  # their default, so the manifest has not changed
            del settings["model.class_balance"]
    return record


def work_of(files: DocumentFolder, version: Version) -> list[str]:
    """Name the work files that a version needs. A damaged checkpoint is of no use, so it needs none."""
    stored = files.read_if_whole(version.checkpoint, StoredCheckpoint)
    return stored.work if stored else []


def require_description(url: str) -> None:
    """Raise DamagedFileError if a version's model has no description: there that is damage, and not a wrong path."""
    from dask_ecoc.model.folder import DESCRIPTION  # slow to import, and needless for a listing

    if read_if_present(f"{url}/{DESCRIPTION}") is None:
        raise DamagedFileError(f"{url}/{DESCRIPTION}")


def verify_model(url: str) -> None:
    """Raise DamagedFileError unless the version's model would load."""
    from dask_ecoc.model import folder  # slow to import, and needless for a listing

    require_description(url)
    folder.read_parts(url, folder.read_description(url))


def describe_versions(files: DocumentFolder) -> list[dict[str, Any]]:
    state = read_state(files)
    described = []
    for version in state.versions:
        line = version.model_dump(mode="json", include={"number", "created", "verdict"})
        place = {"current": version.number == state.current, "model": shown(files.url(version.model))}
        if record := read_record(files, version):
            place |= record.model_dump(mode="json", exclude={"given", "tolerance", "shortfalls"})
            place |= record.given.model_dump(mode="json", exclude={"parts", "digests"})
        described.append(line | place)
    return described


def describe_change(store: str, number: int) -> dict[str, Any] | None:
    """Compare a version with the one that was current before it. None if its record is damaged."""
    files = open_store(store)
    state = read_state(files)

    def record_of(wanted: int | None) -> Record | None:
        version = state.version(wanted)
        return read_record(files, version) if version else None

    record = record_of(number)
    if record is None:
        return None
    change = record.model_dump(include={"parent", "rows", "classes", "start", "reason", "metrics", "lost_classes"})
    change |= {"version": number, "unjudged": record.unjudged, "before": None, "settings": []}
    if before := record_of(record.parent):
        old, new = before.given.settings, record.given.settings
        change["before"] = {"rows": before.rows, "classes": before.classes}
        change["settings"] = [(name, old[name], new[name]) for name in new if old.get(name, new[name]) != new[name]]
    return change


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


def switch_to(store: str, number: int | None) -> int:
    """Make the `rollback_target` current if its model is whole, and give its number."""
    files = open_store(store)
    target = rollback_target(read_state(files), number)
    verify_model(files.url(target.model))
    make_current(files, target.number)
    return target.number


def make_current(files: DocumentFolder, number: int) -> None:
    """Move the pointer by hand. This takes no lease, so that a long run cannot delay an urgent rollback."""
    change_state(files, lambda state: _point_at(state, rollback_target(state, number)))


def _point_at(state: State, target: Version) -> State:
    changes: dict[int | None, dict[str, Any]] = {state.current: {"retired": datetime.now(UTC)}}
    changes[target.number] = {"verdict": "promoted"}
    versions = [each.model_copy(update=changes.get(each.number)) for each in state.versions]
    return state.model_copy(update={"current": target.number, "versions": tuple(versions)})

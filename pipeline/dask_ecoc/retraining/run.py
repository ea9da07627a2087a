"""One run on a model store: take the lease, see what changed, add a version, clear up, and leave a summary.

The pipeline is imported only when there is something to learn, so that an idle run answers quickly.
"""

import re
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from dask_ecoc.errors import DamagedFileError, EcocError, NotPromotedError, RunInProgressError, StorageError
from dask_ecoc.model.folder import ARRAY_NAME
from dask_ecoc.model.store_state import FORMAT, Lease, State, Version, create_store, leased, read_state
from dask_ecoc.retraining.changes import Given, Sources, list_inputs
from dask_ecoc.retraining.versions import (
    WORK,
    Record,
    Tolerance,
    add_version,
    draft_version,
    read_record,
    verify_model,
    work_of,
)
from dask_ecoc.settings.job import ClusterSettings
from dask_ecoc.settings.manifest import Manifest, StoreSettings
from dask_ecoc.storage.backends import DRAFT_NAME
from dask_ecoc.storage.documents import DocumentFolder
from dask_ecoc.storage.files import absolute, shown
from dask_ecoc.storage.secrets import redacted
from dask_ecoc.storage.work import WORK_NAME

if TYPE_CHECKING:
    from dask_ecoc.runtime.placement import Listed
    from dask_ecoc.runtime.runner import Runner

Place = Callable[[ClusterSettings, str, "Listed"], AbstractContextManager["Runner"]]  # by work folder and inputs
Result = Literal["promoted", "rejected", "unchanged", "busy", "failed", "interrupted"]

INTERRUPTED = 130
RUNS = "runs"
SUMMARIES_KEPT = 1000
_FILES_PER_CHECK = 500
# What runs write to a store. Any other file there is a user's, and stays.
_DOCUMENT = r"(record|checkpoint|rows|model|run)\.json"
_KEPT_ROWS = r"held-\d+\.parquet|ledger-\d+\.npy"
_VERSION_FILE = re.compile(
    rf"versions/\d{{4,}}-[\w-]+/(model/|rows/)?({_DOCUMENT}|{_KEPT_ROWS}|{ARRAY_NAME.pattern}|{DRAFT_NAME})"
)
_SUMMARY_FILE = re.compile(rf"{RUNS}/(\d{{8}}T\d{{6}}-[0-9a-f]+\.json|{DRAFT_NAME})")


def _new_run() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


class Summary(BaseModel):
    """What a run did. It is filled in as the run goes."""

    format: int = FORMAT
    run: str = Field(default_factory=_new_run)
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    result: Result = "failed"
    exit_code: int = 1
    message: str = ""
    version: int | None = None  # the one that this run made, or that had these inputs already
    current: int | None = None
    start: Literal["full", "warm"] | None = None
    reason: str | None = None  # why that kind of start
    unjudged: str | None = None  # why the version was promoted without a comparison, if it was
    lost_classes: int | None = None  # that the version before it had; None if there was none to compare with
    metrics: dict[str, Any] = {}
    seconds: dict[str, float] = {}
    stages: dict[str, dict[str, float]] = {}
    notes: list[str] = []

    def end(self, result: Result, exit_code: int, message: str) -> None:
        self.result = result
        self.exit_code = exit_code
        self.message = message


def retrain(manifest: Manifest, policy: StoreSettings, summary: Summary, place: Place) -> None:
    """Fill in `summary` and store it, whatever happens. Raises NotPromotedError if the newest model does not serve."""
    files = DocumentFolder(absolute(manifest.out))
    is_ours = False
    try:
        create_store(files)
        is_ours = True
        with leased(files, summary.run, policy.lease_seconds) as lease:
            _Run(manifest, policy, files, lease, summary, read_state(files)).go(place)
    except KeyboardInterrupt:
        summary.end("interrupted", INTERRUPTED, "interrupted")
        raise
    except Exception as error:
        code = error.exit_code if isinstance(error, EcocError) else 1
        summary.end("busy" if isinstance(error, RunInProgressError) else "failed", code, redacted(str(error)))
        raise
    finally:
        summary.seconds["total"] = (datetime.now(UTC) - summary.started).total_seconds()
        if is_ours:
            with suppress(StorageError):  # the outcome matters more than its copy
                files.write(f"{RUNS}/{summary.run}.json", summary)
    if summary.exit_code:
        raise NotPromotedError(summary.message)


@dataclass
class _Run:
    manifest: Manifest
    policy: StoreSettings
    files: DocumentFolder
    lease: Lease
    summary: Summary
    state: State

    def go(self, place: Place) -> None:
        self.summary.current = self.state.current
        sources = list_inputs(self.manifest, self.summary.run)
        given = Given.of(self.manifest, sources)
        if not self._is_known(given):
            self._learn(sources, given, place)
        try:
            remove_old(self.lease, keep=self.policy.keep, grace=timedelta(hours=self.policy.grace_hours))
        except (StorageError, RunInProgressError) as error:
            self.summary.notes.append(f"old files are left for the next run to remove: {error}")

    def _is_known(self, given: Given) -> bool:
        """Whether the current or the newest version was made from the same. If so, the summary has the answer."""
        current = self.state.version(self.state.current)
        for version in filter(None, [current, *self.state.versions[-1:]]):
            record = read_record(self.files, version)
            if not (record and given.repeats(record.given)):
                continue
            if version != current and record.objection and record.tolerance not in (None, Tolerance.of(self.policy)):
                continue  # the user has answered the rejection
            if version != current and record.objection and record.start == "warm":
                continue  # release 0.2.0 did not go on to try a full run
            try:
                if current:
                    verify_model(self.files.url(current.model))
            except DamagedFileError:
                if version == current:
                    return False
                raise  # to train would be to undo a rollback or a rejection
            self._answer(version, record, "nothing changed since")
            if not self.summary.exit_code:
                self.summary.result = "unchanged"
            return True
        return False

    def _learn(self, sources: Sources, given: Given, place: Place) -> None:
        placed = place(self.manifest.cluster, self.files.url(WORK), list(sources.values()))  # before the slow imports
        from dask_ecoc.recipes.unused import refuse_unused
        from dask_ecoc.retraining.candidate import Candidate

        refuse_unused(self.manifest.model, self.manifest.input.multi_label)
        version = self.state.version(self.state.current)
        draft = draft_version(self.files, self.summary.run)
        before = read_record(self.files, version) if version else None
        with placed as runner:
            runner.guards.append(self.lease.check)
            for each in self.state.versions:
                runner.kept.update(f"{runner.work}/{name}" for name in work_of(self.files, each))
            candidate = Candidate(runner, self.manifest, self.policy, self.files, draft, version, before)

            def pipeline() -> Record | None:
                parsed = candidate.read(sources, given)
                if self._is_known(parsed):
                    return None
                hashed = candidate.hash_rows(parsed)
                return None if self._is_known(hashed) else candidate.train(self.summary.run, hashed)

            try:
                record = runner.repairing(pipeline)
            except StorageError:
                runner.close()  # or a task could go on writing the model
                with suppress(StorageError):  # on a full disk, half a model takes the room that the next attempt needs
                    self.files.remove(self.files.names(draft.folder))
                raise
            finally:
                self.summary.stages = runner.stages()
                self.summary.notes = list(runner.notes)
                self.summary.seconds = dict(candidate.seconds)
        if record:
            self.state = add_version(self.lease, draft, record, promote=not record.objection)
            self.summary.start, self.summary.reason = record.start, record.reason
            self._answer(self.state.versions[-1], record, "made")

    def _answer(self, version: Version, record: Record, lead: str) -> None:
        summary = self.summary
        lead = f"{lead} version {version.number}"
        summary.version = version.number
        summary.current = self.state.current
        summary.metrics = record.metrics
        summary.lost_classes = record.lost_classes
        if version.number == self.state.current:
            summary.unjudged = record.unjudged
            remark = f"; it was promoted unjudged, because {record.unjudged}" if record.unjudged else ""
            summary.end("promoted", 0, f"{lead}, which is current{remark}")
        elif version.verdict == "promoted":
            summary.end("promoted", 0, f"{lead}; version {self.state.current} is current since a rollback")
        else:
            why = record.objection or "the current version was changed by hand during its run"
            accept = redacted(f"ecoc promote {shown(absolute(self.manifest.out))} {version.number}")
            message = (
                f"{lead}, which was not promoted: {why}. Version {self.state.current} is still current. "
                f"Check the input and the settings. If the change is intended, accept it with `{accept}`"
            )
            summary.end("rejected", NotPromotedError.exit_code, message)


def remove_old(lease: Lease, *, keep: int, grace: timedelta) -> None:
    """Delete all but the current version, the newest `keep`, and those that a reader may have begun within `grace`.

    Work files go too, except those that the checkpoint of a remaining version names.
    """
    files = lease.files
    cutoff = datetime.now(UTC) - grace

    def forget(state: State) -> State:
        kept = [
            version
            for version in state.versions
            if version.number == state.current
            or version in state.versions[-keep:]
            or (version.retired or version.created) > cutoff
        ]
        return state.model_copy(update={"versions": tuple(kept)})

    # Listing comes first: what a later run writes while this one is paused must never be taken for rubbish.
    version_files = [name for name in files.names("versions") if _VERSION_FILE.fullmatch(name)]
    work_files = [name for name in files.names(WORK) if WORK_NAME.fullmatch(name.removeprefix(f"{WORK}/"))]
    remaining = lease.change_state(forget).versions
    folders = tuple(f"{version.folder}/" for version in remaining)
    needed = {f"{WORK}/{name}" for version in remaining for name in work_of(files, version)}
    rubbish = [name for name in version_files if not name.startswith(folders)]
    rubbish += [name for name in work_files if not {name, name.rpartition("/")[0]} & needed]
    rubbish.sort(key=lambda name: not name.endswith(".json"))  # a marker must not outlive the files that it vouches for
    rubbish += [name for name in files.names(RUNS) if _SUMMARY_FILE.fullmatch(name)][:-SUMMARIES_KEPT]
    for start in range(0, len(rubbish), _FILES_PER_CHECK):
        lease.check()
        files.remove(rubbish[start : start + _FILES_PER_CHECK])

"""Clearing old versions and work files out of a store."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

from dask_ecoc.model.store_state import State, Version
from dask_ecoc.retraining.lease import Lease
from dask_ecoc.retraining.summary import RUNS
from dask_ecoc.storage.documents import DocumentFolder

WORK = "work"
SUMMARIES_KEPT = 1000
_FILES_PER_CHECK = 500


def remove_old(
    files: DocumentFolder, lease: Lease, *, keep: int, grace: timedelta, work_of: Callable[[Version], Iterable[str]]
) -> None:
    """Delete all but the current version, the newest `keep`, and those that a reader may have begun within `grace`.

    Work files go too, except the files and folders in the work folder that `work_of` names for a remaining version.
    """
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
    version_files, work_files = files.names("versions"), files.names(WORK)
    remaining = lease.change_state(forget).versions
    folders = tuple(f"{version.folder}/" for version in remaining)
    needed = {f"{WORK}/{name}" for version in remaining for name in work_of(version)}
    rubbish = [name for name in version_files if not name.startswith(folders)]
    rubbish += [name for name in work_files if not {name, name.rpartition("/")[0]} & needed]
    rubbish.sort(key=lambda name: not name.endswith(".json"))  # a marker must not outlive the files that it vouches for
    rubbish += files.names(RUNS)[:-SUMMARIES_KEPT]
    for start in range(0, len(rubbish), _FILES_PER_CHECK):
        lease.check()
        files.remove(rubbish[start : start + _FILES_PER_CHECK])

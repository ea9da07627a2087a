"""What a store's current version changed, for its report."""

from typing import Any

from dask_ecoc.model.store_state import read_state
from dask_ecoc.retraining.versions import Record, open_store, read_record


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

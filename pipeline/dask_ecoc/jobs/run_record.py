"""Write the record of a run beside its model, within what `max_size` leaves of the folder."""

import json
from copy import deepcopy
from typing import Any

from dask_ecoc.model import folder

_SHORTENED = "this record is shortened, to keep the folder within max_size"


def write_record(url: str, run: dict[str, Any], limit: int | None) -> None:
    """Write `run.json`. Its lists grow with the labels, the columns and the notes, so they give way to a limit."""
    if limit:
        description = folder.read_description(url)
        room = limit - folder.size_in_bytes(description) - json_bytes(description)
        if room < json_bytes(run):
            run = _shortened(run, room)
    folder.write_run(url, run)


def json_bytes(value: Any) -> int:
    """The size of a value, as a model's folder stores it."""
    return len(json.dumps(value, indent=1))


def _shortened(run: dict[str, Any], room: int) -> dict[str, Any]:
    """Shorten the longest list until the record fits. Confusions go from the rarest on, and columns all together."""
    run = deepcopy(run)
    run["notes"].insert(0, _SHORTENED)
    measured = [run[name] for name in ("validation", "test") if name in run]
    columns = [each.get("column_errors", []) for each in measured]
    lists = [
        run["notes"],
        *(each.get(name, []) for each in measured for name in ("confusions", "worst_classes")),
        *columns,
    ]
    while json_bytes(run) > room and any(lists):
        longest = max(lists, key=json_bytes)
        del longest[0 if longest in columns else -1 :]
    return run

"""Publish: copy results out of the work folder. `attempt` is new in each run, since the destination may be gone."""

from typing import Any

from dask_ecoc.model.folder import write_part
from dask_ecoc.model.parts import load_part
from dask_ecoc.outputs import write_predictions
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage


@stage("save")
def save_part(work: Work, part: File, url: str, attempt: str) -> dict[str, Any]:
    return write_part(url, load_part(part))


@stage("save")
def save_predictions(work: Work, parts: list[File], url: str, top: int, with_ids: bool, attempt: str) -> None:
    write_predictions(parts, url, top, with_ids)

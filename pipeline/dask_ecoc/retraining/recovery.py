"""Work out the kept rows of a version that release 0.1.0 made, from the parsed rows that its checkpoint preserves."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.errors import DamagedFileError
from dask_ecoc.model.store_state import Version
from dask_ecoc.retraining.comparison import compare
from dask_ecoc.retraining.gate_rows import hold_back
from dask_ecoc.retraining.kept_rows import KeptRows, are_whole
from dask_ecoc.retraining.retention import WORK
from dask_ecoc.retraining.versions import Record, work_of
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.documents import Document, DocumentFolder
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import MARKER, Work, stage

_LEAST_DISTINCT = 0.25  # of the rows that it should have held back


class _ParseMarker(Document):
    parts: list[RowFile]


def recover_kept_rows(
    runner: Runner, files: DocumentFolder, version: Version, record: Record, run: str
) -> KeptRows | None:
    """Gives None if the parsed rows are gone, or if repeated ids or rows left the version no fair sample to keep."""
    known = _parsed_parts(files, version)
    checksums = record.given.parts["train"]
    if not known.keys() >= set(checksums):
        return None
    rows = Parsed([known[checksum] for checksum in checksums])
    stored = [part.file for part in rows.parts]
    if not are_whole(runner, stored, run):
        return None
    held = hold_back(runner, stored, record.gate_share)
    distinct = sum(runner.result([runner.submit(count_draws, file) for file in held]))
    if distinct < _LEAST_DISTINCT * record.gate_share * record.rows:
        return None
    return KeptRows(record.gate_share, held, compare(runner, rows, [], share=0).ledger)


def _parsed_parts(files: DocumentFolder, version: Version) -> dict[str, RowFile]:
    """Read the markers of the version's parse tasks, and give their parts by checksum, where the store is now."""
    parts = {}
    for folder in [f"{WORK}/{name}" for name in work_of(files, version) if name.startswith("parse/")]:
        with suppress(DamagedFileError):  # the marker of a task that planned blocks reads as damaged too
            marker = files.read(f"{folder}/{MARKER}", _ParseMarker)
            for part in marker.parts if marker else []:
                url = files.url(f"{folder}/{part.file.url.rpartition('/')[2]}")
                parts[part.file.checksum] = replace(part, file=replace(part.file, url=url))
    return parts


@stage("gate")
def count_draws(work: Work, held: File) -> int:
    return len(np.unique(read_table(held)["draw"].to_numpy()))

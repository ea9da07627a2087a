"""The rows that a version holds back from training and calibration, and those among them that can judge two versions.

A version keeps them in its own folder, with a ledger of all its rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.dataset.draws import DRAWS, content_of, ids_of
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.parse import store_rows
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.errors import DamagedFileError
from dask_ecoc.features.keys import hashes
from dask_ecoc.jobs.saved_model import SavedModel, model_classes
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.label_sets import LabelSets, is_known
from dask_ecoc.model.store_state import Version
from dask_ecoc.readers.rename_table import renamed_rows
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.documents import Document, DocumentFolder
from dask_ecoc.storage.files import File, write
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage

_INDEX = "rows.json"

_ROWS = 5000
_SHARES = (0.001, 0.05)
_MOST_PARTS_A_TASK = 16


@dataclass(frozen=True)
class KeptRows:
    share: float  # of the draws, which were held back
    held: list[File]  # the rows with those draws
    ledger: list[File]  # by bucket


class _StoredFile(Document):
    name: str  # within the version's folder, so that a store can move
    size: int
    checksum: str


class _Index(Document):
    share: float
    held: list[_StoredFile]
    ledger: list[_StoredFile]


def write_kept_rows(runner: Runner, files: DocumentFolder, version: Version, kept: KeptRows) -> None:
    """Have the workers copy the files out of the work folder, and then list them."""

    def copied(sources: list[File], pattern: str) -> list[_StoredFile]:
        stored = [_StoredFile(name=pattern.format(n), size=f.size, checksum=f.checksum) for n, f in enumerate(sources)]
        urls = [files.url(f"{version.folder}/{each.name}") for each in stored]
        runner.result([runner.submit(copy_file, source, url) for source, url in zip(sources, urls)])
        return stored

    held = copied(kept.held, "rows/held-{}.parquet")
    ledger = copied(kept.ledger, "rows/ledger-{}.npy")
    files.write(f"{version.folder}/{_INDEX}", _Index(share=kept.share, held=held, ledger=ledger))


def read_kept_rows(runner: Runner, files: DocumentFolder, version: Version, run: str) -> KeptRows | None:
    """Find a version's kept rows. Gives None if it has none, or if any of their files is damaged."""

    def located(stored: list[_StoredFile]) -> list[File]:
        return [File(files.url(f"{version.folder}/{each.name}"), each.size, each.checksum) for each in stored]

    index = files.read_if_whole(f"{version.folder}/{_INDEX}", _Index)
    if index is None:
        return None
    kept = KeptRows(index.share, located(index.held), located(index.ledger))
    return kept if are_whole(runner, kept.held + kept.ledger, run) else None


def are_whole(runner: Runner, stored: list[File], run: str) -> bool:
    """Have the workers verify files that no task could make again."""
    return all(runner.result([runner.submit(is_whole, file, run) for file in stored]))


@stage("save")
def copy_file(work: Work, source: File, url: str) -> None:
    write(url, source.read())


@stage("gate")
def is_whole(work: Work, file: File, run: str) -> bool:
    """Verify a file. `run` keeps an earlier run's answer from being reused."""
    try:
        file.read()
    except DamagedFileError:
        return False
    return True


def default_share(rows: int) -> float:
    return min(max(_ROWS / rows, _SHARES[0]), _SHARES[1])


def hold_back(runner: Runner, parts: list[File], share: float) -> list[File]:
    """Collect the rows whose draws lie within `share`, in files no larger than about one part."""
    if not share:
        return []
    step = int(np.clip(1 / share, 1, _MOST_PARTS_A_TASK))
    tasks = [runner.submit(collect_rows, parts[first : first + step], share) for first in range(0, len(parts), step)]
    return [file for file in runner.result(tasks) if file]


def judging_rows(
    runner: Runner, held: list[File], models: list[SavedModel], share: float, *, shared_classes: bool = False
) -> Parsed:
    """Pick the held-back rows within `share` that no model had to learn, and if asked, whose class all of them have."""
    picked = runner.result([runner.submit(pick_rows, file, models, share, shared_classes) for file in held])
    return Parsed([part for parts in picked for part in parts])


def sample_rows(runner: Runner, rows: Parsed) -> Parsed:
    """Pick a few thousand rows of an input, learned or not."""
    share = min(_ROWS / rows.rows, 1.0)
    return judging_rows(runner, hold_back(runner, [part.file for part in rows.parts], share), [], share)


def without_held_back(runner: Runner, validation: Parsed, held: list[File]) -> Parsed | None:
    """Take the held-back rows out of a validation input, so that no version is calibrated on them."""
    if not held:
        return validation
    barred = runner.submit(list_identities, held)
    rewritten = runner.result([runner.submit(drop_rows, part, barred) for part in validation.parts])
    parts = [new or old for new, old in zip(rewritten, validation.parts)]
    rest = replace(validation, parts=[part for part in parts if part.rows])
    if dropped := validation.rows - rest.rows:
        runner.note(f"{dropped:,} of {validation.rows:,} validation rows are held back for the gate, and are not used")
    return rest if rest.parts else None


@stage("gate")
def collect_rows(work: Work, parts: list[File], share: float) -> File | None:
    rows = pa.concat_tables([_within(read_table(part), share) for part in parts], promote_options="permissive")
    return work.write_table(rows) if len(rows) else None


@stage("gate")
def pick_rows(work: Work, held: File, models: list[SavedModel], share: float, shared_classes: bool) -> list[RowFile]:
    rows = _within(read_table(held), share)
    for renaming in filter(None, (model.renaming for model in models)):  # the rows may be older than the table
        rows = renamed_rows(rows, read_table(renaming))
    draws = rows["draw"].to_numpy()
    usable = np.ones(len(rows), bool)
    for model in models:
        classes = model_classes(model)
        truth = LabelSets.of(classes.truth(rows["label"]))
        usable &= ~np.isin(draws, draws[truth.any(np.isin(truth.classes, classes.spared))])
        if shared_classes:
            usable &= is_known(truth)
    return store_rows(work, [rows.filter(usable).drop_columns("draw")])


@stage("gate")
def list_identities(work: Work, held: list[File]) -> File:
    return work.write_fields(identities=np.concatenate([_identities(read_table(file)) for file in held]))


@stage("gate")
def drop_rows(work: Work, part: RowFile, barred: File) -> RowFile | None:
    """Write a part again without the barred rows, unless it has none."""
    rows = read_table(part.file)
    rest = rows.filter(~np.isin(_identities(rows), read_fields(barred)["identities"]))
    if len(rest) == len(rows):
        return None
    return replace(part, file=work.write_table(rest) if len(rest) else part.file, rows=len(rest))


def _within(rows: pa.Table, share: float) -> pa.Table:
    draws = rows["draw"].to_numpy().astype(np.int64)
    return rows.filter((draws < int(share * DRAWS)) & (rows["weight"].to_numpy() > 0))


def _identities(rows: pa.Table) -> Array:
    return hashes(pc.binary_join_element_wise(ids_of(rows), content_of(rows), b"\0", null_handling="replace"))

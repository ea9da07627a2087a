"""Make the model's table of repeated rows: those that one label has twice, or whose labels differ in weight."""

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.copies import read_entries
from dask_ecoc.features.keys import numbered
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.repeats import ENTRY_BYTES, Repeats
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

SIZE_SHARE = 0.02  # of `max_size`, that the table may take
_MOST_ENTRIES = 1 << 18


def remember(
    runner: Runner, by_bucket: list[list[File]], table: ClassTable, max_size: int | None
) -> Pending[File | None]:
    """Make the part, if any row repeats."""
    most = min(_MOST_ENTRIES, int(SIZE_SHARE * max_size) // ENTRY_BYTES) if max_size else _MOST_ENTRIES
    counted = [runner.submit(count_votes, pieces, most) for pieces in by_bucket]
    return runner.submit(join_votes, counted, table, most)


@stage("census")
def count_votes(work: Work, pieces: list[File], most: int) -> File:
    """Count the votes for each label of one bucket's repeated rows."""
    entries = read_entries(pieces)
    row_of = numbered(entries["exact"])[1]
    entries = entries[np.bincount(row_of)[row_of] > 1]
    row_of = numbered(entries["exact"])[1]
    _, firsts, pair_of, copies = np.unique(entries["exact"] ^ entries["label"], True, True, True)
    weights = np.bincount(pair_of, entries["weight"])
    rows = row_of[firsts]
    votes = weights * np.bincount(row_of)[rows] / np.bincount(rows, weights)[rows]
    # Labels that each have the row once, and with the same weight, say nothing of which will have it next.
    is_telling = np.bincount(rows, (copies > 1) | (np.abs(votes - 1) > 1e-6))[rows] > 0
    found = {"keys": entries["exact"][firsts], "labels": entries["label"][firsts], "votes": votes.astype(np.float32)}
    return work.write_fields(**_best({name: each[is_telling] for name, each in found.items()}, most))


@stage("census")
def join_votes(work: Work, counted: list[File], table: ClassTable, most: int) -> File | None:
    saved = [read_fields(file) for file in counted]
    found = _best({name: np.concatenate([each[name] for each in saved]) for name in saved[0]}, most)
    if not len(found["keys"]):
        return None
    classes = table.read().by_hash.find(found["labels"])
    order = np.lexsort([classes, -found["votes"], found["keys"]])
    return Repeats(found["keys"][order], classes[order], found["votes"][order]).save(work)


def _best(found: dict[str, Array], most: int) -> dict[str, Array]:
    """Keep whole rows, within `most` entries: first those whose labels differ, and then those with the most copies."""
    keys, row_of, labels = np.unique(found["keys"], return_inverse=True, return_counts=True)
    order = np.lexsort([keys, -np.bincount(row_of, found["votes"]), labels == 1])
    is_kept = np.zeros(len(keys), bool)
    is_kept[order[np.cumsum(labels[order]) <= most]] = True
    return {name: each[is_kept[row_of]] for name, each in found.items()}

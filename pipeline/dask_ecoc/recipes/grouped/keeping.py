"""Make the part that keeps training rows as precedents, with a task for each shard."""

import numpy as np

from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.model.kinds import load_as
from dask_ecoc.recipes.grouped.packed import CLASS_BYTES, ENTRY_BYTES, PackedProfiles
from dask_ecoc.recipes.grouped.precedents import Precedents
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.similarity.profiles import Profiles
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

_MOST_ENTRIES = 1 << 21  # of all rows together
_ENTRIES_A_ROW = (32, 1024)
_LABEL_BYTES = 4


def entries_a_precedent(data: Data, room: int | None) -> int:
    """Choose how many features a kept row may have, within `room` bytes. 0 if the rows are too many to keep."""
    rows = data.classes.rows
    entries = _MOST_ENTRIES // rows
    if room is not None:
        spare = room - _LABEL_BYTES * data.classes.pairs - (CLASS_BYTES + 2) * rows
        entries = min(entries, spare // (2 * ENTRY_BYTES * rows))  # any entry may have a long gap
    least, most = _ENTRIES_A_ROW
    return min(entries, most) if entries >= least else 0


def make_precedents(runner: Runner, batches: list[list[Shard]], entries: int) -> list[Pending[File]]:
    """Make the part of the first batch of shards, that of the first two, and so on."""
    pieces: list[Pending[File]] = []
    parts = []
    for shards in batches:
        pieces += [runner.submit(keep_rows, shard, entries).output for shard in shards]
        parts.append(runner.submit(join_precedents, list(pieces)).output)
    runner.discard(pieces, after=parts)
    return parts


@stage("precedents")
def keep_rows(work: Work, shard: Shard, entries: int) -> File:
    rows = shard.read()
    numbers = np.arange(shard.rows, dtype=np.int32)
    ones = np.ones(shard.rows, np.float32)
    packed = PackedProfiles.of(Profiles.of(rows.features, numbers, ones, numbers, ones, entries, quantise=True))
    counts = rows.classes.lengths.astype(np.uint16)
    return Precedents(**packed.fields(), label_counts=counts, labels=rows.classes.classes).save(work)


@stage("precedents")
def join_precedents(work: Work, pieces: list[File]) -> File:
    return Precedents.joined([load_as(Precedents, piece) for piece in pieces]).save(work)

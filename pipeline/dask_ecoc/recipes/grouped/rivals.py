"""Index and rivals: the inverted index of the profiles, and the classes that it mistakes each training row for."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.heaps import NO_CLASS
from dask_ecoc.model.kinds import load_as
from dask_ecoc.recipes.grouped.examples import Pairs, cut_rows
from dask_ecoc.recipes.shared.class_blocks import own_rows
from dask_ecoc.recipes.shared.fitted import Rivalled
from dask_ecoc.recipes.shared.profiles import ProfileBlock, read_blocks
from dask_ecoc.similarity.index import Index
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_fields, read_fields
from dask_ecoc.storage.work import Work, stage

RIVALS = 12
_LATE_RIVALS = 2
_BUDGET = 1000  # postings read for a row
_MOST_RIVAL_ROWS = 4000  # of all shards, that one class learns from
_SPARE_RIVAL_ROWS = 8  # in each shard, so that chance alone does not cost a small class any


@dataclass(frozen=True)
class Paired:
    examples: list[File]  # by block of classes
    shard: Rivalled


@stage("index")
def make_index(work: Work, blocks: list[ProfileBlock]) -> File:
    """Index some consecutive blocks of profiles."""
    return Index.of_blocks(lambda: read_blocks(blocks)).save(work)


@stage("rivals")
def pair_rows(work: Work, shard: Shard, index: File, blocks: list[ProfileBlock], table: ClassTable) -> Paired:
    """Make each row an example for its own class, and for its rivals: the wrong classes that the index scores best."""
    rows = shard.read()
    rivals, scores = load_as(Index, index).search(rows.features, RIVALS + 1, _BUDGET)
    rivals[rivals == rows.classes[:, None]] = NO_CLASS
    own = np.where(own_rows(shard, rows, table)[0], rows.classes, NO_CLASS)
    floors = work.write_fields(floors=scores.min(axis=1))
    return Paired(_write_examples(work, rows, own, rivals, blocks, table), Rivalled(shard, floors))


@stage("rivals")
def pair_old_rows(work: Work, old: Rivalled, index: File, blocks: list[ProfileBlock], table: ClassTable) -> list[File]:
    """Make learned rows examples for those new classes that match them better than their weakest rival did."""
    rows = old.shard.read()
    floors = read_fields(old.floors)["floors"]
    rivals, _ = load_as(Index, index).search(rows.features, _LATE_RIVALS, _BUDGET // 10, floors)
    return _write_examples(work, rows, np.full(len(rivals), NO_CLASS, np.int32), rivals, blocks, table)


def _write_examples(
    work: Work, rows: Rows, own: Array, rivals: Array, blocks: list[ProfileBlock], table: ClassTable
) -> list[File]:
    most_rivals = ceil(_MOST_RIVAL_ROWS * len(own) / table.rows) + _SPARE_RIVAL_ROWS
    pairs = Pairs.of(own, rivals, rows.weights, table.count, most_rivals)
    return work.write_pieces([pack_fields(each._asdict()) for each in cut_rows(rows, pairs, read_blocks(blocks))])

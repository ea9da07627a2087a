"""Index and rivals: the inverted index of the profiles, and the classes that it mistakes each training row for."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.heaps import NO_CLASS
from dask_ecoc.model.classes import Classes
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.label_sets import LabelSets, hits_of
from dask_ecoc.recipes.grouped.experts import Pairs, cut_rows
from dask_ecoc.recipes.shared.class_blocks import own_rows
from dask_ecoc.recipes.shared.fitted import Rivalled
from dask_ecoc.recipes.shared.profiles import ProfileBlock, read_blocks
from dask_ecoc.similarity.index import Index
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_fields, read_fields
from dask_ecoc.storage.work import Work, stage

_LATE_RIVALS = 2  # that a learned row can gain in one warm start
_MOST_RIVALS = 20  # unless a row began with more
_LATE_BUDGET = 100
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
def pair_rows(
    work: Work, shard: Shard, index: File, blocks: list[ProfileBlock], table: ClassTable, listed: int
) -> tuple[list[File], File]:
    """Make each row an example for its own classes, and for its rivals: the others of the index's `listed` best.

    Gives the examples, and the file of the rivals.
    """
    rows = shard.read()
    rivals, scores = load_as(Index, index).search(rows.features, listed, _BUDGET)
    rivals[hits_of(rows.classes, rivals)] = NO_CLASS
    examples = _write_examples(work, rows, own_rows(rows, table)[0], rivals, blocks, table)
    return examples, work.write_fields(rivals=rivals, floors=scores.min(axis=1))


@stage("rivals")
def mark_gainers(work: Work, table: ClassTable, old: ClassTable) -> File:
    """Mark the classes that have more rows than they had. A last, unmarked place stands for NO_CLASS."""
    counts = table.read().counts
    before = np.pad(load_as(Classes, old.part).counts, (0, table.count - old.count))
    return work.write_fields(gained=np.append(counts > before, False))


@stage("rivals")
def pair_old_rows(
    work: Work, old: Rivalled, added_index: File, gainers: File, blocks: list[ProfileBlock], table: ClassTable
) -> Paired:
    """Make learned rows examples again, but only for the classes that have gained rows.

    Such a class becomes a row's rival if its added rows, which `added_index` has, match better than the weakest did.
    """
    rows = old.shard.read()
    saved = read_fields(old.file)
    late, _ = load_as(Index, added_index).search(rows.features, _LATE_RIVALS, _LATE_BUDGET, saved["floors"])
    late[hits_of(rows.classes, late)] = NO_CLASS
    rivals = _with_late(saved["rivals"], late)
    gained = read_fields(gainers)["gained"]
    own, _ = own_rows(rows, table)
    theirs = np.where(gained[rivals], rivals, NO_CLASS)
    examples = _write_examples(work, rows, own.only(gained[own.classes]), theirs, blocks, table)
    return Paired(examples, Rivalled(old.shard, work.write_fields(rivals=rivals, floors=saved["floors"])))


@kernel
def _with_late(rivals: Array, late: Array) -> Array:
    """List each row's late rivals and then its earlier ones, each once, as far as there is room."""
    most = max(_MOST_RIVALS, rivals.shape[1])
    merged = np.full((len(rivals), min(rivals.shape[1] + late.shape[1], most)), NO_CLASS, np.int32)
    for row in range(len(rivals)):
        count = 0
        for each in late[row]:
            if each != NO_CLASS and each not in rivals[row]:
                merged[row, count] = each
                count += 1
        for each in rivals[row]:
            if each != NO_CLASS and count < merged.shape[1]:
                merged[row, count] = each
                count += 1
    return merged


def _write_examples(
    work: Work, rows: Rows, own: LabelSets, rivals: Array, blocks: list[ProfileBlock], table: ClassTable
) -> list[File]:
    most_rivals = ceil(_MOST_RIVAL_ROWS * len(own) / table.rows) + _SPARE_RIVAL_ROWS
    pairs = Pairs.of(own, rivals, rows.weights, table.count, most_rivals)
    return work.write_pieces([pack_fields(each._asdict()) for each in cut_rows(rows, pairs, read_blocks(blocks))])

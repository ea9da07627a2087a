"""Profiles: each class's centroid and peak values, made by a task for each block of classes."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.model.classes import Classes
from dask_ecoc.model.kinds import load_as
from dask_ecoc.recipes.shared.examples import Rivals, gather_examples
from dask_ecoc.recipes.shared.sizing import block_values
from dask_ecoc.runtime.room import task_room
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.similarity.profiles import Profiles
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_TABLE_ENTRIES = 1 << 26  # shared equally between the classes, but each may have _LEAST_ENTRIES
_LEAST_ENTRIES = 2048


@dataclass(frozen=True)
class ClassBlock:
    """A task's share of the classes: every `count`th from `number` on, or those of them with rows in `touched_by`."""

    number: int
    count: int
    touched_by: list[Shard] | None = None


def class_blocks(
    runner: Runner,
    data: Data,
    *,
    partitions: int,
    classes_a_row: int,
    most_rows_a_class: int,
    touched_by: list[Shard] | None = None,
) -> list[ClassBlock]:
    """Cut the classes into at least `partitions` blocks, and enough that each one's rows fit in memory.

    Each class is learned by itself, so the number of blocks may follow the workers' memory.
    """
    count = data.classes.count
    row_values = data.features.values / data.classes.rows
    examples = min(data.classes.rows * classes_a_row, count * most_rows_a_class)
    if touched_by is not None:  # large classes are the likeliest to be touched
        examples = min(examples, 4 * examples * sum(each.rows for each in touched_by) // count)
    most = block_values(task_room(runner))
    needed = ceil(examples * row_values / most) if data.features.values > most / 2 else 1
    blocks = min(max(needed, partitions), count)
    return [ClassBlock(number, blocks, touched_by) for number in range(blocks)]


@stage("profiles")
def profile_block(work: Work, shards: list[Shard], table: ClassTable, block: ClassBlock, quantise: bool) -> File:
    """Make the profiles of one block of classes from their rows."""
    classes = np.arange(block.number, table.count, block.count, dtype=np.int32)
    if block.touched_by is not None:
        classes = np.intersect1d(classes, np.concatenate([shard.read().classes for shard in block.touched_by]))
    rows, owners, _, weights = gather_examples([Rivals(shard) for shard in shards], classes, table.count)
    sizes = load_as(Classes, table.part).counts[classes]
    most = max(_TABLE_ENTRIES // table.count, _LEAST_ENTRIES)
    return write_profiles(work, Profiles.of(rows, owners, weights, classes, sizes, most, quantise))


def write_profiles(work: Work, profiles: Profiles) -> File:
    return work.write_fields(**vars(profiles))


def read_profiles(file: File) -> Profiles:
    """Read a block of profiles, or the whole table that a model has as a part."""
    fields = read_fields(file)
    fields.pop("part", None)
    return Profiles(**fields)


def assembled(blocks: list[File]) -> Profiles:
    """Join blocks into a table of all classes. Where blocks share a class, the last one counts."""
    return Profiles.assemble(lambda: map(read_profiles, blocks))

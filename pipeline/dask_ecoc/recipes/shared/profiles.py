"""Profiles: each class's centroid and peak values, made and pruned by a task for each block of classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from dask_ecoc.dataset.census import ClassTable, Features
from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.dataset.shuffle import transposed
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import Array, largest_entries, row_lengths
from dask_ecoc.model.kinds import load_as
from dask_ecoc.recipes.shared.class_blocks import ClassBlock, deal_rows, read_dealt
from dask_ecoc.recipes.shared.sizing import LEAST_TABLE_ENTRIES, MOST_OWN_ROWS, entries_a_row, most_entries_a_class
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.signals import ProfileSignals
from dask_ecoc.settings.limits import LEAST_ROWS
from dask_ecoc.similarity.profiles import Pool, Profiles, pooled
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_LEAST_ENTRIES = 16  # that pruning leaves a class
_ROUNDING = 1.1  # of stored values, at most
_LONE_FEATURE = 0.5  # the worth of a feature that only one training row has, since few new rows will have it


@dataclass(frozen=True)
class ProfileBlock:
    """The profiles of a block of classes, in a file that also has `masses`: the length of each class's sum of rows."""

    file: File
    classes: ClassBlock
    entries: int

    def read(self) -> Profiles:
        return self.read_with_masses()[0]

    def read_with_masses(self) -> tuple[Profiles, Array]:
        fields = read_fields(self.file)
        masses = fields.pop("masses")
        return Profiles(**fields), masses


def write_block(work: Work, profiles: Profiles, masses: Array) -> ProfileBlock:
    classes = ClassBlock(int(profiles.classes[0]), int(profiles.classes[-1]) + 1)
    return ProfileBlock(work.write_fields(masses=masses, **vars(profiles)), classes, len(profiles.features))


def make_profiles(
    runner: Runner,
    data: Data,
    shards: list[Shard],
    blocks: list[ClassBlock],
    quantise: bool,
    old: Sequence[Pending[ProfileBlock]] = (),
) -> list[Pending[ProfileBlock]]:
    """Make each block's profiles from the rows of `shards`, and from the `old` profiles that the first blocks have."""
    dealt = [runner.submit(deal_rows, shard, data.classes, blocks) for shard in shards]
    return [
        runner.submit(grow_profiles, block, before, pieces, data.classes, data.features, quantise)
        for block, before, pieces in zip_longest(blocks, old, transposed(dealt, len(blocks)))
    ]


@stage("profiles")
def grow_profiles(
    work: Work,
    block: ClassBlock,
    old: ProfileBlock | None,
    pieces: list[File],
    table: ClassTable,
    features: Features,
    quantise: bool,
) -> ProfileBlock:
    """Add rows to a block's profiles, and prune them to as many entries as their rows support."""
    rows, owners, weights = read_dealt(pieces, features.width)
    sizes = _learned_rows(block, old, owners, table)
    before = Profiles.as_pool(*old.read_with_masses()) if old else Pool.empty(len(block))
    pool = pooled(rows, owners - block.first, weights, before)
    del rows, before
    shared = load_as(SparseFeaturiser, features.part).shared
    if table.multi_label:
        pool = _without_lone_features(pool, sizes, shared, weights.max(initial=0))

    most = most_entries_a_class(table.count)
    if np.diff(pool.starts).max() > most:
        pool = pool.only(largest_entries(pool.starts, pool.sums, most)[1])
    supported = entries_a_row(Shape.of(table, features)) * np.minimum(sizes, MOST_OWN_ROWS).sum()
    budget = int(max(supported, LEAST_TABLE_ENTRIES * sizes.sum() / table.memberships))
    if len(pool.features) > budget:
        pool = _pruned(pool, sizes, shared, budget)
    classes = np.arange(block.first, block.stop, dtype=np.int32)
    profiles = Profiles.of_pool(pool, features.width, classes, sizes, quantise)
    return write_block(work, profiles, row_lengths(pool.starts, pool.sums))


def _without_lone_features(pool: Pool, sizes: Array, shared: int, heaviest: float) -> Pool:
    """Drop the features that only one row has, which the profiles of its labels would give away by having in common.

    A very small label keeps them, since it has little else.
    """
    is_lone = (pool.features >= shared) & (pool.sums <= _ROUNDING * heaviest * pool.peaks)  # not just appended
    return pool.only(~is_lone | (sizes < LEAST_ROWS).repeat(np.diff(pool.starts)))


def _learned_rows(block: ClassBlock, old: ProfileBlock | None, added: Array, table: ClassTable) -> Array:
    """Count the rows behind each profile. Were held-out rows counted, a ranker would learn which classes lack one."""
    counted = table.read().counts[block.first : block.stop]
    learned = np.bincount(added - block.first, minlength=len(block)) + (old.read().sizes if old else 0)
    return np.where(counted > MOST_OWN_ROWS, counted, learned)  # a larger class gives only a sample


def entry_worth(starts: Array, features: Array, sums: Array, sizes: Array, shared: int) -> Array:
    """Rate entries across classes: by their centroid value, times the root of their class's rows.

    So the square of an entry's worth is its part in the squared error of all the rows' matches. Features from `shared`
    on were seen in one row.
    """
    factors = np.sqrt(sizes, dtype=np.float32) / np.maximum(row_lengths(starts, sums), np.float32(1e-20))
    worth: Array = sums * np.repeat(factors, np.diff(starts))
    return worth * (1 - np.float32(1 - _LONE_FEATURE) * (features >= shared))


def _pruned(pool: Pool, sizes: Array, shared: int, budget: int) -> Pool:
    """Keep the `budget` entries that are worth most, and a few of every class."""
    worth = entry_worth(pool.starts, pool.features, pool.sums, sizes, shared)
    _, best = largest_entries(np.array([0, len(worth)]), worth, budget)
    return pool.only(best | largest_entries(pool.starts, worth, _LEAST_ENTRIES)[1])


def read_blocks(blocks: Sequence[ProfileBlock]) -> Iterator[Profiles]:
    """Read blocks one at a time."""
    return (block.read() for block in blocks)


def assembled(blocks: Sequence[ProfileBlock]) -> Profiles:
    """Join consecutive blocks into one table."""
    return Profiles.joined(read_blocks(blocks))


@stage("profiles")
def join_profiles(work: Work, blocks: list[ProfileBlock]) -> File:
    """Join blocks of profiles into a part that is not packed."""
    return ProfileSignals(**vars(assembled(blocks))).save(work)

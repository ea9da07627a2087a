"""Cut the classes into blocks, and deal each shard's rows out to them, so that no shard is read once for each block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.draws import uniform
from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.kernels.arrays import Array, Csr, Sparse, csr, offsets_of, sparse
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.model.label_sets import LabelSets
from dask_ecoc.recipes.shared.sizing import BLOCK_VALUES, MOST_OWN_ROWS
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_fields, read_fields
from dask_ecoc.storage.work import Work, stage

VALUE_STEPS = 65535  # rows have unit length, so their values travel as 16-bit fractions


@dataclass(frozen=True)
class ClassBlock:
    """The classes from `first` up to `stop`."""

    first: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.first


def class_blocks(runner: Runner, data: Data, partitions: int, first: int = 0) -> list[ClassBlock]:
    """Cut the classes from `first` on into their share of `partitions` blocks, and enough for each to fit in memory."""
    most_rows = ceil(BLOCK_VALUES * data.classes.rows / data.features.values)
    return runner.result(runner.submit(plan_blocks, data.classes, first, partitions, most_rows))


@stage("profiles")
def plan_blocks(work: Work, table: ClassTable, first: int, partitions: int, most_rows: int) -> list[ClassBlock]:
    """Cut classes into blocks that have nearly equal numbers of rows to learn from."""
    rows = np.minimum(table.read().counts, MOST_OWN_ROWS)
    ends = np.cumsum(rows[first:])
    if not len(ends):
        return []
    count = ceil(max(ends[-1] / most_rows, partitions * ends[-1] / rows.sum()))
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, count) // count, "right")
    bounds = np.unique([0, *cuts, len(ends)]) + first
    return [ClassBlock(*pair) for pair in pairwise(bounds.tolist())]


def own_rows(rows: Rows, table: ClassTable) -> tuple[LabelSets, Array]:
    """Choose the rows that their own classes learn from: all, or a sample of a very large class.

    Gives each row's classes that do, and the chance that each had.
    """
    own = LabelSets.of(rows.classes)
    chances = np.minimum(MOST_OWN_ROWS / table.read().counts[own.classes], 1).astype(np.float32)
    chosen = uniform(rows.keys[own.rows], own.classes) < chances
    return own.only(chosen), chances[chosen]


@kernel
def _copy_rows(rows: Csr, order: Array, features: Array, steps: Array) -> None:
    starts, row_features, row_values = rows
    end = np.uint32(0)
    for row in order:
        first = starts[row]
        length = np.uint32(starts[row + 1] - first)
        for p in range(length):
            features[end + p] = row_features[first + p]
            steps[end + p] = np.int32(row_values[first + p] * np.float32(VALUE_STEPS - 1)) + 1
        end = np.uint32(end + length)


@stage("profiles")
def deal_rows(work: Work, shard: Shard, table: ClassTable, blocks: list[ClassBlock]) -> list[File]:
    """Write a shard's rows as one piece for each block. A sampled row's weight stands for those left out too."""
    rows = shard.read()
    own, chances = own_rows(rows, table)
    pairs = np.flatnonzero(own.classes >= blocks[0].first)
    pairs = pairs[np.argsort(own.classes[pairs], kind="stable")]
    order = own.rows[pairs]
    lengths = np.diff(rows.features.indptr)[order]
    starts = offsets_of(lengths)
    features = np.empty(starts[-1], np.uint32)
    steps = np.empty(starts[-1], np.uint16)
    _copy_rows(csr(rows.features), order, features, steps)
    classes = own.classes[pairs]
    weights = rows.weights[order] / chances[pairs]

    def piece(block: ClassBlock) -> dict[str, Array]:
        first, stop = np.searchsorted(classes, [block.first, block.stop])
        by_row = {"classes": classes[first:stop], "weights": weights[first:stop], "lengths": lengths[first:stop]}
        entries = slice(starts[first], starts[stop])
        return by_row | {"features": features[entries], "steps": steps[entries]}

    return work.write_pieces([pack_fields(piece(block)) for block in blocks])


def read_dealt(pieces: Sequence[File], width: int) -> tuple[Sparse, Array, Array]:
    """Join one block's pieces of every shard, into features, classes and weights."""
    joined = joined_fields(pieces)
    values = joined["steps"] * np.float32(1 / VALUE_STEPS)
    features = sparse(offsets_of(joined["lengths"]), joined["features"], values, width)
    return features, joined["classes"], joined["weights"]


def joined_fields(
    files: Sequence[File], *names: str, join: Callable[[list[Array]], Array] = np.concatenate
) -> dict[str, Array]:
    """Join the files' arrays of each name, end to end or by `join`. Without `names`, all their fields are arrays."""
    saved = [read_fields(file) for file in files]
    return {name: join([each[name] for each in saved]) for name in names or saved[0]}

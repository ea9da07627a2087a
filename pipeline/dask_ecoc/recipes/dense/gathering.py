"""Gather the statistics of dense shards in a few large tasks, and find similar classes from them."""

from dataclasses import dataclass
from math import ceil, sqrt

from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.recipes.bch.similarity import Edges
from dask_ecoc.recipes.dense import sizing
from dask_ecoc.recipes.dense.stages.similarity import similar_means, sketch_means
from dask_ecoc.recipes.dense.stages.statistics import accumulate, merge_sums
from dask_ecoc.runtime.room import task_room
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import File

_CLASSES_A_SEARCH = 4096
_MOST_PARTITIONS = 256
_ROWS_TO_SUMS = 8  # a task of a large input reads this many times the bytes that it writes


@dataclass(frozen=True)
class Statistics:
    grams: list[Pending[File]]  # pieces of X'X, which add up
    blocks: list[Pending[File]]  # sums of rows, by block of classes


def gather_statistics(runner: Runner, shards: list[Shard], classes: int, partitions: int | None = None) -> Statistics:
    """Sum X'X and each class's rows. A task takes many shards, because its sums are large.

    If the sums of all classes do not fit in a worker, further tasks read the same shards for the other classes. Each
    sum is still added up in the same order, so the workers' memory has no effect on the model.
    """
    width = shards[0].width
    blocks = spans(classes, ceil(4 * classes * width / sizing.BLOCK_BYTES))
    at_once = sizing.blocks_at_once(task_room(runner), width)
    pieces = []
    for some in shard_groups(shards, partitions or _partitions(row_count(shards), classes, width)):
        summed = [
            runner.submit(accumulate, some, blocks[first : first + at_once], with_gram=first == 0).output
            for first in range(0, len(blocks), at_once)
        ]
        sums = [summed[i // at_once].blocks[i % at_once] for i in range(len(blocks))]
        pieces.append(Statistics([summed[0].grams[0]], sums))
    return merged_statistics(runner, pieces)


def merged_statistics(runner: Runner, pieces: list[Statistics]) -> Statistics:
    """Add up the statistics of different rows."""
    if len(pieces) == 1:
        return pieces[0]
    blocks = [runner.submit(merge_sums, list(each)).output for each in zip(*(piece.blocks for piece in pieces))]
    return Statistics([gram for piece in pieces for gram in piece.grams], blocks)


def dense_edges(runner: Runner, data: Data, settings: Settings) -> list[Pending[Edges]]:
    """Find similar and dissimilar classes by their dense means, for the assignment of a code's words."""
    classes = data.classes.count
    blocks = gather_statistics(runner, data.shards, classes, settings.partitions).blocks
    sketch = runner.submit(sketch_means, blocks, classes, data.features.width, settings.seed).output
    pieces = spans(classes, ceil(classes / _CLASSES_A_SEARCH))
    return [runner.submit(similar_means, sketch, span, settings.seed).output for span in pieces]


def row_count(shards: list[Shard]) -> int:
    return sum(each.rows for each in shards)


def shard_groups(shards: list[Shard], count: int) -> list[list[Shard]]:
    """Cut shards into at most `count` runs, with about as many rows in each."""
    groups: list[list[Shard]] = [[] for _ in range(count)]
    before = 0
    total = row_count(shards)
    for shard in shards:
        groups[(2 * before + shard.rows) * count // (2 * total)].append(shard)
        before += shard.rows
    return [group for group in groups if group]


def _partitions(rows: int, classes: int, width: int) -> int:
    ratio = rows / (classes + width)
    return min(2 * max(round(sqrt(ratio) / 2), round(ratio / _ROWS_TO_SUMS / 2), 1), _MOST_PARTITIONS)

"""The weights of a block of columns, as tasks that train on streamed shards pass them on.

A task leaves its weights as they are saved, with AdaGrad's sums, and a later task can go on from there.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.learners.sgd import ColumnBlock
from dask_ecoc.model.scorer import LinearScorer, restore_weights, stored_weights
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage


@dataclass(frozen=True)
class Schedule:
    """How a block of columns is trained."""

    features: int  # the commonest features, which get weights
    passes: int
    rate: float | None  # None leaves Vowpal Wabbit its own
    quantise: bool
    caution: float = 0  # added to where AdaGrad's sums start, so that rare features take smaller steps


def stream_rows(shards: list[Shard], passes: int, seed: int) -> Iterator[Rows]:
    """Read the shards pass after pass. Each seed has its own order, so that segments favour different last rows."""
    rng = np.random.default_rng(seed)
    for number in range(passes):
        for place in rng.permutation(len(shards)):
            rows = shards[place].read()
            yield rows.take(rng.permutation(len(rows.classes))) if number else rows


def starting_block(
    earlier: File | None, features: int, columns: int, first: int = 0, caution: float = 0
) -> ColumnBlock:
    """Give zero weights, or those that an `earlier` task left for the features from `first` on."""
    block = ColumnBlock.empty(features, columns)
    block.history += caution
    if earlier:
        saved = read_fields(earlier)
        weights, scales, history = (saved[name][first : first + features] for name in ("weights", "scales", "history"))
        restore_weights(weights, scales, block.weights)
        block.history[: len(history)] = history
        block.biases = saved["biases"].copy()
        block.bias_history = saved["bias_history"].copy()
    return block


def save_block(work: Work, block: ColumnBlock, quantise: bool) -> File:
    weights, scales = stored_weights(block.weights, quantise)
    return work.write_fields(**vars(block) | {"weights": weights, "scales": scales})


@stage("train")
def join_blocks(work: Work, blocks: list[File], columns: int | None) -> File:
    """Join trained blocks into the scorer. Without `columns`, it gives the padding of every block too."""
    saved = [read_fields(file) for file in blocks]
    weights, scales, biases = (np.stack([each[name] for each in saved]) for name in ("weights", "scales", "biases"))
    return LinearScorer(weights, scales, biases.ravel()[:columns]).save(work)

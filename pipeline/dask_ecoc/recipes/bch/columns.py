"""Train: a block of independent columns from streamed shards, by AdaGrad or by Vowpal Wabbit."""

import numpy as np

from dask_ecoc.codes.decoder import ClassCode
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.learners import vw
from dask_ecoc.learners.linear import padded
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.scorer import LinearScorer
from dask_ecoc.recipes.shared.weights import Schedule, save_block, starting_block, stream_rows
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage


def _padded_targets(decoder_file: File, span: range, width: int) -> Array:
    targets = load_as(ClassCode, decoder_file).targets(span)
    return np.pad(targets, ((0, 0), (0, padded(width) - len(span))))


@stage("train")
def train_sgd(
    work: Work,
    shards: list[Shard],
    decoder_file: File,
    span: range,
    width: int,
    loss: str,
    schedule: Schedule,
    earlier: File | None,
) -> File:
    """Train the columns in `span`, as a block `width` wide, from zero or from the weights of an `earlier` task."""
    targets = _padded_targets(decoder_file, span, width)
    block = starting_block(earlier, schedule.features, width)
    for rows in stream_rows(shards, schedule.passes, span.start):
        block.learn(rows.features, rows.classes, rows.weights, targets, loss, schedule.rate or 0)
    return save_block(work, block, schedule.quantise)


@stage("train")
def train_vw(work: Work, shards: list[Shard], decoder_file: File, span: range, loss: str, schedule: Schedule) -> File:
    """Train the columns in `span` with Vowpal Wabbit. Weights stay float32, so that the model gives its own scores."""
    options = vw.arguments(schedule.features, loss, schedule.passes, schedule.rate)
    weights, biases = vw.train_columns(
        (rows[:3] for rows in stream_rows(shards, 1, 0)),
        load_as(ClassCode, decoder_file).targets(span),
        schedule.features,
        options,
    )
    return work.write_fields(weights=weights, biases=biases)


@stage("train")
def join_vw(work: Work, pieces: list[File]) -> File:
    """Join Vowpal Wabbit's columns into the scorer."""
    saved = [read_fields(file) for file in pieces]
    biases = np.concatenate([each["biases"] for each in saved])
    weights = np.zeros((1, len(saved[0]["weights"]), padded(len(biases))), np.float32)
    np.concatenate([each["weights"] for each in saved], axis=1, out=weights[0, :, : len(biases)])
    return LinearScorer(weights, np.ones(weights.shape[:2], np.float32), biases).save(work)

"""Train: the weights of a segment or of a block of columns, from streamed shards.

A task leaves its weights as they are saved, with AdaGrad's sums, and a later task can go on from there.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.kernels.arrays import Array, csr
from dask_ecoc.learners import vw
from dask_ecoc.learners.linear import padded
from dask_ecoc.learners.sgd import ColumnBlock
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.scorer import LinearScorer, restore_weights, stored_weights
from dask_ecoc.recipes.grouped.decoder import word_offsets
from dask_ecoc.recipes.grouped.softmax import softmax_pass
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_MERGE_POWER = 0.75


@dataclass(frozen=True)
class Schedule:
    features: int  # the commonest features, which get weights
    passes: int
    rate: float | None  # None leaves Vowpal Wabbit its own
    quantise: bool


def _stream(shards: list[Shard], passes: int, seed: int) -> Iterator[Rows]:
    """Each seed has its own order of shards, so that segments do not all favour the same last rows."""
    rng = np.random.default_rng(seed)
    for number in range(passes):
        for place in rng.permutation(len(shards)):
            rows = shards[place].read()
            yield rows.take(rng.permutation(len(rows.classes))) if number else rows


def _start(earlier: File | None, features: int, columns: int, first: int = 0) -> ColumnBlock:
    block = ColumnBlock.empty(features, columns)
    if earlier:
        saved = read_fields(earlier)
        weights, scales, history = (saved[name][first : first + features] for name in ("weights", "scales", "history"))
        restore_weights(weights, scales, block.weights)
        block.history[: len(history)] = history
        block.biases, block.bias_history = saved["biases"].copy(), saved["bias_history"].copy()
    return block


def _save(work: Work, block: ColumnBlock, quantise: bool) -> File:
    weights, scales = stored_weights(block.weights, quantise)
    return work.write_fields(**vars(block) | {"weights": weights, "scales": scales})


@stage("train")
def train_segment(
    work: Work, shards: list[Shard], decoder_file: File, segment: int, schedule: Schedule, earlier: File | None
) -> File:
    decoder = load_part(decoder_file)
    messages, block = decoder.messages[:, segment], _start(earlier, schedule.features, len(decoder.masks))
    plan, offsets, rate = decoder.plan, word_offsets(messages, decoder.bits), np.float32(schedule.rate)
    for rows in _stream(shards, schedule.passes, int(decoder_file.checksum, 16)):
        softmax_pass(
            csr(rows.features), messages[rows.classes], rows.weights, plan, offsets, block.weights, block.history, rate
        )
    return _save(work, block, schedule.quantise)


@stage("train")
def merge_weights(work: Work, earlier: File | None, partitions: list[File], span: range, quantise: bool) -> File:
    """Some features' weights, from row partitions that went on from `earlier` apart.

    A power of 1 would average their changes by how much each has learned, which suits common features. A power of 1/2
    gives what one pass over all rows would have, if the rows do not interact, which suits rare ones.
    """
    saved, some = [read_fields(file) for file in partitions], slice(span.start, span.stop)
    block = _start(earlier, len(span), saved[0]["weights"].shape[1], span.start)
    learned = np.maximum([each["history"][some] - block.history for each in saved], 0)
    shares = (learned / np.maximum(learned.sum(axis=0), 1e-30)) ** _MERGE_POWER
    block.history += learned.sum(axis=0)
    block.weights *= 1 - shares.sum(axis=0)[:, None]
    for each, share in zip(saved, shares):
        block.weights += each["weights"][some] * (each["scales"][some] * share)[:, None]
    return _save(work, block, quantise)


@stage("train")
def join_weights(work: Work, spans: list[File]) -> File:
    saved = [read_fields(file) for file in spans]
    joined = {name: np.concatenate([each[name] for each in saved]) for name in ("weights", "scales", "history")}
    return work.write_fields(**saved[0] | joined)


def _padded_targets(decoder_file: File, span: range, width: int) -> Array:
    targets = load_part(decoder_file).targets(span)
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
    """The columns in `span`, as a block `width` wide."""
    targets, block = _padded_targets(decoder_file, span, width), _start(earlier, schedule.features, width)
    for rows in _stream(shards, schedule.passes, span.start):
        block.learn(*rows, targets, loss, schedule.rate or 0)
    return _save(work, block, schedule.quantise)


@stage("train")
def train_vw(work: Work, shards: list[Shard], decoder_file: File, span: range, loss: str, schedule: Schedule) -> File:
    """Weights stay float32, so that the model gives Vowpal Wabbit's own scores."""
    options = vw.arguments(schedule.features, loss, schedule.passes, schedule.rate)
    weights, biases = vw.train_columns(
        _stream(shards, 1, 0), load_part(decoder_file).targets(span), schedule.features, options
    )
    return work.write_fields(weights=weights, biases=biases)


@stage("train")
def join_vw(work: Work, pieces: list[File]) -> File:
    saved = [read_fields(file) for file in pieces]
    biases = np.concatenate([each["biases"] for each in saved])
    weights = np.zeros((1, len(saved[0]["weights"]), padded(len(biases))), np.float32)
    np.concatenate([each["weights"] for each in saved], axis=1, out=weights[0, :, : len(biases)])
    return LinearScorer(weights, np.ones(weights.shape[:2], np.float32), biases).save(work)


@stage("train")
def join_blocks(work: Work, blocks: list[File], columns: int | None) -> File:
    """The scorer. Without `columns`, it gives the padding of every block too."""
    saved = [read_fields(file) for file in blocks]
    weights, scales, biases = (np.stack([each[name] for each in saved]) for name in ("weights", "scales", "biases"))
    return LinearScorer(weights, scales, biases.ravel()[:columns]).save(work)

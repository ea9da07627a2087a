"""Calibrate: take validation rows through a model, and fit its blend and its probabilities to what happened."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.model.calibrator import Calibrator
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.ranker import Blend, held_out_offsets
from dask_ecoc.parts import SHORTLIST, Batch, Part, apply_parts, batch_rows
from dask_ecoc.similarity.profiles import SIGNALS
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage


@dataclass(frozen=True)
class Calibrated:
    parts: list[File]
    validation: dict[str, float]  # rows, and accuracy on them


def shortlists(parts: list[Part], rows: Rows, class_count: int) -> Iterator[Batch]:
    """Featurised rows, in batches, after the parts that follow the featuriser."""
    step = batch_rows(parts)
    for first in range(0, len(rows.classes), step):
        yield apply_parts(
            parts, Batch(features=rows.features[first : first + step], shortlist=min(SHORTLIST, class_count))
        )


@stage("calibrate")
def list_validation(work: Work, shard: Shard, part_files: list[File], class_count: int) -> File:
    """Each row's shortlist, best first, with its scores as the only signal."""
    rows = shard.read()
    batches = shortlists([load_part(file) for file in part_files], rows, class_count)
    listed, scores = map(np.concatenate, zip(*((batch.classes, batch.scores) for batch in batches)))
    return work.write_fields(signals=scores[:, :, None], listed=listed, classes=rows.classes, weights=rows.weights)


@stage("calibrate")
def list_signals(work: Work, shard: Shard, part_files: list[File], class_count: int) -> File:
    """Each row's shortlist and its signals, for the blend. The parts are large, so only one is held at a time."""
    rows = shard.read()
    batch = Batch(features=rows.features, shortlist=min(SHORTLIST, class_count))
    for file in part_files:
        load_part(file).apply(batch)
    return work.write_fields(signals=batch.signals, listed=batch.classes, classes=rows.classes, weights=rows.weights)


def _joined(listed: list[File], signals: int, class_count: int) -> list[Array]:
    size = min(SHORTLIST, class_count)
    nothing = [np.empty((0, size, signals), np.float32), np.empty((0, size), int), np.empty(0, int), np.empty(0)]
    saved = [read_fields(file) for file in listed]
    return (
        [np.concatenate([each[name] for each in saved]) for name in ("signals", "listed", "classes", "weights")]
        if saved
        else nothing
    )


def _accuracy(hits: Array) -> dict[str, float]:
    return {"rows": len(hits)} | {f"top{k}": float(hits[:, :k].any(axis=1).mean()) for k in (1, 5, 10) if len(hits)}


@stage("calibrate")
def fit_calibrator(work: Work, listed: list[File], class_count: int) -> Calibrated:
    scores, candidates, classes, _ = _joined(listed, 1, class_count)
    hits = candidates == classes[:, None]
    return Calibrated([Calibrator.fit(scores[:, :, 0], hits, hits.shape[1] == class_count).save(work)], _accuracy(hits))


@stage("calibrate")
def fit_blend(
    work: Work, listed: list[File], table: ClassTable, held_out: bool, balance: float, seed: int
) -> Calibrated:
    """The blend, and the calibrator after it."""
    signals, candidates, classes, weights = _joined(listed, SIGNALS, table.count)
    hits, sizes = candidates == classes[:, None], load_part(table.part).counts
    offsets = held_out_offsets(candidates, classes, sizes) if held_out else np.zeros(hits.shape, np.float32)
    blend = Blend.fit(signals, offsets, hits, weights * sizes[classes] ** -float(balance), seed)
    order, scores = best_first(np.indices(hits.shape, np.int32)[1], blend.scores(signals))
    hits = np.take_along_axis(hits, order, axis=1)
    calibrator = Calibrator.fit(scores, hits, hits.shape[1] == table.count, scale=1.0)
    return Calibrated([blend.save(work), calibrator.save(work)], _accuracy(hits))

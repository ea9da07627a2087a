"""Ranking: make the parts that give signals, and fit the ranker and the calibrator to those of validation rows."""

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.model.calibrator import Calibrator
from dask_ecoc.model.classes import Classes
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.model.ranker import Ranker, held_out_offsets, joined_signals
from dask_ecoc.parts import SHORTLIST, Batch, Signals
from dask_ecoc.recipes.grouped.signals import Channels, ProfileSignals
from dask_ecoc.recipes.shared.calibration import Calibrated, seen_rows, top_accuracy
from dask_ecoc.recipes.shared.profiles import ProfileBlock, assembled
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage


@stage("index")
def make_channels(work: Work, featuriser_file: File) -> File:
    """Put each feature in a channel."""
    featuriser = load_as(SparseFeaturiser, featuriser_file)
    return Channels.of(featuriser.keys, featuriser.text).save(work)


@stage("profiles")
def join_profiles(work: Work, blocks: list[ProfileBlock]) -> File:
    """Join blocks of profiles into a part that is not packed."""
    return ProfileSignals(**vars(assembled(blocks))).save(work)


@stage("calibrate")
def list_signals(work: Work, shard: Shard, part_files: list[File], class_count: int, names_only: bool = False) -> File:
    """List each row's candidate classes, with the signals that the parts give for them.

    With `names_only` no row is kept, which still tells a ranker that has no validation rows what its signals are.
    """
    rows = shard.read().take(slice(1)) if names_only else shard.read()
    batch = Batch(features=rows.features, shortlist=min(SHORTLIST, class_count))
    for file in part_files:  # they are large, so only one is held at a time
        load_part(file).apply(batch)
    names, start, values = joined_signals(batch.signals)
    by_row = {"values": values, "listed": batch.classes, "classes": rows.classes, "weights": rows.weights}
    kept = slice(0 if names_only else None)
    return work.write_fields(
        names=names, start=start, seen=shard.seen, **{name: array[kept] for name, array in by_row.items()}
    )


@stage("calibrate")
def fit_ranker(
    work: Work, listed: list[File], table: ClassTable, held_out: bool, balance: float, seed: int
) -> Calibrated:
    """Fit the ranker, and the calibrator after it. `held_out` says that the rows were taken out of training."""
    saved = [read_fields(file) for file in listed]
    values, candidates, classes, weights = (
        np.concatenate([each[name] for each in saved]) for name in ("values", "listed", "classes", "weights")
    )
    signals = Signals(saved[0]["names"], saved[0]["start"], values)
    hits = candidates == classes[:, None]
    sizes = load_as(Classes, table.part).counts
    offsets = held_out_offsets(candidates, classes, sizes) if held_out else np.zeros(hits.shape, np.float32)
    ranker = Ranker.fit(signals, offsets, hits, weights * sizes[classes] ** -float(balance), seed)

    order, scores = best_first(np.indices(hits.shape, np.int32)[1], ranker.scores([signals]))
    hits = np.take_along_axis(hits, order, axis=1)
    calibrator = Calibrator.fit(scores, hits, complete=hits.shape[1] == table.count, scale=1.0)
    return Calibrated(
        {"ranker": ranker.save(work), "calibrator": calibrator.save(work)},
        top_accuracy(hits, seen_rows(saved, "classes")),
    )

"""Ranking: make the parts that give signals, and fit the ranker and the calibrator to those of validation rows."""

from itertools import groupby
from operator import attrgetter

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.model.calibrator import Calibrator
from dask_ecoc.model.classes import Classes
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.model.ranker import LEFT_OUT, Ranker, held_out_offsets, joined_signals
from dask_ecoc.parts import Signals
from dask_ecoc.recipes.grouped.descriptions import ROWLESS
from dask_ecoc.recipes.grouped.signals import Channels, ProfileSignals, hide_even_sizes
from dask_ecoc.recipes.grouped.vectors.fallback import Fallback
from dask_ecoc.recipes.grouped.vectors.parts import SIGNAL_NAMES
from dask_ecoc.recipes.shared.calibration import Calibrated, top_accuracy
from dask_ecoc.recipes.shared.fitted import Judged
from dask_ecoc.recipes.shared.profiles import ProfileBlock, assembled
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

RANKING_PARTS = ("ranker", "calibrator", "fallback")

_LEAST_ROWLESS_EXAMPLES = 10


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
def list_signals(work: Work, shard: Shard, part_files: list[File], table: ClassTable, names_only: bool) -> Judged:
    """List each row's candidate classes, with the signals that the parts give for them.

    With `names_only` no row is kept, which still tells a ranker that has no validation rows what its signals are.
    """
    rows = shard.read().take(slice(1)) if names_only else shard.read()
    batch = rows.batch(table.count)
    for file in part_files:  # they are large, so only one is held at a time
        load_part(file).apply(batch)
    names, start, values = joined_signals(batch.signals)
    by_row = {"values": values, "listed": batch.classes, "classes": rows.classes, "weights": rows.weights}
    file = work.write_fields(names=names, start=start, **by_row)
    return Judged(file, 0 if names_only else shard.rows, shard.seen, table)


@stage("calibrate")
def fit_ranker(work: Work, judged: list[Judged], held_out: bool, balance: float, seed: int) -> Calibrated:
    """Fit the ranker, the calibrator, and with embeddings the fallback. `held_out` rows were taken out of training."""
    first = read_fields(judged[0].file)
    batches = [_examples(list(alike), held_out, balance) for _, alike in groupby(judged, attrgetter("classes"))]
    values, offsets, hits, importance = batches[0] if len(batches) == 1 else map(np.concatenate, zip(*batches))
    signals = Signals(first["names"], first["start"], values)
    hide_even_sizes(signals)
    _excuse_rowless(signals, offsets, hits)
    seen = np.repeat([each.seen for each in judged], [each.rows for each in judged])
    complete = hits.shape[1] == judged[0].classes.count

    def fitted() -> tuple[Ranker, Calibrator, dict[str, float]]:
        ranker = Ranker.fit(signals, offsets, hits, importance, seed)
        order, scores = best_first(np.indices(hits.shape, np.int32)[1], ranker.scores([signals]))
        ranked = np.take_along_axis(hits, order, axis=1)
        if ROWLESS in signals.names and not len(hits):
            return ranker, Calibrator.assumed(complete), top_accuracy(ranked, seen)
        return ranker, Calibrator.fit(scores, ranked, complete, scale=1.0), top_accuracy(ranked, seen)

    ranker, calibrator, accuracy = fitted()
    parts = {"ranker": ranker.save(work), "calibrator": calibrator.save(work)}
    of_embeddings = np.isin(signals.names, SIGNAL_NAMES)
    if not of_embeddings.any():
        return Calibrated(parts, accuracy)
    values[:, :, of_embeddings] = 0
    ranker, calibrator, without = fitted()
    return Calibrated(parts | {"fallback": Fallback.of(ranker, calibrator).save(work)}, accuracy, without.get("top1"))


@stage("calibrate")
def measure_ranker(work: Work, judged: list[Judged], ranker: File) -> float:
    """Give a ranker's top-1 on some rows and one more that is right, so that a very few cannot condemn it."""
    first = read_fields(judged[0].file)
    values, _, hits, _ = _examples(judged, held_out=False, balance=0)
    best = load_as(Ranker, ranker).scores([Signals(first["names"], first["start"], values)]).argmax(axis=1)
    return float((hits[np.arange(len(hits)), best].sum() + 1) / (len(hits) + 1))


def _excuse_rowless(signals: Signals, offsets: Array, hits: Array) -> None:
    """If hardly any row is of a class that has only a description, leave such classes out of the fit, in place.

    The ranker would learn that they never win. As it is, it takes them for very small classes.
    """
    if ROWLESS not in signals.names:
        return
    is_rowless = signals.values[:, :, signals.names.index(ROWLESS)]
    if is_rowless[hits].sum() < _LEAST_ROWLESS_EXAMPLES:
        offsets[(is_rowless > 0) & ~hits] = LEFT_OUT
        is_rowless[:] = 0


def _examples(judged: list[Judged], held_out: bool, balance: float) -> tuple[Array, Array, Array, Array]:
    """Give the signals, offsets, hits and importance of rows that have one table of classes."""
    saved = [(read_fields(each.file), each.rows) for each in judged]
    values, candidates, classes, weights = (
        np.concatenate([fields[name][:rows] for fields, rows in saved])
        for name in ("values", "listed", "classes", "weights")
    )
    hits = candidates == classes[:, None]
    table = load_as(Classes, judged[0].classes.part)
    offsets = held_out_offsets(candidates, classes, table.own_rows) if held_out else np.zeros(hits.shape, np.float32)
    return values, offsets, hits, weights * table.counts[classes] ** -float(balance)

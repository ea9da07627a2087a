"""Ranking: make the parts that give signals, and fit the ranker and the calibrator to those of validation rows."""

from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.model.calibrator import Calibrator
from dask_ecoc.model.classes import Classes
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.ranker import LEFT_OUT, Ranker, held_out_offsets
from dask_ecoc.model.standings import Standings
from dask_ecoc.parts import Signals
from dask_ecoc.recipes.grouped.descriptions import ROWLESS
from dask_ecoc.recipes.grouped.signals import CHANNELS, Channels, ProfileSignals, hide_even_sizes, hide_masses
from dask_ecoc.recipes.grouped.vectors.fallback import fallback_of
from dask_ecoc.recipes.grouped.vectors.parts import SIGNAL_NAMES
from dask_ecoc.recipes.shared.calibration import Calibrated, top_accuracy
from dask_ecoc.recipes.shared.fitted import Judged
from dask_ecoc.recipes.shared.label_ranking import LabelExamples
from dask_ecoc.recipes.shared.profiles import ProfileBlock, assembled
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

RANKING_PARTS = ("ranker", "calibrator", "fallback")

_LEAST_ROWLESS_EXAMPLES = 10
_ROWS_TO_WEIGH_MATCHES = 50
_CODE = "code.score"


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
def make_standings(work: Work) -> File:
    matches = {name: [f"channel{n}.{name}" for n in range(CHANNELS)] for name in ("expert", "centroid")}
    return Standings({f"behind.{name}": terms for name, terms in ({"code": [_CODE]} | matches).items()}).save(work)


@stage("calibrate")
def fit_ranker(work: Work, judged: list[Judged], held_out: bool, balance: float, seed: int) -> Calibrated:
    """Fit the ranker, the calibrator, and with embeddings the fallback. `held_out` rows were taken out of training."""
    multi_label = judged[0].classes.multi_label
    examples = _label_examples(judged) if multi_label else _ClassExamples.read(judged, held_out, balance)
    signals = examples.signals
    hide_even_sizes(signals)
    if multi_label:
        hide_masses(signals)
    _excuse_rowless(signals, examples.offsets, examples.hits)
    ranker, calibrator, accuracy = examples.fit(seed)
    parts = {"ranker": ranker.save(work), "calibrator": calibrator.save(work)}
    of_embeddings = np.isin(signals.names, SIGNAL_NAMES)
    if not of_embeddings.any():
        return Calibrated(parts, accuracy)
    signals.values[:, :, of_embeddings] = 0
    ranker, calibrator, without = examples.fit(seed)
    return Calibrated(parts | {"fallback": fallback_of(ranker, calibrator).save(work)}, accuracy, without.get("top1"))


@stage("calibrate")
def measure_ranker(work: Work, judged: list[Judged], ranker: File) -> float:
    """Give a ranker's top-1 on some rows and one more that is right, so that a very few cannot condemn it."""
    multi_label = judged[0].classes.multi_label
    examples = LabelExamples.read(judged) if multi_label else _ClassExamples.read(judged, held_out=False, balance=0)
    best = load_as(Ranker, ranker).scores([examples.signals]).argmax(axis=1)
    return float((examples.hits[np.arange(len(best)), best].sum() + 1) / (len(best) + 1))


class _ClassExamples(NamedTuple):
    """Validation rows of one class each. The fields are as in LabelExamples."""

    signals: Signals
    offsets: Array
    hits: Array
    importance: Array
    seen: Array
    class_count: int

    @classmethod
    def read(cls, judged: list[Judged], held_out: bool, balance: float) -> Self:
        first = read_fields(judged[0].file)
        batches = [_examples(list(alike), held_out, balance) for _, alike in groupby(judged, attrgetter("classes"))]
        values, offsets, hits, importance = batches[0] if len(batches) == 1 else map(np.concatenate, zip(*batches))
        seen = np.repeat([each.seen for each in judged], [each.rows for each in judged])
        signals = Signals(first["names"], first["start"], values)
        return cls(signals, offsets, hits, importance, seen, judged[0].classes.count)

    def fit(self, seed: int) -> tuple[Ranker, Calibrator, dict[str, float]]:
        signals, hits = self.signals, self.hits
        ranker = Ranker.fit(signals, self.offsets, hits, self.importance, seed)
        order, scores = best_first(np.indices(hits.shape, np.int32)[1], ranker.scores([signals]))
        ranked = np.take_along_axis(hits, order, axis=1)
        complete = hits.shape[1] == self.class_count
        if ROWLESS in signals.names and not len(hits):
            return ranker, Calibrator.assumed(complete), top_accuracy(ranked, self.seen)
        return ranker, Calibrator.fit(scores, ranked, complete, scale=1.0), top_accuracy(ranked, self.seen)


def _label_examples(judged: list[Judged]) -> LabelExamples:
    """Read rows with several labels. The code's score is log odds already, so the ranker starts mostly from that."""
    examples = LabelExamples.read(judged)
    signals = examples.signals
    trust = 1 / (1 + len(examples.hits) / _ROWS_TO_WEIGH_MATCHES)
    start = {name: trust * weight for name, weight in zip(signals.names, signals.start)} | {_CODE: 1.0}
    # Embeddings matter most for words that training lacks, of which validation rows may have too few to show it.
    start |= {name: weight for name, weight in zip(signals.names, signals.start) if name in SIGNAL_NAMES}
    return examples._replace(signals=signals._replace(start=tuple(start.values())))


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

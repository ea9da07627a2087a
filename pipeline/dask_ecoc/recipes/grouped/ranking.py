"""Calibrate: fit the ranker and the calibrator to the signals of validation rows."""

from dataclasses import dataclass, replace

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.fallback import fallback_of
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.model.ranker import LEFT_OUT, Ranker
from dask_ecoc.parts import Signals
from dask_ecoc.recipes.grouped.objective import Objective
from dask_ecoc.recipes.shared.calibration import FITS, Calibrated, Shortlists
from dask_ecoc.recipes.shared.fitted import Fitted, Judged
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.packed import ZERO_SHOT
from dask_ecoc.scoring.vectors import EMBEDDING_SIGNALS
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

RANKING_PARTS = ("ranker", "calibrator", "fallback")

_LEAST_ZERO_SHOT_ROWS = 10
_LEAST_SIZE_SPREAD = 0.25  # of the logarithms


def ranking_of(fitted: Fitted) -> Calibrated:
    """Take over an earlier model's ranking."""
    return Calibrated({name: part for name, part in fitted.parts.items() if name in RANKING_PARTS}, validation={})


@dataclass(frozen=True)
class Fitting:
    """The rows that a ranker is fitted to."""

    judged: list[Judged]
    objective: Objective
    held_out: bool  # they were taken out of training
    balance: float
    has_embeddings: bool = True

    def read(self) -> Shortlists:
        rows = self.objective.shortlists(self.judged, self.held_out, self.balance)
        _hide_even_sizes(rows.signals)
        _excuse_zero_shot(rows.signals, rows.offsets, rows.hits)
        if not self.has_embeddings:
            rows.signals.values[:, :, np.isin(rows.signals.names, EMBEDDING_SIGNALS)] = 0
        return rows


def make_ranking(runner: Runner, fitting: Fitting, seed: int, with_fallback: bool) -> Pending[Calibrated]:
    """Fit the ranker and the calibrator, and perhaps both again for rows that lack an embedding."""

    def ranking(rows: Fitting) -> Pending[Calibrated]:
        return runner.submit(calibrate, rows, [runner.submit(fit_ranker, rows, number, seed) for number in range(FITS)])

    if not with_fallback:
        return ranking(fitting)
    return runner.submit(add_fallback, ranking(fitting), ranking(replace(fitting, has_embeddings=False)))


@stage("calibrate")
def fit_ranker(work: Work, fitting: Fitting, number: int, seed: int) -> File:
    return fitting.read().fit(number, seed, apart=fitting.objective.label_signals).save(work)


@stage("calibrate")
def calibrate(work: Work, fitting: Fitting, fits: list[File]) -> Calibrated:
    rankers = [load_as(Ranker, file) for file in fits]
    return fitting.objective.ranking(work, fitting.read(), rankers, fitting.judged[0].classes.count)


@stage("calibrate")
def add_fallback(work: Work, ranking: Calibrated, without: Calibrated) -> Calibrated:
    parts = ranking.parts | {"fallback": fallback_of(*map(load_part, without.parts.values())).save(work)}
    return replace(ranking, parts=parts, top1_without_embeddings=without.validation.get("top1"))


@stage("calibrate")
def measure_ranker(work: Work, judged: list[Judged], ranker: File) -> float:
    """Give a ranker's top-1 on the rows of known classes and one right one, so that a very few cannot condemn it."""
    rows = Shortlists.read(judged)
    best = load_as(Ranker, ranker).scores([rows.signals]).argmax(axis=1)
    return float((rows.hits[np.arange(len(best)), best].sum() + 1) / (rows.known.sum() + 1))


def _excuse_zero_shot(signals: Signals, offsets: Array, hits: Array) -> None:
    """If hardly any row is of a class that has only a description, leave such classes out of the fit, in place.

    The ranker would learn that they never win. As it is, it takes them for very small classes.
    """
    if ZERO_SHOT not in signals.names:
        return
    is_zero_shot = signals.values[:, :, signals.names.index(ZERO_SHOT)]
    if is_zero_shot[hits].sum() < _LEAST_ZERO_SHOT_ROWS:
        offsets[(is_zero_shot > 0) & ~hits] = LEFT_OUT
        is_zero_shot[:] = 0


def _hide_even_sizes(signals: Signals) -> None:
    """Keep a ranker from learning by class sizes that hardly differ, in place.

    All that they would tell is which class has lost a row to the hold-out, and a small class would later win every row.
    """
    sizes = signals.values[:, :, signals.names.index("class.size")]
    if sizes.size and sizes.std() < _LEAST_SIZE_SPREAD:
        sizes[:] = 0

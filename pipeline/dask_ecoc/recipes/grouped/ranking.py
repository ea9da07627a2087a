"""Calibrate: fit the ranker and the calibrator to the signals of validation rows."""

from dataclasses import replace

import numpy as np

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.fallback import fallback_of
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.model.ranker import LEFT_OUT, Ranker
from dask_ecoc.parts import Signals
from dask_ecoc.recipes.grouped.objective import Objective
from dask_ecoc.recipes.shared.calibration import Calibrated, Shortlists
from dask_ecoc.recipes.shared.fitted import Fitted, Judged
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


@stage("calibrate")
def fit_ranker(
    work: Work, judged: list[Judged], objective: Objective, held_out: bool, balance: float, seed: int
) -> Calibrated:
    """Fit the ranker, the calibrator, and with embeddings the fallback. `held_out` rows were taken out of training."""
    rows = objective.shortlists(judged, held_out, balance)
    class_count = judged[0].classes.count
    _hide_even_sizes(rows.signals)
    _excuse_zero_shot(rows.signals, rows.offsets, rows.hits)
    ranking = objective.ranking(work, rows, class_count, seed)
    of_embeddings = np.isin(rows.signals.names, EMBEDDING_SIGNALS)
    if not of_embeddings.any():
        return ranking
    rows.signals.values[:, :, of_embeddings] = 0
    without = objective.ranking(work, rows, class_count, seed)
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

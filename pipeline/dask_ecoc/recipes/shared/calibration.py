"""Calibrate: take validation rows through a model, and fit its ranker and its probabilities to what happened.

Both are fitted again in folds, so that every row also gets an answer from a fit that did not see it. The model's
figures and thresholds come from those answers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Shard, shortlists
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.model.calibrator import Calibrator, LabelCalibrator
from dask_ecoc.model.kinds import load_part, part_type
from dask_ecoc.model.label_sets import LabelSets, hits_of, is_known
from dask_ecoc.model.ranker import Ranker, joined_signals
from dask_ecoc.parts import SHORTLIST, Batch, Signals, apply_parts
from dask_ecoc.recipes.shared.class_blocks import joined_fields
from dask_ecoc.recipes.shared.fitted import Fitted, Judged, PartFiles, Trial
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_FOLDS = 3
_FOLD_HASTE = 4  # their rankers together then cost less than one network of the model, and lose under half a point
FITS = _FOLDS + 2  # the mean of two networks gains a quarter of a point over either

AnyCalibrator = Calibrator | LabelCalibrator


@dataclass(frozen=True)
class Calibrated:
    parts: PartFiles  # the calibrator, and any ranker before it
    validation: dict[str, int | float]  # rows, and accuracy on them; a marker must give the count back as an integer
    answers: File | None = None  # as in Trial
    top1_without_embeddings: float | None = None


def calibrated(runner: Runner, data: Data, parts: Pending[PartFiles], facts: dict[str, Any]) -> Fitted:
    """Finish a model whose parts leave a shortlist, best first: add its calibrator, and its validation accuracy."""
    parts = runner.result(parts)
    files = list(parts.values())
    count = data.classes.count
    listed = [runner.submit(list_validation, shard, files, count) for shard in data.validation]
    result = runner.result(runner.submit(fit_calibrator, listed, count))
    parts = parts | result.parts
    return Fitted(parts, facts | {"validation": result.validation}, trial=Trial(parts, data.validation, result.answers))


@stage("calibrate")
def list_validation(work: Work, shard: Shard, part_files: list[File], class_count: int) -> File:
    """List each row's best classes in order, with their scores and with which of them is right."""
    rows = shard.read()
    batches = shortlists([load_part(file) for file in part_files], rows, class_count)
    listed, scores = map(np.concatenate, zip(*((batch.classes, batch.scores) for batch in batches)))
    hits, seen = hits_of(rows.classes, listed), np.full(len(scores), shard.seen)
    return work.write_fields(listed=listed, scores=scores, hits=hits, seen=seen, known=is_known(rows.classes))


@stage("calibrate")
def fit_calibrator(work: Work, listed: list[File], class_count: int) -> Calibrated:
    """Fit the calibrator to the results of `list_validation`, of which there may be none."""
    size = min(SHORTLIST, class_count)
    nothing = np.empty((0, size), np.int32)
    rows = Ranked(nothing, nothing.astype(np.float32), nothing.astype(bool), *np.empty((2, 0), bool))
    rows = Ranked(**joined_fields(listed)) if listed else rows
    return rows.calibrated(work, lambda some: Calibrator.fit(rows.scores[some], rows.hits[some], size == class_count))


class Ranked(NamedTuple):
    """Validation rows' shortlists, best first."""

    listed: Array
    scores: Array
    hits: Array
    seen: Array  # by row: training has a copy
    known: Array  # by row: the model has its class

    def calibrated(self, work: Work, fit: Callable[[Array], AnyCalibrator], **earlier: File) -> Calibrated:
        """Fit a calibrator to all rows, and answer each by one of other rows. `fit` takes the places of some."""
        probabilities = np.empty_like(self.scores)
        for own, others in _folds(len(self.scores)):
            probabilities[own] = apply_parts([fit(others)], Batch(scores=self.scores[own])).probabilities
        calibrator = fit(np.arange(len(self.scores)))
        facts = self._accuracy()
        if isinstance(calibrator, LabelCalibrator):
            facts["threshold"] = calibrator.threshold
        answers = work.write_fields(classes=self.listed, probabilities=probabilities) if len(self.scores) else None
        return Calibrated(earlier | {"calibrator": calibrator.save(work)}, facts, answers)

    def _accuracy(self) -> dict[str, float]:
        """Count the new rows of known classes, or else the seen ones, and give their top-1, top-5 and top-10."""
        hits = self.hits[self.known & (self.seen.all() | ~self.seen)]
        shares = {f"top{k}": float(hits[:, :k].any(axis=1).mean()) for k in (1, 5, 10) if len(hits)}
        return {"rows": len(hits)} | shares


def _folds(rows: int) -> list[tuple[Array, Array]]:
    """Give the places of each fold's rows, and of all others. Shards are shuffled."""
    folds = np.arange(rows) % _FOLDS
    return [(np.flatnonzero(folds == n), np.flatnonzero(folds != n)) for n in range(min(_FOLDS, rows))]


@stage("calibrate")
def default_part(work: Work, kind: str) -> File:
    """Save a part that learns nothing."""
    return part_type(kind)().save(work)


def judge(runner: Runner, data: Data, parts: Pending[PartFiles]) -> list[Pending[Judged]]:
    """Take the validation rows through the parts that come before a ranker."""
    return [
        runner.submit(list_signals, shard, list(parts.values()), data.classes, names_only=not data.validation)
        for shard in data.validation or data.shards[:1]
    ]


@stage("calibrate")
def list_signals(work: Work, shard: Shard, part_files: list[File], table: ClassTable, names_only: bool) -> Judged:
    """List each row's candidate classes, with the signals that the parts give for them.

    With `names_only` no row is kept, which still tells a ranker that has no validation rows what its signals are.
    """
    rows = shard.read().take(slice(1)) if names_only else shard.read()
    batch = rows.batch(table.count)
    batch.shortlist = min(table.judged_shortlist, table.count)
    for file in part_files:  # they are large, so only one is held at a time
        load_part(file).apply(batch)
    true = LabelSets.of(rows.classes)
    file = work.write_fields(
        **joined_signals(batch.signals)._asdict(),
        listed=batch.classes,
        hits=hits_of(rows.classes, batch.classes),
        weights=rows.weights,
        labels=true.lengths,
        classes=true.classes,
        known=is_known(rows.classes),
    )
    return Judged(file, 0 if names_only else shard.rows, shard.seen, table)


class Shortlists(NamedTuple):
    """The validation rows that a ranker is fitted to."""

    signals: Signals
    listed: Array  # rows by shortlist
    hits: Array  # likewise
    weights: Array  # by row
    labels: Array  # by row: how many it has, listed or not
    classes: Array  # by row, where each has one
    known: Array  # these two as in Ranked
    seen: Array
    offsets: Array  # like `hits`; added to the scores while fitting

    @classmethod
    def read(cls, judged: Sequence[Judged]) -> Self:
        saved = [read_fields(each.file) for each in judged]
        values, listed, hits, *by_row = (
            np.concatenate([fields[name][: each.rows] for fields, each in zip(saved, judged)])
            for name in ("values", "listed", "hits", "weights", "labels", "classes", "known")
        )
        weights, labels, classes, known = by_row
        signals = Signals(saved[0]["names"], saved[0]["start"], values)
        seen = np.repeat([each.seen for each in judged], [each.rows for each in judged])
        return cls(signals, listed, hits, weights, labels, classes, known, seen, np.zeros(hits.shape, np.float32))

    def fit(self, number: int, seed: int, apart: bool) -> Ranker:
        """Make one of the FITS, on rows of known classes. The first each leave out a fold, and the rest have all."""
        is_learned = self.known & (np.arange(len(self.known)) % _FOLDS != number)
        haste = _FOLD_HASTE if number < _FOLDS else 1
        rows = self.signals, self.offsets, self.hits, self.weights
        return Ranker.fit(*rows, FITS * seed + number, apart, np.flatnonzero(is_learned), haste)

    def ranked(self, fits: Sequence[Ranker]) -> tuple[Ranker, Ranked]:
        """Give the model's ranker, and rank each row by one that was fitted to other rows."""
        scores = np.empty(self.hits.shape, np.float32)
        for (own, _), ranker in zip(_folds(len(scores)), fits):
            scores[own] = ranker.scores([self.signals._replace(values=self.signals.values[own])])
        order, scores = best_first(np.indices(scores.shape, np.int32)[1], scores)
        listed, hits = (np.take_along_axis(each, order, axis=1) for each in (self.listed, self.hits))
        return Ranker.mean(fits[_FOLDS:]), Ranked(listed, scores, hits, self.seen, self.known)


def label_ranking(work: Work, rows: Shortlists, fits: Sequence[Ranker]) -> Calibrated:
    """Make the two parts that judge each listed label apart."""
    ranker, ranked = rows.ranked(fits)
    columns = ranked.scores, ranked.hits, rows.weights, rows.labels
    return ranked.calibrated(
        work, lambda some: LabelCalibrator.fit(*(each[some] for each in columns)), ranker=ranker.save(work)
    )

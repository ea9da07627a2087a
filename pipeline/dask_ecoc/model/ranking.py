"""Take rows through a whole model, in batches and on threads, and give what is asked of it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.cores import usable_cores
from dask_ecoc.model.acceptance import Policy, decide
from dask_ecoc.model.allowed import apply_among
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import SHORTLIST, Batch, apply_parts, batch_rows
from dask_ecoc.readers.limits import MAX_LABELS_A_ROW
from dask_ecoc.settings.limits import MAX_TOP

_LEAST_ROWS_A_THREAD = 256
_LEAST_EMBEDDED_ROWS = 8
_BATCH_BYTES = 4 << 20


class Ranking(NamedTuple):
    """Predictions by class number."""

    classes: Array
    probabilities: Array
    unseen_features: int = 0
    wild_numbers: int = 0


def check_top(top: int) -> None:
    if not isinstance(top, Integral) or not 1 <= top <= MAX_TOP:
        raise InputError(f"top must be a whole number from 1 to {MAX_TOP:,}, not {top!r}")


def _batches(parts: ModelParts, rows: pa.Table, top: int, threads: int) -> Iterator[Batch]:
    by_size = _BATCH_BYTES * len(rows) // (rows.nbytes + 1) + 1
    most = min(batch_rows(parts), by_size, (1 << 20) // max(top, SHORTLIST))
    rounds = -(-len(rows) // (most * threads))
    least = _LEAST_EMBEDDED_ROWS if parts.encoder else _LEAST_ROWS_A_THREAD
    step = min(most, max(-(-len(rows) // (rounds * threads)), least))
    return (Batch(rows.slice(i, step), shortlist=max(top, SHORTLIST)) for i in range(0, len(rows), step))


def _choices(parts: ModelParts, allowed: Array | None) -> int:
    return len(parts.classes) if allowed is None else int(np.count_nonzero(allowed))


def rank(parts: ModelParts, rows: pa.Table, top: int, threads: int | None = 1, allowed: Array | None = None) -> Ranking:
    """Take rows in the readers' schema through a whole model, in batches. `threads` of None is one a core."""
    top = min(top, _choices(parts, allowed))
    if not len(rows):
        return Ranking(np.empty((0, top), np.int32), np.empty((0, top), np.float32))

    def rank_batch(batch: Batch) -> Ranking:
        if allowed is None:
            apply_parts(parts, batch)
        else:
            apply_among(parts, batch, allowed)
        classes, probabilities = batch.classes[:, :top].copy(), batch.probabilities[:, :top].copy()
        return Ranking(classes, probabilities, batch.unseen_features, batch.wild_numbers)

    if len(rows) <= _LEAST_EMBEDDED_ROWS:
        return rank_batch(Batch(rows, shortlist=max(top, SHORTLIST)))
    threads = threads or (usable_cores() if parts.encoder or len(rows) > _LEAST_ROWS_A_THREAD else 1)
    with ThreadPoolExecutor(threads) as pool:
        done: list[Ranking] = []
        batches = _batches(parts, rows, top, threads)
        while some := [batch for _, batch in zip(range(threads), batches)]:  # a finished batch must be freed
            done += pool.map(rank_batch, some) if len(some) > 1 else [rank_batch(some[0])]
    classes, probabilities, unseen, wild = zip(*done)
    return Ranking(np.concatenate(classes), np.concatenate(probabilities), sum(unseen), sum(wild))


def rank_likely(
    parts: ModelParts, rows: pa.Table, threshold: float, threads: int | None = 1, allowed: Array | None = None
) -> Ranking:
    """Rank a shortlist's worth of labels, and more for the rows in which even the last one reaches the threshold.

    The other rows are then padded with probabilities of -1.
    """
    classes, probabilities, *oddities = rank(parts, rows, SHORTLIST, threads, allowed)
    most = min(_choices(parts, allowed), MAX_LABELS_A_ROW)
    while classes.shape[1] < most and len(full := np.flatnonzero(probabilities[:, -1] >= threshold)):
        longer = rank(parts, rows.take(full), min(4 * classes.shape[1], most), threads, allowed)
        padding = (0, 0), (0, longer.classes.shape[1] - classes.shape[1])
        classes = np.pad(classes, padding)
        probabilities = np.pad(probabilities, padding, constant_values=-1)
        classes[full], probabilities[full] = longer.classes, longer.probabilities
    return Ranking(classes, probabilities, *oddities)


class Answers(NamedTuple):
    ranking: Ranking
    is_given: Array  # like its classes: those that are likely enough
    firsts: Array  # the probabilities of first answers, if they can be compared with the model's record
    accepted: Array | None = None  # by row, with a policy
    chosen: pa.Array = None  # likewise: the accepted label, an ancestor, or null


@dataclass(frozen=True)
class Request:
    """What each row's result is to hold. The command, Python and the server all ask so."""

    top: int
    min_probability: float = 0
    names: bool = False
    policy: Policy | None = None
    allowed: Array | None = None  # by class
    all_likely: bool = False  # every label that reaches `min_probability` is wanted, and `top` is only the limit

    def answers(self, parts: ModelParts, rows: pa.Table, threads: int | None) -> Answers:
        """A row whose best label is too unlikely is given none. With several labels, each is left out by itself."""
        if self.all_likely:
            ranking = rank_likely(parts, rows, self.min_probability, threads, self.allowed)
        else:
            ranking = rank(parts, rows, max(self.top, SHORTLIST) if self.policy else self.top, threads, self.allowed)
        classes, probabilities, *oddities = ranking
        decision = decide(parts, classes, probabilities, self.policy) if self.policy else ()
        if self.policy:
            ranking = Ranking(classes[:, : self.top], probabilities[:, : self.top], *oddities)
        is_given = ranking.probabilities >= self.min_probability
        if self.min_probability and parts.threshold is None:
            is_given[:] = is_given[:, :1]
        is_comparable = self.allowed is None or parts.threshold is None  # or else a row's best label may be left out
        return Answers(ranking, is_given, probabilities[:, 0] if is_comparable else np.empty(0), *decision)

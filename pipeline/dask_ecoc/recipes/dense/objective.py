"""What the dense recipe does differently for one class a row and for several labels."""

from dataclasses import replace
from math import ceil

import numpy as np
import pyarrow as pa

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import Array, spans
from dask_ecoc.model.label_sets import LabelSets, truth_of_column
from dask_ecoc.recipes.dense.statistics import read_sums
from dask_ecoc.recipes.shared.calibration import (
    FITS,
    Calibrated,
    Shortlists,
    calibrated,
    default_part,
    judge,
    label_ranking,
)
from dask_ecoc.recipes.shared.fitted import Fitted, Judged, PartFiles, Trial
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.dense import FittedDecoder, FittedLabelDecoder, LabelSignals
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage

_RANKER_BYTES = 4000  # with the headers of the signals' part


class Objective:
    """One class a row."""

    classes_compete = True  # so that a class which has lost a row to the hold-out is at a disadvantage

    def rows(self, runner: Runner, data: Data) -> Data:
        """Give the data as the solve learns from it. Only calibration has a use for rows of unknown classes."""
        if data.held_out:  # they have none
            return data
        (validation,) = _paired(runner, data.validation)
        return replace(data, validation=validation, whole_validation=data.validation)

    def decoder(self, decoder: FittedDecoder, blocks: list[File]) -> FittedDecoder:
        """Complete a decoder, from the sums of each block of classes."""
        return decoder

    def priors(self, runner: Runner, table: ClassTable, blocks: list[File], balance: float) -> Pending[File]:
        """Find the priors that are added to the decoder's scores."""
        return runner.submit(find_priors, blocks, balance)

    def calibrated(self, runner: Runner, data: Data, parts: Pending[PartFiles], seed: int) -> Fitted:
        """Add the parts that turn a shortlist's scores into probabilities."""
        return calibrated(runner, replace(data, validation=data.whole_validation or data.validation), parts, facts={})


class LabelObjective(Objective):
    """Several labels a row. The solve learns from each pair of a row and a label, and a ranker judges labels apart."""

    classes_compete = False

    def rows(self, runner: Runner, data: Data) -> Data:
        """Give the same data with a row for each label of a row. The whole validation rows stay, to rank by."""
        shards, validation, held_out = _paired(runner, data.shards, data.validation, data.held_out)
        if not shards:  # the few rows that have a label were all held out
            shards, validation, held_out = held_out, [], []
        fact_bytes = data.fact_bytes + _RANKER_BYTES + 4 * data.classes.count
        data = replace(data, whole_validation=data.validation if validation else [], fact_bytes=fact_bytes)
        return replace(data, shards=shards, validation=validation, held_out=held_out)

    def decoder(self, decoder: FittedDecoder, blocks: list[File]) -> FittedDecoder:
        totals = _class_totals(blocks)
        totals = np.maximum(totals, totals[totals > 0].min() / 2)  # a draft may lack a label's rows
        return FittedLabelDecoder(**decoder.fields(), priors=np.log(totals / totals.sum()).astype(np.float32))

    def priors(self, runner: Runner, table: ClassTable, blocks: list[File], balance: float) -> Pending[File]:
        return runner.submit(even_priors, table.count)  # the decoder has them, in full

    def calibrated(self, runner: Runner, data: Data, parts: Pending[PartFiles], seed: int) -> Fitted:
        parts = runner.result(parts | {"label_signals": runner.submit(default_part, LabelSignals.kind)})
        judged = judge(runner, replace(data, validation=data.whole_validation), parts)
        ranking = runner.result(runner.submit(fit_label_ranker, judged, seed))
        parts = parts | ranking.parts
        trial = Trial(parts, data.whole_validation, ranking.answers)
        return Fitted(parts, {"validation": ranking.validation}, trial=trial)


def objective_of(table: ClassTable) -> Objective:
    return LabelObjective() if table.multi_label else Objective()


def _paired(runner: Runner, *groups: list[Shard]) -> list[list[Shard]]:
    paired = runner.result([[runner.submit(pair_shard, shard) for shard in shards] for shards in groups])
    return [[shard for pieces in group for shard in pieces] for group in paired]


def _class_totals(blocks: list[File]) -> Array:
    return np.concatenate([block.totals.copy() for block in read_sums(blocks)])


@stage("shard")
def pair_shard(work: Work, shard: Shard) -> list[Shard]:
    """Write a shard's pairs of a row and a known class as shards, none of which has more rows than it."""
    table = read_table(shard.file)
    true = LabelSets.of(truth_of_column(table["class"]))
    true = true.only(true.classes >= 0)
    if not len(true.classes):
        return []
    pieces = [slice(span.start, span.stop) for span in spans(len(true.classes), ceil(len(true.classes) / shard.rows))]
    owners = true.rows
    paired = []
    for some in pieces:
        rows = table.drop_columns("class").take(owners[some]).append_column("class", pa.array(true.classes[some]))
        paired.append(replace(shard, file=work.write_table(rows), rows=len(rows)))
    return paired


@stage("calibrate")
def fit_label_ranker(work: Work, judged: list[Judged], seed: int) -> Calibrated:
    rows = Shortlists.read(judged)
    return label_ranking(work, rows, [rows.fit(number, seed, apart=True) for number in range(FITS)])


@stage("blend")
def find_priors(work: Work, blocks: list[File], balance: float) -> File:
    """Find log odds by the weight of each class's rows, less the share that `balance` evens out.

    Validation rows must be evened out likewise, by their classes' `importance`.
    """
    totals = np.maximum(_class_totals(blocks), 1e-30)
    importance = totals**-balance * totals.sum() / np.sum(totals ** (1 - balance))
    return work.write_fields(priors=((1 - balance) * np.log(totals)).astype(np.float32), importance=importance)


@stage("blend")
def even_priors(work: Work, classes: int) -> File:
    return work.write_fields(priors=np.zeros(classes, np.float32), importance=np.ones(classes))

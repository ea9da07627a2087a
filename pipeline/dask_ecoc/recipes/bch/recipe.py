"""The bch recipe: the order of its tasks, its memory, and the training of its columns by AdaGrad or Vowpal Wabbit."""

from dataclasses import replace
from math import ceil

import numpy as np

from dask_ecoc.codes.decoder import ClassCode
from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import runs_of, spans
from dask_ecoc.learners import vw
from dask_ecoc.learners.linear import STRIP, padded
from dask_ecoc.learners.sgd import RATES
from dask_ecoc.model.kinds import load_as
from dask_ecoc.recipes.bch.code import code_settings, make_code, most_columns, take_free_words
from dask_ecoc.recipes.bch.similarity import profile_blocks, sparse_edges
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.assignment import Code
from dask_ecoc.recipes.shared.calibration import calibrated
from dask_ecoc.recipes.shared.fitted import Checkpoint, ColdStart, Fitted
from dask_ecoc.recipes.shared.sizing import block_bytes, profile_entries, sparse_shard_bytes
from dask_ecoc.recipes.shared.weights import Schedule, join_blocks, save_block, starting_block, stream_rows, with_replay
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.linear import LinearScorer
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_PASSES = 2
_VW_COLUMNS = 32  # a task's; they share the formatting of the rows
_BLOCK_WEIGHTS = 80 << 20  # float32 weights that a task holds
_FEWER_COLUMNS = "have fewer columns (--columns)"


class BchRecipe(Recipe):
    """One code, and one linear classifier for each of its columns, trained on streamed sparse rows."""

    @property
    def title(self) -> str:
        return f"the bch recipe's {self.settings.learner} learner"

    def takes(self) -> set[str]:
        names = code_settings(self.settings) | {"learner", "loss", "decoding", "passes", "rate", "partitions"}
        return names | {"quantise"} if self.settings.learner == "sgd" else names

    def memory(self, shape: Shape) -> dict[str, Need]:
        settings = self.settings
        columns = most_columns(shape.classes, settings)
        features = min(shape.features, _column_features(shape.values))
        shard = sparse_shard_bytes(shape)
        scorer = features * columns * (1 if settings.quantise and settings.learner == "sgd" else 4)
        block = 5 * min(columns, _block_columns(features)) * (features + shape.classes)
        return {
            "profiles": Need(block_bytes(shape)),
            "similarity": Need(15 * profile_entries(shape)),
            "train": Need(max(block + shard, 2 * scorer), _FEWER_COLUMNS),
            "calibrate": Need(scorer + shard, _FEWER_COLUMNS),
        }

    def fit(self, runner: Runner, data: Data) -> Fitted:
        code = make_code(runner, data, self.settings, sparse_edges)
        facts = {"columns": code.columns, "assignment": code.score}
        if self.settings.learner == "vw":
            scorer = self._train_vw(runner, data, code)
            return calibrated(runner, data, {"scorer": scorer, "decoder": code.decoder}, facts)

        scorer, weights = self._train_sgd(runner, data, data.shards, code, earlier=None)
        fitted = calibrated(runner, data, {"scorer": scorer, "decoder": code.decoder}, facts)
        learned = replace(data, validation=[], held_out=[])
        return replace(fitted, checkpoint=Checkpoint(learned, weights))

    def warm(self, runner: Runner, old: Fitted, checkpoint: Checkpoint, added: Data) -> Fitted:
        """Learn added rows, going on from the old weights."""
        data = replace(added, shards=added.shards + checkpoint.data.shards)
        decoder = old.parts["decoder"]
        if data.classes.count > checkpoint.data.classes.count:
            blocks = profile_blocks(runner, added, self.settings, first=checkpoint.data.classes.count)
            taking = runner.submit(take_free_words, decoder, old.parts["scorer"], blocks)
            if (extended := runner.result(taking)) is None:
                raise ColdStart("the code has too few free words for the new classes")
            decoder = extended

        code = Code(decoder, old.facts["columns"])
        mixed = with_replay(runner, added.shards, checkpoint.data.shards)
        scorer, weights = self._train_sgd(runner, data, mixed, code, checkpoint.weights)
        parts = {"scorer": scorer, "decoder": decoder}
        if data.validation:
            fitted = calibrated(runner, data, parts, old.facts)
        else:
            fitted = Fitted(parts | {"calibrator": old.parts["calibrator"]}, old.facts)
        return replace(fitted, checkpoint=Checkpoint(replace(data, validation=[]), weights))

    def _train_sgd(
        self, runner: Runner, data: Data, shards: list[Shard], code: Code, earlier: list[File] | None
    ) -> tuple[File, list[File]]:
        """Train the scorer, in equal blocks of columns: as many as before, or enough for memory and `partitions`."""
        settings = self.settings
        features = _weighted_features(data)
        rate = settings.rate or RATES[settings.loss]
        schedule = Schedule(features, settings.passes or _PASSES, rate, settings.quantise)
        count = len(earlier) if earlier else self._block_count(code, _block_columns(features))
        width = padded(ceil(code.columns / count))
        blocks = [
            runner.submit(
                train_sgd, shards, code.decoder, span, width, settings.loss, schedule, earlier[n] if earlier else None
            )
            for n, span in enumerate(runs_of(code.columns, width))
        ]
        return runner.result((runner.submit(join_blocks, blocks, code.columns), blocks))

    def _train_vw(self, runner: Runner, data: Data, code: Code) -> Pending[File]:
        settings = self.settings
        schedule = Schedule(_weighted_features(data), settings.passes or _PASSES, settings.rate, quantise=False)
        trained = [
            runner.submit(train_vw, data.shards, code.decoder, span, settings.loss, schedule)
            for span in spans(code.columns, self._block_count(code, _VW_COLUMNS))
        ]
        return runner.submit(join_vw, trained)

    def _block_count(self, code: Code, most_a_block: int) -> int:
        return max(ceil(code.columns / most_a_block), self.settings.partitions or 1)


def _weighted_features(data: Data) -> int:
    return min(data.features.width, _column_features(data.features.values))


def _column_features(values: int) -> int:
    """Count the commonest features, which get weights. The rest are too rare to repay a thousand weights each."""
    return min(max(values // 100, 1 << 17), 1 << 20)


def _block_columns(features: int) -> int:
    """The most columns that a task trains together."""
    return min(max(_BLOCK_WEIGHTS // features // STRIP, 1) * STRIP, 256)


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
    """Train the columns in `span`, as a block `width` wide, from zero or from the weights of an `earlier` task."""
    targets = np.pad(load_as(ClassCode, decoder_file).targets(span), ((0, 0), (0, padded(width) - len(span))))
    block = starting_block(earlier, schedule.features, width)
    for rows in stream_rows(shards, schedule.passes, span.start):
        block.learn(rows.features, rows.classes, rows.weights, targets, loss, schedule.rate or 0)
    return save_block(work, block, schedule.quantise)


@stage("train")
def train_vw(work: Work, shards: list[Shard], decoder_file: File, span: range, loss: str, schedule: Schedule) -> File:
    """Train the columns in `span` with Vowpal Wabbit. Weights stay float32, so that the model gives its own scores."""
    options = vw.arguments(schedule.features, loss, schedule.passes, schedule.rate)
    weights, biases = vw.train_columns(
        (rows[:3] for rows in stream_rows(shards, 1, 0)),
        load_as(ClassCode, decoder_file).targets(span),
        schedule.features,
        options,
    )
    return work.write_fields(weights=weights, biases=biases)


@stage("train")
def join_vw(work: Work, pieces: list[File]) -> File:
    """Join Vowpal Wabbit's columns into the scorer."""
    saved = [read_fields(file) for file in pieces]
    biases = np.concatenate([each["biases"] for each in saved])
    weights = np.zeros((1, len(saved[0]["weights"]), padded(len(biases))), np.float32)
    np.concatenate([each["weights"] for each in saved], axis=1, out=weights[0, :, : len(biases)])
    return LinearScorer(weights, np.ones(weights.shape[:2], np.float32), biases).save(work)

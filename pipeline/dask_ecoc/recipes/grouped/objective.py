"""What the grouped recipe does differently for one class a row and for several labels, from the loss on.

All columns of a segment are trained together. Weights are feature-major, so a feature's columns are contiguous and a
row touches a few long runs of memory. The column count is padded to a multiple of STRIP. Features past the end of the
weights are too rare to have any.
"""

from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import numpy as np

from dask_ecoc.codes.hadamard import Plan, add_words, score_words
from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import Shape
from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.kernels.arrays import Array, Csr, Scalar, csr
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.learners.linear import adagrad_step, row_outputs
from dask_ecoc.learners.sgd import ColumnBlock
from dask_ecoc.model.calibrator import Calibrator
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.ranker import Ranker, held_out_offsets
from dask_ecoc.recipes.shared.calibration import Calibrated, Shortlists, label_ranking
from dask_ecoc.recipes.shared.class_blocks import joined_fields
from dask_ecoc.recipes.shared.fitted import Judged
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.group_decoder import GroupDecoder, LabelDecoder, exponentiate
from dask_ecoc.scoring.packed import ZERO_SHOT
from dask_ecoc.scoring.signals import CODE_SCORE
from dask_ecoc.scoring.vectors import EMBEDDING_SIGNALS
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

_EASY = 0.02  # a row whose wrong words have less probability than this teaches nothing worth the update
_BIAS_RATE = np.float32(0.01)
_MOST_ODDS = np.float32(20)
_BIAS_SHARDS = 16  # that are read for the words' shares of the rows
_ROWS_TO_WEIGH_MATCHES = 50


class Objective:
    """One class a row. Words compete under a softmax, and so do the listed classes."""

    decoder: type[GroupDecoder] = GroupDecoder
    plain_bits = 8  # up to this many, every class has a word of its own
    weighted_share = 1.0  # of the usual features that get weights, where classes share words
    bias_bytes = 0  # of each word of the decoder
    caution = 0.0  # as in Schedule
    rivals = 13  # classes that the index lists for a training row, among which are its own
    rival_shards = 3  # the memory that pairing a shard's rows with those takes, in shards
    label_signals = False  # the ranker also gets the precedents' votes, and margins

    def rate(self, shares_words: bool, passes: int) -> float:
        """A code that must tell single classes apart overfits sooner."""
        return 12.0 if shares_words else 3.0

    def retrains(self, passes: int) -> bool:
        """Whether segments learn further rows by starting afresh, since going on they would lean to those few."""
        return False

    def start(self, block: ColumnBlock, shards: list[Shard], messages: Array, words: int) -> None:
        """Prepare a segment that has learned nothing yet."""

    def learn(self, block: ColumnBlock, rows: Rows, messages: Array, plan: Plan, offsets: Array, rate: Scalar) -> None:
        """Take one pass over some rows. `messages` are by class."""
        true = messages[rows.classes]
        softmax_pass(csr(rows.features), true, rows.weights, plan, offsets, block.weights, block.history, rate)

    def trained_decoder(self, runner: Runner, decoder: Pending[File], segments: list[Pending[File]]) -> Pending[File]:
        return decoder

    def shortlists(self, judged: list[Judged], held_out: bool, balance: float) -> Shortlists:
        """Read the rows to fit a ranker to, and weigh each by the size that its class had when it was listed."""
        rows = Shortlists.read(judged)
        weights = rows.weights.astype(float)
        some = slice(0, 0)
        for table, alike in groupby(judged, attrgetter("classes")):
            some = slice(some.stop, some.stop + sum(each.rows for each in alike))
            classes = table.read()
            weights[some] *= np.append(classes.counts, 1)[rows.classes[some]] ** -float(balance)
            if held_out:
                truth = rows.classes[some][rows.known[some]]
                rows.offsets[some] = held_out_offsets(rows.listed[some], truth, classes.own_rows)
        return rows._replace(weights=weights)

    def ranking(self, work: Work, rows: Shortlists, fits: list[Ranker], class_count: int) -> Calibrated:
        """Make the ranker, and fit the calibrator."""
        ranker, ranked = rows.ranked(fits)
        complete = rows.hits.shape[1] == class_count

        def fit(some: Array) -> Calibrator:
            if ZERO_SHOT in rows.signals.names and not len(some):
                return Calibrator.assumed(complete)
            return Calibrator.fit(ranked.scores[some], ranked.hits[some], complete, scale=1.0)

        return ranked.calibrated(work, fit, ranker=ranker.save(work))


class LabelObjective(Objective):
    """Several labels a row. Each word, and each listed label, has a logistic loss of its own.

    Under a softmax a row's labels would compete, and a row without any would teach nothing.
    """

    decoder = LabelDecoder
    plain_bits = 10  # a row's labels would fill most groups
    weighted_share = 0.4  # more add nothing
    bias_bytes = 4
    caution = 2.0
    rivals = 48
    rival_shards = 8
    label_signals = True

    def rate(self, shares_words: bool, passes: int) -> float:
        return float(7.0 / passes**0.5)

    def retrains(self, passes: int) -> bool:
        return passes > 2

    def start(self, block: ColumnBlock, shards: list[Shard], messages: Array, words: int) -> None:
        """Give each word the log odds of its share of the rows."""
        sample = shards[:_BIAS_SHARDS]
        counts = sum(np.bincount(messages[shard.read().classes.classes], minlength=words) for shard in sample)
        shares = (counts + 0.5) / (sum(shard.rows for shard in sample) + 1)
        block.biases = np.asarray(np.log(shares / np.maximum(1 - shares, 0.01)), np.float32)

    def learn(self, block: ColumnBlock, rows: Rows, messages: Array, plan: Plan, offsets: Array, rate: Scalar) -> None:
        targets = rows.classes.starts, messages[rows.classes.classes]
        state = block.weights, block.history, block.biases
        logistic_pass(csr(rows.features), targets, rows.weights, plan, offsets, state, rate)

    def trained_decoder(self, runner: Runner, decoder: Pending[File], segments: list[Pending[File]]) -> Pending[File]:
        return runner.submit(add_biases, decoder, segments)

    def shortlists(self, judged: list[Judged], held_out: bool, balance: float) -> Shortlists:
        """The code's score is log odds already, so the ranker starts mostly from that."""
        rows = Shortlists.read(judged)
        signals = rows.signals
        # How much of a row is in the vocabulary would shift all of its labels at once. A row that the census counted
        # is wholly known, as a gate's rows and copies of training rows are, and would get far too many.
        signals.values[:, :, [name.endswith(".mass") for name in signals.names]] = 0
        trust = 1 / (1 + len(rows.hits) / _ROWS_TO_WEIGH_MATCHES)
        start = {name: trust * weight for name, weight in zip(signals.names, signals.start)} | {CODE_SCORE: 1.0}
        # Embeddings matter most for words that training lacks, of which validation rows may have too few to show it.
        start |= {name: weight for name, weight in zip(signals.names, signals.start) if name in EMBEDDING_SIGNALS}
        return rows._replace(signals=signals._replace(start=tuple(start.values())))

    def ranking(self, work: Work, rows: Shortlists, fits: list[Ranker], class_count: int) -> Calibrated:
        return label_ranking(work, rows, fits)


def objective_of(data: ClassTable | Shape) -> Objective:
    return LabelObjective() if data.multi_label else Objective()


@kernel
def softmax_pass(
    rows: Csr,
    messages: Array,
    importance: Array,
    plan: Plan,
    offsets: Array,
    weights: Array,
    history: Array,
    rate: Scalar,
) -> None:
    """One AdaGrad pass over the rows; `messages` holds each row's true word."""
    starts, features, values = rows
    outputs, z = np.empty(weights.shape[1], np.float32), np.empty(len(offsets), np.float32)
    scale = np.float32(1 / len(plan.buckets))
    for row in range(len(messages)):
        row_features = features[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        row_outputs(row_features, row_values, weights, outputs)
        score_words(plan, outputs, z)
        mass, _ = exponentiate(z, offsets, z)
        if z[messages[row]] > (1 - _EASY) * mass:
            continue
        z[messages[row]] -= mass
        outputs[:] = 0
        for block in range(len(plan.block_signs)):
            add_words(plan, block, z[block * plan.size : (block + 1) * plan.size], outputs)
        factor = importance[row] / mass
        for j in range(len(outputs)):
            outputs[j] *= factor
        adagrad_step(row_features, row_values, outputs, scale, rate * scale, weights, history)


@leaf_kernel
def _to_probabilities(z: Array, biases: Array, offsets: Array) -> None:
    """Replace words' scores by their probabilities. exp(t) is taken as (1 + t/256)^256, which vectorises."""
    one = np.float32(1)
    for word in range(len(z)):
        against = one - min(max(z[word] + biases[word] + offsets[word], -_MOST_ODDS), _MOST_ODDS) / np.float32(256)
        for _ in range(8):
            against *= against
        z[word] = one / (one + against)


@kernel
def logistic_pass(
    rows: Csr,
    targets: tuple[Array, Array],
    importance: Array,
    plan: Plan,
    offsets: Array,
    state: tuple[Array, Array, Array],
    rate: Scalar,
) -> None:
    """One AdaGrad pass. `targets` are offsets and messages, of each row's true words, which may repeat.

    `state` is the weights, their history, and the words' biases. A word's score, plus its bias, is the log odds that
    the row has a label of that word's group.
    """
    starts, features, values = rows
    target_starts, messages = targets
    weights, history, biases = state
    outputs = np.empty(weights.shape[1], np.float32)
    errors = np.empty(len(offsets), np.float32)
    scale = np.float32(1 / len(plan.buckets))
    for row in range(len(importance)):
        row_features = features[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        row_outputs(row_features, row_values, weights, outputs)
        score_words(plan, outputs, errors)
        _to_probabilities(errors, biases, offsets)
        for message in messages[target_starts[row] : target_starts[row + 1]]:
            errors[message] -= errors[message] > 0
        bias_step = min(_BIAS_RATE * importance[row], np.float32(1))
        for word in range(len(errors)):
            biases[word] -= bias_step * errors[word]
            errors[word] *= importance[row]
        outputs[:] = 0
        for block in range(len(plan.block_signs)):
            add_words(plan, block, errors[block * plan.size : (block + 1) * plan.size], outputs)
        adagrad_step(row_features, row_values, outputs, scale, rate * scale, weights, history)


@stage("train")
def add_biases(work: Work, decoder_file: File, segments: list[File]) -> File:
    """Give a decoder for several labels the biases that its segments have learned for their words."""
    biases = joined_fields(segments, "biases", join=np.stack)["biases"]
    return replace(load_as(LabelDecoder, decoder_file), biases=biases).save(work)

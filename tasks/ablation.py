"""What each part of the grouped recipe adds: `python -m tasks.ablation [SET...]`.

Each line changes one thing in the draft model, the one that has not yet learned the held-out rows, and fits the ranker
again on those rows. At most 20,000 test rows are scored, evenly spaced.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from dask_ecoc.codes.hadamard import signs
from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Rows
from dask_ecoc.kernels.arrays import Array, Sparse, csr
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.learners.sgd import RATES, ColumnBlock
from dask_ecoc.model.classes import Classes
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.model.ranker import Ranker, held_out_offsets, joined_signals
from dask_ecoc.parts import SHORTLIST, Batch, Signals, apply_parts
from dask_ecoc.recipes.grouped.objective import softmax_pass
from dask_ecoc.recipes.grouped.recipe import GroupedRecipe
from dask_ecoc.recipes.shared.fitted import PartFiles
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.scoring.group_decoder import word_offsets
from dask_ecoc.settings.learning import Settings
from tasks.datasets import TEXT_NAMES, build, data_option
from tasks.measure import print_table
from tasks.runs import WORKERS, accuracy, prepared, read_rows

_TEST_ROWS = 20_000


_SQUARED_LOGITS = 1 / 4  # brings a sum of 64 regressed signs to the size of logits


class Trial:
    """Scores variants of a model, whose parts are given by name, on some test rows."""

    def __init__(self, data: Data, test: Path) -> None:
        rows = read_rows(test)
        rows = rows.take(np.arange(0, len(rows), -(-len(rows) // _TEST_ROWS)))
        classes = load_as(Classes, data.classes.part)
        self.test = apply_parts([load_part(data.features.part)], Batch(rows)).features
        self.truth = classes.numbers(rows["label"])
        self.validation = Rows.join([shard.read() for shard in data.validation])
        self.sizes = classes.counts

    def whole(self, files: PartFiles) -> str:
        return accuracy(apply_parts(map(load_part, files.values()), Batch(features=self.test)).classes, self.truth)

    def refitted(self, parts: dict[str, Any], dropped: tuple[str, ...] = (), shortlist: int = SHORTLIST) -> str:
        """With a ranker fitted afresh, without the signals whose names end in one of `dropped`."""

        def listed(features: Sparse) -> tuple[Array, Signals]:
            batch = apply_parts(parts.values(), Batch(features=features, shortlist=shortlist))
            signals = joined_signals(batch.signals)
            signals.values[:, :, [name.endswith(dropped) for name in signals.names]] = 0
            return batch.classes, signals

        truth = self.validation.classes
        classes, signals = listed(self.validation.features)
        offsets = held_out_offsets(classes, truth[truth >= 0], self.sizes)
        importance = self.sizes[truth] ** -Settings().class_balance
        ranker = Ranker.fit(signals, offsets, classes == truth[:, None], importance, 0)
        classes, signals = listed(self.test)
        return accuracy(best_first(classes, ranker.scores([signals]))[0], self.truth)


def retrained(data: Data, scorer: Any, decoder: Any, softmax: bool) -> Any:
    """The segments again, for other groups or with each column learned alone."""
    _, features, columns = scorer.weights.shape
    segments = decoder.messages.shape[1]
    blocks = [ColumnBlock.empty(features, columns // segments) for _ in range(segments)]
    for block, messages in zip(blocks, decoder.messages.T):
        targets = np.pad(signs(messages, decoder.masks), ((0, 0), (0, len(block.biases) - len(decoder.masks))))
        state = decoder.plan, word_offsets(messages, decoder.bits), block.weights, block.history, np.float32(12)
        for rows in (shard.read() for shard in data.shards):
            if softmax:
                softmax_pass(csr(rows.features), messages[rows.classes], rows.weights, *state)
            else:
                block.learn(rows.features, rows.classes, rows.weights, targets, "squared", RATES["squared"])
    scale = np.float32(1 if softmax else _SQUARED_LOGITS)
    weights, biases = (
        np.hstack([each.weights for each in blocks])[None],
        np.concatenate([each.biases for each in blocks]),
    )
    return replace(scorer, weights=weights, scales=np.full_like(scorer.scales, scale), biases=biases * scale)


def lines(runner: Runner, train: Path, test: Path) -> Iterator[tuple[str, str]]:
    data = prepared(runner, train)
    trial = Trial(data, test)
    fitted = GroupedRecipe(Settings()).fit(runner, data)
    draft: dict[str, Any] = {name: load_part(file) for name, file in fitted.trial.parts.items()}
    del draft["ranker"], draft["calibrator"]
    scorer, decoder, channels = draft["scorer"], draft["decoder"], draft["channels"]

    yield "the saved model", trial.whole(fitted.parts)
    yield "the saved model, not quantised", trial.whole(GroupedRecipe(Settings(quantise=False)).fit(runner, data).parts)
    yield "the draft", trial.refitted(draft)
    yield "greedy assignment", trial.whole(GroupedRecipe(Settings(assignment="greedy")).fit(runner, data).trial.parts)
    yield "squared loss for softmax", trial.refitted(draft | {"scorer": retrained(data, scorer, decoder, False)})
    shuffled = replace(decoder, messages=np.random.default_rng(0).permuted(decoder.messages, axis=0))
    yield (
        "random groups",
        trial.refitted(draft | {"scorer": retrained(data, scorer, shuffled, True), "decoder": shuffled}),
    )
    yield "no code", trial.refitted(draft | {"scorer": replace(scorer, scales=0 * scorer.scales)}, ("code.score",))
    without_index = {name: part for name, part in draft.items() if name != "index"}
    yield "no index", trial.refitted(without_index, shortlist=2 * SHORTLIST)
    yield "no experts", trial.refitted(draft, ("expert",))
    yield "no centroids", trial.refitted(draft, ("centroid",))
    yield "no peaks or coverage", trial.refitted(draft, ("peak", "covered", "matched"))
    yield "one channel", trial.refitted(draft | {"channels": replace(channels, of_feature=0 * channels.of_feature)})


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice(TEXT_NAMES))
@data_option
def main(sets: tuple[str, ...], data: Path) -> None:
    columns = {}
    for name in sets or TEXT_NAMES:
        inputs = build(name, data)
        with tempfile.TemporaryDirectory(dir=data) as work, closing(Runner(work, threads=WORKERS)) as runner:
            columns[name] = dict(lines(runner, *inputs))
    print_table(
        ["top-1 / 5 / 10", *columns], ([line, *(each[line] for each in columns.values())] for line in columns[name])
    )


if __name__ == "__main__":
    main()

"""What each part of the grouped recipe adds: `python -m tasks.ablation [SET...]`.

Each line changes one thing in the draft model, the one that has not yet learned the held-out rows, and fits the blend
again on those rows. At most 20,000 test rows are scored, evenly spaced.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from dask_ecoc.codes.hadamard import signs
from dask_ecoc.dataset.data import Data, prepare
from dask_ecoc.dataset.inputs import parse
from dask_ecoc.dataset.shards import Rows
from dask_ecoc.jobs.train import fit_shards
from dask_ecoc.kernels.arrays import csr
from dask_ecoc.kernels.heaps import best_first
from dask_ecoc.learners.sgd import RATES, ColumnBlock
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.ranker import Blend, held_out_offsets
from dask_ecoc.parts import SHORTLIST, Batch, apply_parts
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.recipes.grouped.decoder import word_offsets
from dask_ecoc.recipes.grouped.signals import CHANNELS
from dask_ecoc.recipes.grouped.softmax import softmax_pass
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.similarity.profiles import CENTROID, EXPERT, PEAK, SIGNALS
from tasks.compare import SETS
from tasks.datasets import build, data_option
from tasks.measure import print_table
from tasks.runs import WORKERS, accuracy, featurised, read_rows

_TEST_ROWS = 20_000
_CODE = SIGNALS - 3
_SUMS = _CODE // CHANNELS
_SQUARED_LOGITS = 1 / 16  # brings a sum of 256 regressed signs to the size of logits


class Trial:
    def __init__(self, data: Data, test: Path) -> None:
        rows, first = read_rows(test), [load_part(data.classes.part), load_part(data.features.part)]
        self.test, self.truth = featurised(first, rows.take(np.arange(0, len(rows), -(-len(rows) // _TEST_ROWS))))
        self.validation = Rows.join([shard.read() for shard in data.validation])
        self.sizes = first[0].counts

    def whole(self, parts: list[Any]) -> str:
        return accuracy(apply_parts(parts, Batch(features=self.test)).classes, self.truth)

    def refitted(self, parts: list[Any], dropped: Sequence[int] = (), shortlist: int = SHORTLIST) -> str:
        fitting, testing = (
            apply_parts(parts, Batch(features=x, shortlist=shortlist)) for x in (self.validation.features, self.test)
        )
        fitting.signals[:, :, dropped] = testing.signals[:, :, dropped] = 0
        truth = self.validation.classes
        offsets, hits = held_out_offsets(fitting.classes, truth, self.sizes), fitting.classes == truth[:, None]
        blend = Blend.fit(fitting.signals, offsets, hits, self.sizes[truth] ** -Settings().class_balance, 0)
        return accuracy(best_first(testing.classes, blend.scores(testing.signals))[0], self.truth)


def retrained(data: Data, scorer: Any, decoder: Any, softmax: bool) -> Any:
    """The segments again, for other groups or with each column learned alone."""
    blocks = [ColumnBlock.empty(*scorer.weights.shape[1:]) for _ in scorer.weights]
    for block, messages in zip(blocks, decoder.messages.T):
        targets = np.pad(signs(messages, decoder.masks), ((0, 0), (0, len(block.biases) - len(decoder.masks))))
        state = decoder.plan, word_offsets(messages, decoder.bits), block.weights, block.history, np.float32(8)
        for rows in (shard.read() for shard in data.shards):
            if softmax:
                softmax_pass(csr(rows.features), messages[rows.classes], rows.weights, *state)
            else:
                block.learn(*rows, targets, "squared", RATES["squared"])
    scale = np.float32(1 if softmax else _SQUARED_LOGITS)
    weights, biases = np.stack([each.weights for each in blocks]), np.concatenate([each.biases for each in blocks])
    return replace(scorer, weights=weights, scales=np.full_like(scorer.scales, scale), biases=biases * scale)


def lines(runner: Runner, train: Path, test: Path) -> Iterator[tuple[str, str]]:
    data = prepare(runner, parse(runner, list_sources([str(train)]), ReadOptions()), None, Settings())
    trial, fitted = Trial(data, test), fit_shards(runner, data, Settings())
    scorer, index, decoder, channels, profiles = draft = list(map(load_part, fitted.trial.parts[:-2]))
    yield "the saved model", trial.whole(list(map(load_part, fitted.parts)))
    yield "the draft", trial.refitted(draft)
    for name, settings in (
        ("not quantised", Settings(quantise=False)),
        ("greedy assignment", Settings(assignment="greedy")),
    ):
        yield name, trial.whole(list(map(load_part, fit_shards(runner, data, settings).trial.parts)))
    yield "squared loss for softmax", trial.refitted([retrained(data, scorer, decoder, False), *draft[1:]])
    shuffled = replace(decoder, messages=np.random.default_rng(0).permuted(decoder.messages, axis=0))
    yield (
        "random groups",
        trial.refitted([retrained(data, scorer, shuffled, True), index, shuffled, channels, profiles]),
    )
    yield "no code", trial.refitted([replace(scorer, scales=0 * scorer.scales), *draft[1:]], [_CODE])
    yield "no index", trial.refitted([scorer, *draft[2:]], shortlist=2 * SHORTLIST)
    for name, sums in (("experts", [EXPERT]), ("centroids", [CENTROID]), ("peaks or coverage", [PEAK, 3, 4])):
        yield (
            f"no {name}",
            trial.refitted(draft, [_SUMS * channel + each for channel in range(CHANNELS) for each in sums]),
        )
    yield "one channel", trial.refitted([*draft[:3], replace(channels, of_feature=0 * channels.of_feature), profiles])


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice(SETS))
@data_option
def main(sets: tuple[str, ...], data: Path) -> None:
    columns = {}
    for name in sets or SETS:
        inputs = build(name, data)
        with tempfile.TemporaryDirectory(dir=data) as work, closing(Runner(work, threads=WORKERS)) as runner:
            columns[name] = dict(lines(runner, *inputs))
    print_table(
        ["top-1 / 5 / 10", *columns], ([line, *(each[line] for each in columns.values())] for line in columns[name])
    )


if __name__ == "__main__":
    main()

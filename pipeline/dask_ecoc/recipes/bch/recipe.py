"""The bch recipe on sparse rows: McVay's method, with one code and one classifier for each of its columns."""

from dataclasses import replace
from typing import Any

from dask_ecoc.dataset.data import Data, class_blocks, partitions
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.learners.linear import padded
from dask_ecoc.learners.sgd import RATES
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.recipes.bch import code as assign
from dask_ecoc.recipes.bch.code import Code
from dask_ecoc.recipes.shared import calibration as calibrate
from dask_ecoc.recipes.shared import new_classes as newcomers
from dask_ecoc.recipes.shared import profiles as similarity
from dask_ecoc.recipes.shared import weights as train
from dask_ecoc.recipes.shared.examples import MOST_OWN_ROWS
from dask_ecoc.recipes.shared.fitted import Checkpoint, ColdStart, Fitted, Trial
from dask_ecoc.recipes.shared.sizing import block_columns, column_features
from dask_ecoc.recipes.shared.weights import Schedule
from dask_ecoc.runtime.runner import Runner, Task
from dask_ecoc.settings.learning import Settings

_PASSES = 2
_VW_COLUMNS = 32  # a task's; they share the formatting of the rows


def fit(runner: Runner, data: Data, settings: Settings) -> Fitted:
    code = make_code(runner, data, settings, lambda: _centroid_edges(runner, data, settings))
    if settings.learner == "vw":
        weights, scorer = None, _train_vw(runner, data, code, settings)
    else:
        weights = _train_sgd(runner, data, data.shards, code, settings, None)
        scorer = runner.submit(train.join_blocks, weights, code.columns)
    fitted = calibrated(runner, data, [scorer, code.decoder], {"columns": code.columns, "assignment": code.score})
    learned = replace(data, validation=[], held_out=[])
    return replace(fitted, checkpoint=Checkpoint(learned, runner.result(weights))) if weights else fitted


def fit_in_memory(runner: Runner, data: Data, settings: Settings, centroid_edges: Any = None) -> Fitted:
    """With a learner that holds all rows. Dense rows bring their own way to find similar classes."""
    from dask_ecoc.recipes.whole_data import (
        recipe as in_memory,  # not at the top: only these learners need scikit-learn
    )

    in_memory.require_room(runner, data, settings)
    edges = centroid_edges or _centroid_edges
    code = make_code(runner, data, settings, lambda: edges(runner, data, settings))
    parts, facts = in_memory.learn(runner, data, code.decoder, code.columns, settings)
    return calibrated(runner, data, [*parts, code.decoder], facts | {"columns": code.columns, "assignment": code.score})


def warm(runner: Runner, old: Fitted, checkpoint: Checkpoint, added: Data, settings: Settings) -> Fitted:
    """Learn added rows, going on from the old weights."""
    (scorer, decoder, calibrator), data = old.parts, replace(added, shards=added.shards + checkpoint.data.shards)
    if data.classes.count > checkpoint.data.classes.count:
        blocks = _profiles(runner, added, settings, added.shards)
        decoder = runner.result(runner.submit(newcomers.take_free_words, decoder, scorer, blocks, data.classes.count))
        if decoder is None:
            raise ColdStart("the code has too few free words for the new classes")
    code = Code(decoder, old.facts["columns"])
    weights = _train_sgd(runner, data, added.shards, code, settings, checkpoint.weights)
    parts = runner.result([runner.submit(train.join_blocks, weights, code.columns), decoder])
    fitted = calibrated(runner, data, parts, old.facts) if data.validation else Fitted([*parts, calibrator], old.facts)
    return replace(fitted, checkpoint=Checkpoint(replace(data, validation=[]), runner.result(weights)))


def make_code(runner: Runner, data: Data, settings: Settings, centroid_edges: Any) -> Code:
    """`centroid_edges()` submits the tasks that find similar classes, if the code needs them and the user gave none."""
    edges = []
    if settings.similarity:
        sources = list_sources([settings.similarity])
        edges = runner.result([runner.submit(similarity.given_similarity, each, data.classes) for each in sources])
        if ignored := sum(each.ignored for each in edges):
            runner.note(f"{settings.similarity}: ignored {ignored:,} lines with a label that is not a class")
    elif assign.needs_similarity(settings):
        edges = centroid_edges()
    chosen = settings.model_dump(include={"recipe", "seed", "code", "columns", "assignment", "decoding"})
    code: Code = runner.result(runner.submit(assign.assign_classes, data.classes.count, edges, Settings(**chosen)))
    return code


def calibrated(runner: Runner, data: Data, parts: list[Any], facts: dict[str, Any]) -> Fitted:
    """Finish a model whose parts leave a shortlist, best first: add its calibrator, and its validation accuracy."""
    listed = [runner.submit(calibrate.list_validation, shard, parts, data.classes.count) for shard in data.validation]
    files, result = runner.result((parts, runner.submit(calibrate.fit_calibrator, listed, data.classes.count)))
    files += result.parts
    return Fitted(files, facts | {"validation": result.validation}, trial=Trial(files, data.validation))


def _profiles(runner: Runner, data: Data, settings: Settings, touched_by: list[Shard] | None = None) -> list[Task]:
    blocks = class_blocks(runner, data, settings, 1, MOST_OWN_ROWS, touched_by)
    return [runner.submit(similarity.profile_block, data.shards, data.classes, block, True) for block in blocks]


def _centroid_edges(runner: Runner, data: Data, settings: Settings) -> list[Task]:
    table = runner.submit(similarity.join_profiles, _profiles(runner, data, settings))
    indexed = runner.submit(similarity.index_centroids, table)
    pieces = spans(data.classes.count, max(partitions(data, settings), data.classes.count >> 14))
    return [runner.submit(similarity.similar_classes, table, indexed, span, settings.seed) for span in pieces]


def _weighted_features(data: Data) -> int:
    return min(data.features.width, column_features(data.features.values))


def _train_sgd(
    runner: Runner, data: Data, shards: list[Shard], code: Code, settings: Settings, earlier: Any
) -> list[Task]:
    features = _weighted_features(data)
    schedule = Schedule(features, settings.passes or _PASSES, settings.rate or RATES[settings.loss], settings.quantise)
    most = block_columns(features)
    width = padded(-(-code.columns // (len(earlier) if earlier else -(-code.columns // most))))
    blocks = [range(first, min(first + width, code.columns)) for first in range(0, code.columns, width)]
    return [
        runner.submit(
            train.train_sgd, shards, code.decoder, span, width, settings.loss, schedule, earlier and earlier[n]
        )
        for n, span in enumerate(blocks)
    ]


def _train_vw(runner: Runner, data: Data, code: Code, settings: Settings) -> Task:
    schedule = Schedule(_weighted_features(data), settings.passes or _PASSES, settings.rate, False)
    pieces = spans(code.columns, -(-code.columns // _VW_COLUMNS))
    trained = [
        runner.submit(train.train_vw, data.shards, code.decoder, span, settings.loss, schedule) for span in pieces
    ]
    return runner.submit(train.join_vw, trained)

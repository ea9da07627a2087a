"""From parsed rows to the shards that every recipe learns from."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from dask_ecoc.dataset import census
from dask_ecoc.dataset import shards as shard
from dask_ecoc.dataset.census import ClassTable, Features
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.parse import DRAWS, RowFile
from dask_ecoc.dataset.shards import HoldOut, Shard
from dask_ecoc.recipes.shared.profiles import ClassBlock
from dask_ecoc.recipes.shared.sizing import Shape, block_values
from dask_ecoc.runtime.room import require_room, task_room
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings

_SHARD_VALUES = 4 << 20
_PARTITION_VALUES = 16 << 20
_SHUFFLED_PARTS = 64  # parts whose rows are mixed; a larger input is cut into interleaved sets of this many
_SAMPLE_ROWS, _SAMPLE_ROWS_A_CLASS = 100_000, 5
_MOST_GIVEN_VALIDATION = 50_000


@dataclass(frozen=True)
class Data:
    classes: ClassTable
    features: Features
    shards: list[Shard]  # none is empty
    validation: list[Shard]  # to fit and calibrate on; none is empty, but there may be none
    held_out: list[Shard]  # the same rows, if they came from the training input, to learn from afterwards

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.shards)


def prepare(
    runner: Runner, train: Parsed, validation: Parsed | None, settings: Settings, gate: float = 0, sampled: bool = False
) -> Data:
    """`gate` is the share of rows that no version trains on, so that versions can be compared on them.

    With `sampled`, a large input gives only some of its rows, but some of every class.
    """
    counts = count_rows(runner, train)
    table = runner.submit(census.list_classes, counts, train.integer_labels, int(gate * DRAWS), None)
    scaled = settings.estimator is None
    featuriser = runner.submit(census.make_featuriser, counts, train.layout, not settings.stepwise, scaled)
    classes, features = runner.result((table, featuriser))
    require_room(runner, Shape(classes.rows, features.width, classes.count, features.values, features.dense), settings)
    if settings.stepwise and train.layout.numbers and not train.layout.text:
        runner.note("this learner, loss or decoding takes dense rows as sparse; the defaults are far more accurate")
    for warning in classes.warnings:
        runner.note(warning)
    returned = settings.recipe == "grouped" or (
        (features.dense or bool(settings.compress)) and not (settings.in_memory or settings.stepwise)
    )
    share = 0 if validation else _validation_share(classes.rows, returned or sampled)
    if sampled:
        gate = max(gate, 1 - share - max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_CLASS * classes.count) / classes.rows)
    held = HoldOut(int(gate * DRAWS), int((1 - share) * DRAWS))
    shards, held_out = _shards(runner, train.parts, classes, features, held, settings)
    unseen = [runner.submit(shard.as_unseen, each, features.part) for each in held_out]
    fitting = given_validation(runner, validation, classes, features, settings) if validation else unseen
    return Data(classes, features, *(_filled(runner, each) for each in (shards, fitting, held_out)))


def extend(
    runner: Runner, old: Data, added: Parsed, validation: Parsed | None, settings: Settings, gate: float
) -> Data:
    """Shards of added sparse rows alone, with the old classes and features and the new ones after them."""
    counts = count_rows(runner, added)
    table = runner.submit(census.list_classes, counts, added.integer_labels, int(gate * DRAWS), old.classes)
    featuriser = runner.submit(census.extend_featuriser, counts, old.features, old.classes.rows)
    classes, features = runner.result((table, featuriser))
    shards, _ = _shards(runner, added.parts, classes, features, HoldOut(int(gate * DRAWS)), settings)
    fitting = given_validation(runner, validation, classes, features, settings) if validation else []
    return Data(classes, features, _filled(runner, shards), _filled(runner, fitting), [])


def given_validation(
    runner: Runner, rows: Parsed, classes: ClassTable, features: Features, settings: Settings
) -> list[Any]:
    share = min(1.0, _MOST_GIVEN_VALIDATION / rows.rows)
    piles = _piles(features.values / classes.rows * rows.rows * share, settings.partitions or 1)
    dealt = [
        runner.submit(shard.featurise_validation, part, classes, features.part, share, piles) for part in rows.parts
    ]
    gathered = [runner.submit(shard.gather_pile, [each[pile] for each in dealt], 0) for pile in range(piles)]
    if not _filled(runner, gathered):
        runner.note("no validation row has a class that training has, so probabilities are not calibrated")
    return gathered


def count_rows(runner: Runner, rows: Parsed) -> list[Any]:
    return runner.reduce(census.merge_counts, [runner.submit(census.count_part, part) for part in rows.parts], fan_in=8)


def _validation_share(rows: int, returned: bool) -> float:
    """A recipe that learns from the held-out rows in the end can afford more of them."""
    return min(16_000 / rows, max(0.1, min(0.25, 500 / rows))) if returned else min(2_000 / rows, 0.05)


def _piles(values: float, least: int) -> int:
    return max(ceil(values / _SHARD_VALUES), min(least, ceil(values / 1000)), 1)


def _shards(
    runner: Runner, parts: list[RowFile], classes: ClassTable, features: Features, held: HoldOut, settings: Settings
) -> tuple[list[Any], list[Any]]:
    """Training and held-out shards. Sparse rows are shuffled across the input, because files come sorted by class."""
    sets, partitions = ceil(len(parts) / _SHUFFLED_PARTS), settings.partitions or 1
    row_values, rows = features.values / classes.rows, sum(part.rows for part in parts)
    piles = 1 if features.dense else _piles(row_values * rows / sets, ceil(partitions / sets))
    held_piles = _piles(row_values * rows * (1 - held.validation / DRAWS), ceil(partitions / 4))
    dealt = [
        runner.submit(shard.featurise_part, part, classes, features.part, held, (piles, held_piles), settings.seed)
        for part in parts
    ]

    def gather(some: list[Any], side: str, pile: int) -> Any:
        return runner.submit(shard.gather_pile, [each.field(side)[pile] for each in some], settings.seed)

    if features.dense:
        shards = [each.field("training")[0] for each in dealt]
    else:
        shards = [gather(dealt[first::sets], "training", pile) for pile in range(piles) for first in range(sets)]
    return shards, [gather(dealt, "validation", pile) for pile in range(held_piles)]


def _filled(runner: Runner, shards: list[Any]) -> list[Shard]:
    return [each for each in runner.result(shards) if each.rows]


def partitions(data: Data, settings: Settings) -> int:
    """The pieces that each step is cut into. It never depends on the workers, so neither does the model."""
    return settings.partitions or min(max(data.features.values // _PARTITION_VALUES, 4), 256)


def class_blocks(
    runner: Runner,
    data: Data,
    settings: Settings,
    classes_a_row: int,
    most_rows: int,
    touched_by: list[Shard] | None = None,
) -> list[ClassBlock]:
    """Enough blocks that each one's rows fit in memory, if a row serves several classes and a class has a cap.

    Each class is learned by itself, so the number of blocks may follow the workers' memory.
    """
    count, row_values = data.classes.count, data.features.values / data.classes.rows
    examples = min(data.classes.rows * classes_a_row, count * most_rows)
    if touched_by is not None:  # large classes are the likeliest to be touched
        examples = min(examples, 4 * examples * sum(each.rows for each in touched_by) // count)
    most = block_values(task_room(runner))
    needed = ceil(examples * row_values / most) if data.features.values > most / 2 else 1
    blocks = min(max(needed, partitions(data, settings)), count)
    return [ClassBlock(number, blocks, touched_by) for number in range(blocks)]

"""The memory that one task of each stage needs, from the shape of the data. docs/sizing.md holds these against runs.

A stage that can be cut into smaller tasks is given at its smallest, because the graph cuts it to fit the workers.
"""

from dataclasses import dataclass, replace

from dask_ecoc.codes.bch import DEFAULT_LENGTH, message_bits
from dask_ecoc.learners.linear import STRIP
from dask_ecoc.recipes.dense.discriminant import COLUMNS_A_TASK, default_columns, most_rank
from dask_ecoc.recipes.dense.experts import axes_count
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.limits import MAX_COLUMNS

WORKER_BYTES = 400_000_000  # a worker between tasks: libraries, kernels, and what its allocators keep
BLOCK_BYTES = 32 << 20  # of class sums that are stored and read together
MOST_FEATURES, PROJECTED_FEATURES = 8192, 4096  # wider dense rows are projected

_DENSE_SHARD = 64 << 20
_SPARSE_SHARD = 32 << 20
_BLOCK_WEIGHTS = 80 << 20  # float32 weights that a task holds
_SHARD_COPIES = 3  # while one is decoded
_LEAST_BLOCK_VALUES, _MOST_BLOCK_VALUES = 1 << 20, 48 << 20
_EXAMPLE_BYTES = 20  # for each value of the rows that a block of classes gathers


@dataclass(frozen=True)
class Shape:
    rows: int
    features: int
    classes: int
    values: int  # entries of all rows
    dense: bool


def needs(shape: Shape, settings: Settings) -> dict[str, int]:
    """Bytes by stage, beyond WORKER_BYTES. Learners that hold all rows in memory are left to their own check."""
    stages = {"featurise": _featurise(shape)}
    if settings.in_memory or settings.compress == "auto":
        return stages
    if settings.compress and settings.stepwise:
        width = int(settings.compress)
        return stages | _bch(replace(shape, features=width, values=shape.rows * width), settings)
    if settings.compress or shape.dense:
        width = int(settings.compress or shape.features)
        width = width if width <= MOST_FEATURES else PROJECTED_FEATURES
        return stages | _dense(replace(shape, features=width, values=shape.rows * width), settings)
    return stages | (_grouped if settings.recipe == "grouped" else _bch)(shape, settings)


def segment_features(values: int) -> int:
    """The commonest features, which a full segment has weights for. The index and the experts serve the rare ones."""
    return min(max(values // 600, 3 << 14), 1 << 18)


def column_features(values: int) -> int:
    """Likewise in the bch recipe. The rest are too rare to repay a thousand weights each."""
    return min(max(values // 100, 1 << 17), 1 << 20)


def block_columns(features: int) -> int:
    """The most columns that a task of the bch recipe trains together."""
    return min(max(_BLOCK_WEIGHTS // features // STRIP, 1) * STRIP, 256)


def blocks_at_once(room: int, width: int) -> int:
    """Blocks of class sums that fit in a task beside X'X and a shard."""
    return max((room - 4 * width**2 - _SHARD_COPIES * _DENSE_SHARD) // BLOCK_BYTES, 1)


def block_values(room: int) -> int:
    """Values of the sparse rows that a task may gather for its block of classes."""
    return max(min((room - _SHARD_COPIES * _SPARSE_SHARD) // _EXAMPLE_BYTES, _MOST_BLOCK_VALUES), _LEAST_BLOCK_VALUES)


def _featurise(shape: Shape) -> int:
    if shape.dense:
        return 6 * min(4 * shape.values, _DENSE_SHARD) + 100 * shape.classes
    return 60 * min(shape.values, 4 << 20) + 40 * shape.features + 100 * shape.classes


def _code_columns(classes: int, settings: Settings) -> int:
    simplex = 2 ** message_bits(classes) - 1
    fixed = {"simplex": simplex, "one-vs-all": classes, "all-pairs": classes * (classes - 1) // 2}
    return min(fixed.get(settings.code, settings.columns or min(simplex, DEFAULT_LENGTH)), MAX_COLUMNS)


def _dense(shape: Shape, settings: Settings) -> dict[str, int]:
    """The rank is not chosen yet, so it is taken at its greatest."""
    classes, width, bch = shape.classes, shape.features, settings.recipe == "bch"
    columns = min(_code_columns(classes, settings), width) if bch else default_columns(classes, width)
    rank = min(most_rank(classes), columns)
    square, words = 4 * width**2, 4 * classes * rank
    shard, block = _SHARD_COPIES * min(4 * shape.values, _DENSE_SHARD), min(4 * classes * width, BLOCK_BYTES)
    code = (5 if bch else 1) * classes * min(columns, COLUMNS_A_TASK) if columns < width else 0
    stages = {
        "statistics": max(square + block + shard, 3 * square + 3 * block),
        "solve": 2 * square + max(square + 20 * width * columns + 16 * columns**2, max(words, code) + 3 * block),
        "select": words + 8 * width * rank + 2 * block + shard,
    }
    if not bch:
        experts = (1 if settings.quantise else 4) * classes * rank * axes_count(classes, rank, shape.rows // classes)
        stages["experts"] = max(words, shard + 3 * min(4 * shape.rows * rank, BLOCK_BYTES))
        stages["blend"] = words + experts + shard // 2
    return stages


def _entries(shape: Shape) -> int:
    """Pairs of a class and a feature that its rows have. Further rows of a class bring ever fewer new ones."""
    a_class = shape.values / shape.rows * (shape.rows / shape.classes) ** 0.85
    return int(min(shape.classes * min(a_class, shape.features), max(1 << 26, 2048 * shape.classes)))


def _grouped(shape: Shape, settings: Settings) -> dict[str, int]:
    table = (7 if settings.quantise else 16) * _entries(shape) + 40 * shape.classes
    index, shard = 4 * _entries(shape) + 4 * shape.features, _SHARD_COPIES * min(8 * shape.values, _SPARSE_SHARD)
    segment = 256 * min(shape.features, segment_features(shape.values))
    scorer = (settings.segments or 4) * segment * (1 if settings.quantise else 4)
    return {
        "profiles": table + shard,
        "index": table + 2 * index + 24 * shape.features,
        "grouping": 24 * min(_entries(shape), max(1 << 22, 32 * shape.classes)),
        "train": max(5 * segment + shard, 2 * scorer),
        "calibrate": max(table, index, scorer) + 2 * shard,
    }


def _bch(shape: Shape, settings: Settings) -> dict[str, int]:
    columns, shard = _code_columns(shape.classes, settings), _SHARD_COPIES * min(8 * shape.values, _SPARSE_SHARD)
    features = min(shape.features, column_features(shape.values))
    scorer = features * columns * (1 if settings.quantise and settings.learner == "sgd" else 4)
    block = 5 * min(columns, block_columns(features)) * (features + shape.classes)
    return {"similarity": 15 * _entries(shape), "train": max(block + shard, 2 * scorer), "calibrate": scorer + shard}

"""The bch recipe's memory, from the shape of the data."""

from dask_ecoc.dataset.data import Shape
from dask_ecoc.learners.linear import STRIP
from dask_ecoc.recipes.bch.code import most_columns
from dask_ecoc.recipes.shared.sizing import block_bytes, profile_entries, sparse_shard_bytes
from dask_ecoc.runtime.room import Need
from dask_ecoc.settings.learning import Settings

_BLOCK_WEIGHTS = 80 << 20  # float32 weights that a task holds
_FEWER_COLUMNS = "have fewer columns (--columns)"


def column_features(values: int) -> int:
    """Count the commonest features, which get weights. The rest are too rare to repay a thousand weights each."""
    return min(max(values // 100, 1 << 17), 1 << 20)


def block_columns(features: int) -> int:
    """The most columns that a task trains together."""
    return min(max(_BLOCK_WEIGHTS // features // STRIP, 1) * STRIP, 256)


def bch_needs(shape: Shape, settings: Settings) -> dict[str, Need]:
    columns = most_columns(shape.classes, settings)
    features = min(shape.features, column_features(shape.values))
    shard = sparse_shard_bytes(shape)
    scorer = features * columns * (1 if settings.quantise and settings.learner == "sgd" else 4)
    block = 5 * min(columns, block_columns(features)) * (features + shape.classes)
    return {
        "profiles": Need(block_bytes(shape)),
        "similarity": Need(15 * profile_entries(shape)),
        "train": Need(max(block + shard, 2 * scorer), _FEWER_COLUMNS),
        "calibrate": Need(scorer + shard, _FEWER_COLUMNS),
    }

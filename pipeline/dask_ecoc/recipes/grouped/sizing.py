"""The grouped recipe's memory, from the shape of the data."""

from dask_ecoc.dataset.data import Shape
from dask_ecoc.recipes.shared.sizing import profile_entries, sparse_shard_bytes
from dask_ecoc.runtime.room import Need
from dask_ecoc.settings.learning import Settings

DEFAULT_SEGMENTS = 4


def segment_features(values: int) -> int:
    """Count the commonest features, which a full segment has weights for. The index and the experts serve the rest."""
    return min(max(values // 600, 3 << 14), 1 << 18)


def grouped_needs(shape: Shape, settings: Settings) -> dict[str, Need]:
    entries = profile_entries(shape)
    table = (7 if settings.quantise else 16) * entries + 40 * shape.classes
    index = 4 * entries + 4 * shape.features
    shard = sparse_shard_bytes(shape)
    segment = 256 * min(shape.features, segment_features(shape.values))
    scorer = (settings.segments or DEFAULT_SEGMENTS) * segment * (1 if settings.quantise else 4)
    return {
        "profiles": Need(table + shard),
        "index": Need(table + 2 * index + 24 * shape.features),
        "grouping": Need(24 * min(entries, max(1 << 22, 32 * shape.classes))),
        "train": Need(max(5 * segment + shard, 2 * scorer)),
        "calibrate": Need(max(table, index, scorer) + 2 * shard),
    }

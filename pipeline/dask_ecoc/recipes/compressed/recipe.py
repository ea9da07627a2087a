"""Replace a run's shards by their random projections."""

from dataclasses import replace
from math import ceil

from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.recipes.compressed import stages as compress
from dask_ecoc.recipes.shared.sizing import MOST_FEATURES
from dask_ecoc.runtime.runner import Runner, Task
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import File

_SHARD_VALUES = 8 << 20


def compressed(runner: Runner, data: Data, dimension: int, settings: Settings) -> tuple[Data, File]:
    """The same rows as shards of `dimension` features, and the part that follows the model's featuriser."""
    if dimension >= data.features.width:
        raise InputError(f"cannot compress {data.features.width:,} features to {dimension:,}; give fewer dimensions")
    if dimension > MOST_FEATURES and not (settings.in_memory or settings.stepwise):
        raise InputError(f"compress is at most {MOST_FEATURES:,}, the widest rows that the dense solve takes")
    part = runner.submit(
        compress.make_compressor, data.shards[0], settings.projection, dimension, settings.seed, settings.stepwise
    )

    def project(shards: list[Shard]) -> list[Task]:
        return [
            runner.submit(compress.compress_rows, shard, span, part)
            for shard in shards
            for span in spans(shard.rows, ceil(shard.rows * dimension / _SHARD_VALUES))
        ]

    shards, validation, held_out = runner.result(
        [project(each) for each in (data.shards, data.validation, data.held_out)]
    )
    features = replace(
        data.features, width=dimension, dense=not settings.stepwise, values=data.classes.rows * dimension
    )
    return Data(data.classes, features, shards, validation, held_out), runner.result(part)

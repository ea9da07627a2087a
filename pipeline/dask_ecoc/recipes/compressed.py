"""Any other recipe, run on a random projection of the features."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.dataset.shards import Shard, write_shard
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.model.kinds import load_as
from dask_ecoc.projection import Projection
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.fitted import Fitted
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.columns import Compressor
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

_SHARD_VALUES = 8 << 20
_SCALING_ROWS = 2000


@dataclass(frozen=True)
class CompressedRecipe(Recipe):
    """Projects the features to `dimension` and hands them to `inner`. It leaves no checkpoint."""

    inner: Recipe
    dimension: int

    @property
    def title(self) -> str:
        return self.inner.title

    @property
    def dense(self) -> bool:
        return self.inner.dense

    @property
    def learns_held_out(self) -> bool:
        return self.inner.learns_held_out

    def takes(self) -> set[str]:
        return self.inner.takes() | {"projection"}

    def memory(self, shape: Shape) -> dict[str, Need]:
        width = int(min(self.dimension, self.inner.most_features))  # `fit` refuses more, with a better message
        return self.inner.memory(replace(shape, features=width, values=shape.rows * width, dense=self.dense))

    def fit(self, runner: Runner, data: Data) -> Fitted:
        width = data.features.width
        most = self.inner.most_features
        if self.dimension >= width:
            raise InputError(f"cannot compress {width:,} features to {self.dimension:,}; give fewer dimensions")
        if self.dimension > most:
            raise InputError(f"compress is at most {most:,}, the widest rows that the dense solve takes")
        if self.dimension != self.settings.compress:
            runner.note(
                f"{width:,} dense features are too many for X'X, so they are projected at random to "
                f"{self.dimension:,}; --compress sets another number, up to {most:,}"
            )
        projection, seed = self.settings.projection, self.settings.seed
        making = runner.submit(make_compressor, data.shards[0], projection, self.dimension, seed, sparse=not self.dense)
        compressor = runner.result(making)
        fitted = self.inner.fit(runner, self._projected(runner, data, compressor))
        parts = {"compressor": compressor} | fitted.parts
        return Fitted(parts, fitted.facts | {"compressed": self.dimension}, trial=fitted.trial)

    def _projected(self, runner: Runner, data: Data, compressor: File) -> Data:
        def project(shards: list[Shard]) -> list[Pending[Shard]]:
            return [
                runner.submit(compress_rows, shard, span, compressor)
                for shard in shards
                for span in spans(shard.rows, ceil(shard.rows * self.dimension / _SHARD_VALUES))
            ]

        shards, validation, held_out = runner.result(list(map(project, (data.shards, data.validation, data.held_out))))
        values = data.classes.rows * self.dimension
        features = replace(data.features, width=self.dimension, dense=self.dense, values=values)
        projected = replace(data, features=features, shards=shards, validation=validation, held_out=held_out)
        return replace(projected, compressor=compressor, to_go_on=False)


@stage("compress")
def make_compressor(work: Work, shard: Shard, kind: str, dimension: int, seed: int, sparse: bool) -> File:
    """Make the part that projects rows, scaled as a featuriser would: to unit length if `sparse`, or unit variance."""
    rows = shard.read().features[:: -(-shard.rows // _SCALING_ROWS)]
    projected = Projection(kind=kind, features=shard.width, dimension=dimension, seed=seed).apply(rows)
    # Dense rows are centred and standardised already, by all rows. One shard of them may be a single class.
    if isinstance(rows, np.ndarray):
        mean = np.zeros(dimension, np.float32)
        variance = shard.width / dimension
    else:
        mean = projected.mean(axis=0)
        variance = float(np.square(projected).mean())
    scale = float(1 / np.sqrt((variance or 1) * (dimension if sparse else 1)))
    return Compressor(kind, shard.width, seed, mean, scale, sparse).save(work)


@stage("compress")
def compress_rows(work: Work, shard: Shard, span: range, compressor: File) -> Shard:
    rows = shard.read().take(slice(span.start, span.stop))
    return write_shard(
        work, rows._replace(features=load_as(Compressor, compressor).compress(rows.features)), shard.seen
    )

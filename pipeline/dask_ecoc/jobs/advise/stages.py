"""Advise: survey a sample's margins, and compare models of it on the same validation rows."""

import numpy as np

from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.jobs.advise.choice import Loss, paired_loss
from dask_ecoc.jobs.advise.geometry import Geometry, survey
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.projection import Projection
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_SURVEY_ROWS = 20_000
_SURVEY_VALIDATION_ROWS = 4_000
_SURVEY_BYTES = 64 << 20


def _some(shards: list[Shard], most: int) -> tuple[Array, Array]:
    """Evenly spaced rows, and their classes."""
    rows, size = sum(each.rows for each in shards), sum(each.size for each in shards)
    step = max(-(-rows // most), -(-size // _SURVEY_BYTES))
    pieces = [shard.read().take(np.arange(number % step, shard.rows, step)) for number, shard in enumerate(shards)]
    return Rows.join(pieces)[:2]


@stage("advise")
def survey_rows(
    work: Work, shards: list[Shard], validation: list[Shard], kind: str, dimensions: list[int], seed: int
) -> Geometry:
    projections = [Projection(kind=kind, features=shards[0].width, dimension=each, seed=seed) for each in dimensions]
    return survey(_some(shards, _SURVEY_ROWS), _some(validation, _SURVEY_VALIDATION_ROWS), projections, seed)


@stage("advise")
def compare(work: Work, before: list[File], after: list[File]) -> Loss:
    """Find what compression costs, from two models' shortlists of the same rows."""
    return paired_loss(_first_is_right(before), _first_is_right(after))


def _first_is_right(listed: list[File]) -> Array:
    return np.concatenate([each["hits"][:, 0] for each in map(read_fields, listed)])

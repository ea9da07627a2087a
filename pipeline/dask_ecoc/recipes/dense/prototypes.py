"""Prototypes: deal a sample of each class's rows to its block, make the block's prototypes, and weigh them."""

from dataclasses import dataclass, replace

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.features.dense import DenseFeaturiser
from dask_ecoc.kernels.arrays import Array, offsets_of, places_by_key
from dask_ecoc.model.classes import Classes
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.recipes.dense.blending import PrototypeWeights, Tried, fit_prototype_weights
from dask_ecoc.recipes.dense.sampling import block_bounds, deal_sample, first_rows
from dask_ecoc.recipes.shared.class_blocks import joined_fields
from dask_ecoc.scoring.dense import rounded
from dask_ecoc.scoring.prototypes import START, Found, Prototypes
from dask_ecoc.similarity.microaggregation import near_groups
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_LEAST_A_CLASS = 8  # where not every row can be kept; fewer do no better than the experts
_VALUES = (1 << 24, 1 << 25)  # of all prototypes; each costs a multiplication for every row predicted
_WANTED_A_CLASS = 16
_MOST_PROTOTYPES = 1 << 18
_MOST_CENTRES = 256  # a class with more prototypes than this makes each of the fewest rows that it may
_ROWS_A_CENTRE = 4
_LEAST_SAMPLE = 32  # so that chance never leaves a large class with one or two rows
_TRIAL_ROWS = (1000, 4000)
_TRIAL_PRODUCTS = 1 << 35  # rows by the prototypes' values, which sets the time of a trial


def prototype_count(classes: int, width: int, rows: int, least_rows: int) -> int:
    """Choose how many prototypes a model may have. It is 0 if they would be too few to help."""
    possible = min(rows // least_rows + classes, rows)
    affordable = min(int(np.clip(classes * width * _WANTED_A_CLASS, *_VALUES)) // width, _MOST_PROTOTYPES)
    return min(possible, affordable) if affordable >= min(possible, _LEAST_A_CLASS * classes) else 0


def quotas(counts: Array, total: int) -> Array:
    """Share `total` prototypes evenly among classes that can have `counts`. A small class leaves some to others."""
    rising = np.sort(counts)
    levels = (total - np.cumsum(rising) + rising) // np.arange(len(counts), 0, -1)
    return np.asarray(np.minimum(counts, max(levels.max(), 1)))


def sample_sizes(quotas: Array, least_rows: int) -> Array:
    """Count the rows from which each class's prototypes are made."""
    return np.maximum(np.where(quotas <= _MOST_CENTRES, _ROWS_A_CENTRE, least_rows) * quotas, _LEAST_SAMPLE)


def centres(rows: Array, count: int, least_rows: int, rng: np.random.Generator) -> Array:
    """Stand for a class's rows by at most `count` means, each of `least_rows` or more, or by the mean of all."""
    members = near_groups(rows, max(min(count, len(rows) // least_rows), 1), rng)
    return np.asarray(members @ rows / members.sum(axis=1)[:, None])


@dataclass(frozen=True)
class PrototypePlan:
    quotas: File
    least_rows: int  # of a prototype
    rows: int  # that all prototypes are made from, about
    bounds: list[int]  # block i has the classes from bounds[i] to bounds[i + 1]


@stage("prototypes")
def plan_prototypes(work: Work, table: ClassTable, width: int, count: int, least_rows: int) -> PrototypePlan:
    """Share the prototypes among the classes, and cut those into blocks."""
    counts = table.read().counts
    shares = quotas(np.maximum(counts // least_rows, 1), count)
    rows = np.minimum(counts, sample_sizes(shares, least_rows))
    return PrototypePlan(work.write_fields(quotas=shares), least_rows, int(rows.sum()), block_bounds(rows * width))


@stage("prototypes")
def find_metric(work: Work, featuriser: File | None, width: int) -> File:
    """Give the factors that put standardised features back in their own units, or without a featuriser none."""
    metric = np.ones(width)
    if featuriser and (scale := load_as(DenseFeaturiser, featuriser).scale).any():
        metric = np.divide(scale[scale > 0].min(), scale, out=np.zeros(width), where=scale > 0)
    return work.write_fields(metric=metric.astype(np.float32))


@stage("prototypes")
def deal_features(work: Work, shards: list[Shard], table: ClassTable, plan: PrototypePlan) -> list[Shard]:
    """Deal a sample of each class's rows to the blocks of classes."""
    chances = sample_sizes(read_fields(plan.quotas)["quotas"], plan.least_rows) / table.read().counts
    return deal_sample(work, shards, chances, plan.bounds)


@stage("prototypes")
def fit_prototypes(work: Work, pieces: list[Shard], classes: range, plan: PrototypePlan, metric: File) -> File:
    """Make the prototypes of one block of classes. A class that the sample missed gets the mean of all rows."""
    features, numbers, *_ = Rows.join([piece.read() for piece in pieces]).shuffled()
    factors = read_fields(metric)["metric"]
    order, starts = places_by_key(numbers - classes.start, len(classes))
    rng = np.random.default_rng(classes.start)
    points = [
        centres(features[members] * factors, quota, plan.least_rows, rng)
        if len(members)
        else np.zeros_like(factors)[None]
        for members, quota in zip(np.split(order, starts[1:-1]), read_fields(plan.quotas)["quotas"][classes.start :])
    ]
    return work.write_fields(points=np.concatenate(points), counts=np.array([len(each) for each in points]))


@stage("prototypes")
def join_prototypes(work: Work, blocks: list[File], metric: File, bits: int) -> File:
    """Join blocks of prototypes into a part that has not been weighed yet."""
    points, counts = joined_fields(blocks).values()
    factors = read_fields(metric)["metric"]
    return Prototypes(factors, *rounded(points, bits, axis=0), offsets_of(counts), 1.0, list(START)).save(work)


@stage("blend")
def weigh_prototypes(
    work: Work, earlier: list[File], part: File, priors: File, validation: list[Shard], taken_from: ClassTable | None
) -> PrototypeWeights:
    """Find on validation rows what the prototypes add to the `earlier` parts.

    `taken_from` is the table of classes, if the rows were held out from training.
    """
    parts = [load_part(file) for file in earlier]
    prototypes = load_as(Prototypes, part)
    columns: list[tuple[Array, ...]] = []
    for rows in first_rows(validation, int(np.clip(_TRIAL_PRODUCTS // prototypes.points.size, *_TRIAL_ROWS))):
        batch = apply_parts(parts, Batch(features=rows.features))
        columns.append((*prototypes.find(batch), rows.classes, rows.weights, batch.classes))
    *found, classes, weights, listed = map(np.concatenate, zip(*columns))
    weights = weights * read_fields(priors)["importance"][classes]
    sizes = load_as(Classes, taken_from.part).counts if taken_from else None
    return fit_prototype_weights(Found(*found), Tried(classes, weights, listed, sizes), prototypes.rounding)


@stage("blend")
def weighted_prototypes(work: Work, part: File, weights: PrototypeWeights) -> File:
    return replace(load_as(Prototypes, part), floor=weights.floor, weights=weights.weights).save(work)

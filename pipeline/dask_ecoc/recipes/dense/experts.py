"""Experts: deal a sample of each class's outputs to its block, find the classes' principal axes, and weigh them."""

from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.kernels.arrays import Array, places_by_key
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.recipes.dense.blending import Factors, fit_blend
from dask_ecoc.recipes.dense.discriminant import Decoder, read_solution
from dask_ecoc.recipes.dense.sampling import block_bounds, deal_sample, first_rows
from dask_ecoc.scoring.dense import DenseExperts, FittedDecoder, opinions_of, packed, rounded, unpacked
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_MOST_ROWS = 128  # of a class, on average, that its expert learns from
_MOST_AXES = 16
_MOST_ENTRIES = 1 << 28  # of all experts together
_CLASSES_AT_ONCE = 64
_GAIN = 0.1  # a row from a new source is often a fainter version of its class, so the word itself counts as an axis
_BLEND_ROWS = 4000
_NOISE = 0.5  # of the variance within a class: an axis that has so much is half forgiven


def axes_count(classes: int, rank: int, rows: int) -> int:
    """Axes for each expert, where a large class has `rows` rows."""
    return min(_MOST_AXES, rank, rows - 1, _MOST_ENTRIES // (classes * rank))


class Shapes(NamedTuple):
    """What the experts of consecutive classes have learned."""

    axes: Array  # all four as in DenseExperts
    scales: Array
    centres: Array
    volumes: Array

    @classmethod
    def fit(
        cls, outputs: Array, places: Array, weights: Array, words: Array, most: int, noise: float, bits: int
    ) -> Self:
        """Find each class's principal axes.

        From rows' outputs and their classes' places in `words`. An axis of variance `noise` is half forgiven.
        """
        axes = np.zeros((len(words), most, words.shape[1]), np.float32)
        volumes = np.zeros(len(words), np.float32)
        order, starts = places_by_key(places, len(words))
        counts = np.diff(starts)
        for count in np.unique(counts[counts > 1]):
            alike = np.flatnonzero(counts == count)  # classes of one size share a call to LAPACK
            for some in np.array_split(alike, -(-len(alike) // _CLASSES_AT_ONCE)):
                members = order[starts[some, None] + np.arange(count)]
                shares = (weights[members] + 1e-30) / (weights[members] + 1e-30).sum(axis=1, keepdims=True)
                residuals = (outputs[members] - words[some, None]) * np.sqrt(shares)[..., None]
                residuals = np.hstack([residuals, np.float32(_GAIN) * words[some, None]])
                variances, found = _principal_axes(residuals, most)
                found /= np.sqrt(variances + noise)[..., None]
                axes[some, : variances.shape[1]] = found
                volumes[some] = np.log1p(variances / noise).sum(axis=1) / 2
        axes, scales = rounded(axes, bits, axis=2)
        return cls(packed(axes, bits), scales, np.einsum("ijk,ik->ij", axes, words), volumes)


def _principal_axes(stacks: Array, most: int) -> tuple[Array, Array]:
    """Find, for each stack of rows, the largest eigenvalues of X'X, and its eigenvectors times their roots."""
    wide = stacks.shape[1] < stacks.shape[2]
    values, vectors = np.linalg.eigh(stacks @ stacks.mT if wide else stacks.mT @ stacks)
    values = np.maximum(values[:, -most:], 0)
    vectors = np.ascontiguousarray(vectors.mT[:, -most:])
    return values, vectors @ stacks if wide else vectors * np.sqrt(values)[..., None]


@dataclass(frozen=True)
class ExpertPlan:
    axes: int
    rows: int  # that all experts learn from, about
    bounds: list[int]  # block i has the classes from bounds[i] to bounds[i + 1]


@stage("experts")
def plan_experts(work: Work, table: ClassTable, rank: int) -> ExpertPlan:
    """Choose the axes of an expert, and cut the classes into blocks."""
    counts = np.minimum(table.read().counts, _MOST_ROWS)
    axes = axes_count(table.count, rank, int(np.quantile(counts, 0.99)))
    return ExpertPlan(axes, int(counts.sum()), block_bounds((counts + axes) * rank))


@stage("experts")
def deal_outputs(
    work: Work, shards: list[Shard], solution: File, rank: int, table: ClassTable, plan: ExpertPlan
) -> list[Shard]:
    """Work out the unfaded outputs of a sample of each class's rows, and deal them to the blocks of classes."""
    directions = np.ascontiguousarray(read_solution(solution).directions[:, :rank])
    return deal_sample(work, shards, _MOST_ROWS / table.read().counts, plan.bounds, directions)


@stage("experts")
def fit_shapes(
    work: Work, pieces: list[Shard], decoder: Decoder, classes: range, axes: int, bits: int, least_rows: int
) -> File:
    """Fit the experts of one block of classes. An axis would give away the rows of a class below `least_rows`."""
    rows = Rows.join([piece.read() for piece in pieces])
    outputs, numbers, weights, *_ = rows.take(np.bincount(rows.classes)[rows.classes] >= least_rows)
    del rows
    faded = outputs[:, : len(decoder.fades)] * np.array(decoder.fades, np.float32)
    del outputs
    words = load_as(FittedDecoder, decoder.part).float_words(slice(classes.start, classes.stop))
    shapes = Shapes.fit(faded, numbers - classes.start, weights, words, axes, _NOISE * decoder.variance, bits)
    return work.write_fields(**shapes._asdict())


@stage("blend")
def weigh_experts(work: Work, decoder: Decoder, shapes: list[File], priors: File, validation: list[Shard]) -> Factors:
    """Find on validation rows how far the experts can be trusted."""
    parts = [load_part(decoder.part)]
    odds, importance = itemgetter("priors", "importance")(read_fields(priors))
    columns = []
    joined = _joined(shapes, len(odds))
    joined = joined._replace(axes=unpacked(joined.axes))
    for rows in first_rows(validation, _BLEND_ROWS):
        batch = apply_parts(parts, Batch(features=rows.features))
        forgiven = volumes = np.zeros_like(batch.scores)
        if shapes:
            volumes = joined.volumes[batch.classes]
            forgiven = opinions_of(batch.outputs, batch.classes, *joined) + volumes
        hits = batch.classes == rows.classes[:, None]
        columns.append(
            (batch.scores, forgiven, volumes, odds[batch.classes], hits, rows.weights * importance[rows.classes])
        )
    return fit_blend(*map(np.concatenate, zip(*columns))) if columns else Factors()


@stage("blend")
def gather_experts(work: Work, shapes: list[File], priors: File, factors: Factors) -> File:
    """Join the blocks of experts into the model's part."""
    odds = read_fields(priors)["priors"]
    joined = _joined(shapes if factors.trust else [], len(odds))
    joined = joined._replace(volumes=joined.volumes * np.float32(factors.thrift))
    return DenseExperts(*joined, odds, factors.sharpness, factors.trust).save(work)


def _joined(files: list[File], classes: int) -> Shapes:
    """Join blocks of experts, one at a time, so that they are never held twice."""
    joined = [np.empty(0, np.float32)] * len(Shapes._fields)
    first = 0
    for file in files:
        block = Shapes(**read_fields(file))
        if not first:
            joined = [np.empty((classes, *each.shape[1:]), each.dtype) for each in block]
        for whole, piece in zip(joined, block):
            whole[first : first + len(piece)] = piece
        first += len(block.volumes)
    return Shapes(*joined)

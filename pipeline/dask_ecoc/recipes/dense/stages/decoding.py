"""Solve for the columns at each shrinkage, try ranks on validation rows, and fit the decoder of the best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dask_ecoc.codes.decoder import ClassCode
from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Rows, Shard
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.kinds import load_as
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.recipes.dense import selection
from dask_ecoc.recipes.dense.decoder import FittedDecoder, FittedLabelDecoder, mean_outputs
from dask_ecoc.recipes.dense.discriminant import Discriminant, code_products, output_variance, solve
from dask_ecoc.recipes.dense.stages.statistics import read_scatter, read_sums
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_TRIAL_ROWS = 3000
_FEWEST_TRIAL_ROWS = 500
_TRIAL_SCORES = 1 << 27  # rows by classes, which sets the time of a trial


@dataclass(frozen=True)
class Choice:
    shrinkage: float
    rank: int
    flawless: bool  # on validation rows, so that nothing further is worth trying


@dataclass(frozen=True)
class Decoder:
    part: File
    fades: list[float]  # of its directions
    variance: float  # of an output, within a class


def first_rows(shards: Sequence[Shard], count: int) -> Iterator[Rows]:
    """Read the first `count` rows. Validation shards are shuffled, so those are a fair sample."""
    for shard in shards:
        if count > 0:
            yield shard.read().take(slice(count))
        count -= shard.rows


def read_solution(file: File) -> Discriminant:
    return Discriminant(**read_fields(file))


@stage("solve")
def multiply_code(work: Work, blocks: list[File], scatter: File, code: File, columns: range) -> File:
    """S'M for some columns of a decoder's code."""
    words = load_as(ClassCode, code).targets(columns)
    return work.write_fields(products=code_products(read_sums(blocks), words, read_scatter(scatter).mean))


@stage("solve")
def multiply_random_code(
    work: Work, blocks: list[File], scatter: File, classes: int, columns: range, seed: int
) -> File:
    """S'M for some columns of a random code."""
    words = np.random.default_rng([seed, columns.start]).integers(2, size=(classes, len(columns)), dtype=np.int8)
    words *= 2
    words -= 1
    return work.write_fields(products=code_products(read_sums(blocks), words, read_scatter(scatter).mean))


@stage("solve")
def solve_columns(work: Work, scatter: File, products: list[File], refits: int, shrinkage: float, most: int) -> File:
    """Solve for all columns at one shrinkage, and keep the best directions among their outputs."""
    right_sides = np.hstack([read_fields(file)["products"] for file in products]) if products else None
    return work.write_fields(**solve(read_scatter(scatter), shrinkage, most, right_sides, refits)._asdict())


@stage("select")
def try_ranks(work: Work, solution: File, blocks: list[File], table: ClassTable, validation: list[Shard]) -> File:
    """The merits of each rank that is worth trying, on a sample of the validation rows."""
    discriminant = read_solution(solution)
    classes = table.count
    count = int(np.clip(_TRIAL_SCORES // classes, _FEWEST_TRIAL_ROWS, _TRIAL_ROWS))
    weights = _joined([rows.weights for rows in first_rows(validation, count)])
    means = np.empty((classes, 0), np.float32)  # along the directions of the ranks so far

    def merits_at(rank: int) -> Array:
        nonlocal means
        further = np.ascontiguousarray(discriminant.directions[:, means.shape[1] : rank])
        means = np.hstack([means, mean_outputs(further, read_sums(blocks), classes)])
        decoder = FittedDecoder(discriminant.weights(rank), means * discriminant.fades(rank))
        if table.multi_label:
            decoder = FittedLabelDecoder.of(decoder, read_sums(blocks))
        merits = []
        for rows in first_rows(validation, count):
            listed = apply_parts([decoder], Batch(features=rows.features, shortlist=selection.PLACES)).classes
            merits.append(selection.merits(listed, rows.classes))
        return _joined(merits)

    tried = selection.try_ranks(merits_at, len(discriminant.spreads), weights)
    return work.write_fields(ranks=list(tried), merits=np.stack(list(tried.values())), weights=weights)


@stage("select")
def choose(work: Work, trials: dict[float, File], default: float) -> Choice:
    """Choose the shrinkage and the rank, from the merits that `try_ranks` found at each shrinkage."""
    fields = {shrinkage: read_fields(file) for shrinkage, file in trials.items()}
    tried = {shrinkage: dict(zip(each["ranks"], each["merits"])) for shrinkage, each in fields.items()}
    weights = fields[default]["weights"]
    shrinkage, rank = selection.choose(tried, default, weights)
    return Choice(shrinkage, rank, selection.is_flawless(tried[shrinkage][rank], weights))


@stage("solve")
def fit_decoder(
    work: Work, solution: File, rank: int, bits: tuple[int, int], scatter: File, blocks: list[File], table: ClassTable
) -> Decoder:
    """Make the decoder: the first `rank` directions, and each class's mean output as its word."""
    discriminant = read_solution(solution)
    weights = discriminant.weights(rank)
    variance = output_variance(read_scatter(scatter), weights)
    decoder = FittedDecoder.fit(weights, read_sums(blocks), table.count, bits)
    if table.multi_label:
        decoder = FittedLabelDecoder.of(decoder, read_sums(blocks))
    return Decoder(decoder.save(work), discriminant.fades(rank).tolist(), variance)


def _joined(pieces: list[Array]) -> Array:
    return np.concatenate([np.empty(0, np.float32), *pieces])

"""Vectors: fit a space to a sample of the rows' embeddings, and then place each block of classes in it."""

import numpy as np
import scipy.sparse as sp

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.dataset.draws import uniform
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.dataset.shuffle import split_by, transposed
from dask_ecoc.kernels.arrays import Array, offsets_of, places_by_key, unit_vectors
from dask_ecoc.model.label_sets import LabelSets
from dask_ecoc.recipes.shared.class_blocks import ClassBlock, joined_fields
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.vectors import Space, VectorIndex, narrowed
from dask_ecoc.similarity.microaggregation import near_groups
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_fields, read_fields
from dask_ecoc.storage.work import Work, stage

_PROTOTYPES = 1 << 16  # of all classes together
_HEADER_BYTES = 3000
_MOST_DIRECTIONS = 512  # wider embeddings are cut to their principal axes
_SHRINKAGE = 1.0  # of the mean variance, added to each direction's
_STEPS, _STEP_ROWS = 200, 256
_MOST_PASSES = 8
_RATE = 0.0015
_SHARPNESS = 20.0
_PRIOR = 0.5  # the power of a class's size, in the softmax
_SAMPLED_VALUES = 1 << 25
_SAMPLED_CLASSES = 4096
_SAMPLED_ROWS = 1 << 16
_MOST_PROTOTYPES = 256  # of a class


def _vector_bytes(width: int) -> int:
    return min(width, _MOST_DIRECTIONS) + 4


def least_bytes(width: int, classes: int) -> int:
    """The size of an index without prototypes, for embeddings of a width."""
    directions = min(width, _MOST_DIRECTIONS)
    return _HEADER_BYTES + 4 * (width + (width + directions) * directions) + classes * (_vector_bytes(width) + 4)


def vector_need(shape: Shape) -> Need:
    """Estimate the memory of the largest task: that which fits the space, or that which joins the index."""
    fitting = 16 * min(shape.rows * shape.vector_width, _SAMPLED_VALUES) + 32 * shape.vector_width**2
    return Need(max(fitting, 3 * least_bytes(shape.vector_width, shape.classes + _PROTOTYPES)))


def make_space(runner: Runner, data: Data, seed: int) -> Pending[File]:
    samples = [runner.submit(sample_vectors, shard, data.classes, seed) for shard in data.shards]
    return runner.submit(fit_space, samples, seed)


def make_vector_index(
    runner: Runner, data: Data, space: Pending[File], blocks: list[ClassBlock], least_rows: int, room: int | None
) -> Pending[File]:
    """Place the classes in a space. A prototype has at least `least_rows`, and all of them fit in `room` bytes."""
    prototypes = _PROTOTYPES if room is None else min(_PROTOTYPES, room // _vector_bytes(data.features.vector_width))
    dealt = [
        runner.submit(deal_vectors, shard, space, data.classes, blocks, prototypes, least_rows) for shard in data.shards
    ]
    placed = [
        runner.submit(place_block, block, pieces, least_rows)
        for block, pieces in zip(blocks, transposed(dealt, len(blocks)))
    ]
    return runner.submit(join_vectors, space, placed)


def fitted_space(vectors: Array, classes: Array, seed: int) -> Space:
    """Fit the space to some rows, of which there may be none.

    Whitening plays down the directions in which the rows of one class differ. A linear map then takes a whitened row
    nearer to its class's centroid than to the others', and is learned by a softmax over those centroids.
    """
    vectors = vectors.astype(np.float32)
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    centre = vectors.sum(axis=0) / np.float32(max(len(vectors), 1))
    vectors -= centre
    whitening = _whitening(vectors, classes, sizes)
    mapping = _mapping(unit_vectors(vectors @ whitening), classes, sizes, np.random.default_rng(seed))
    return Space(centre, whitening, mapping)


def class_sums(vectors: Array, classes: Array, count: int, weights: Array | None = None) -> Array:
    weights = np.ones(len(classes), np.float32) if weights is None else weights
    membership = sp.csr_array((weights, (classes, np.arange(len(classes)))), shape=(count, len(classes)))
    return np.asarray(membership @ vectors.astype(np.float32, copy=False))


def _whitening(centred: Array, classes: Array, sizes: Array) -> Array:
    width = centred.shape[1]
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -_MOST_DIRECTIONS:] if width > _MOST_DIRECTIONS else np.eye(width)
    reduced = centred @ axes.astype(np.float32)
    residues = reduced - (class_sums(reduced, classes, len(sizes)) / sizes[:, None].astype(np.float32))[classes]
    variances, directions = np.linalg.eigh((residues.T @ residues).astype(float) / max(len(residues), 1))
    scales = (np.maximum(variances, 0) + _SHRINKAGE * variances.mean() + 1e-4) ** -0.5
    return np.ascontiguousarray(axes @ (directions * scales), np.float32)


def _mapping(rows: Array, classes: Array, sizes: Array, rng: np.random.Generator) -> Array:
    """Learn the map by Adam with one second moment. A row is left out of its own class's centroid."""
    mapping = np.eye(rows.shape[1], dtype=np.float32)
    usable = np.flatnonzero(sizes[classes] > 1)
    steps = min(_STEPS, _MOST_PASSES * len(usable) // _STEP_ROWS)
    sums = class_sums(rows, classes, len(sizes))
    centroids = unit_vectors(sums)
    priors = _PRIOR * np.log(sizes, dtype=np.float32)
    mean = np.zeros_like(mapping)
    square = 0.0
    for step in range(1, steps + 1):
        some = rng.choice(usable, _STEP_ROWS)
        own = unit_vectors(sums[classes[some]] - rows[some])
        gradient = _gradient(mapping, rows[some], classes[some], own, centroids, priors)
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (float(np.mean(gradient**2)) - square)
        rate = _RATE * min(1, 2 - 2 * step / steps)
        mapping -= np.float32(rate / (square / (1 - 0.99**step) + 1e-20) ** 0.5) * mean
    return mapping


def _gradient(mapping: Array, rows: Array, classes: Array, own: Array, centroids: Array, priors: Array) -> Array:
    """The gradient of the softmax's loss, up to a factor. `own` stands for the centroid of each row's class."""
    mapped = rows @ mapping
    lengths = np.maximum(np.linalg.norm(mapped, axis=1, keepdims=True), 1e-6)
    mapped /= lengths
    true = np.arange(len(rows)), classes
    shares = mapped @ centroids.T
    shares[true] = np.sum(mapped * own, axis=1)
    np.exp(_SHARPNESS * shares + priors, out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    pull = (shares[true] - 1)[:, None] * own
    shares[true] = 0
    change = shares @ centroids + pull
    change -= mapped * np.sum(change * mapped, axis=1, keepdims=True)  # a change of length has no effect
    return np.asarray(rows.T @ (change / lengths) / len(rows))


def _chances(counts: Array, budget: int, most: int) -> Array:
    """Give, by class, a row's chance to be chosen: for the same quota of every class, and `budget` rows in all."""
    quotas = np.arange(most + 1)
    classes_with = np.bincount(np.minimum(counts, most), minlength=most + 1)
    totals = np.minimum(quotas[:, None], quotas) @ classes_with
    return np.asarray(np.minimum(quotas[totals <= budget][-1] / np.maximum(counts, 1), 1))


def _embedded_rows(shard: Shard) -> tuple[Array, Array, Array, Array]:
    """Read the vectors, classes and weights of the rows that have an embedding, and draw a number for each.

    A row with several classes comes once for each.
    """
    rows = shard.read()
    assert rows.vectors is not None
    own = LabelSets.of(rows.classes)
    own = own.only(np.asarray(rows.vectors.any(axis=1))[own.rows])
    draws = uniform(rows.keys[own.rows], own.classes)
    return rows.vectors[own.rows], own.classes, rows.weights[own.rows], draws


def _read_space(file: File) -> Space:
    """Read a space that was stored alone, or as part of an index."""
    fields = read_fields(file)
    return Space(*(fields[name] for name in Space._fields))


@stage("vectors")
def sample_vectors(work: Work, shard: Shard, table: ClassTable, seed: int) -> File:
    """Take a shard's share of the rows that the space is fitted to. Classes of one row are the last to be chosen."""
    vectors, classes, _, draws = _embedded_rows(shard)
    counts = table.read().counts.copy()
    counts[np.argsort(np.random.default_rng(seed).random(len(counts)) + (counts < 2))[_SAMPLED_CLASSES:]] = 0
    budget = min(_SAMPLED_ROWS, _SAMPLED_VALUES // vectors.shape[1])
    chosen = (counts[classes] > 0) & (draws < _chances(counts, budget, most=2048)[classes])
    return work.write_fields(vectors=vectors[chosen], classes=classes[chosen])


@stage("vectors")
def fit_space(work: Work, samples: list[File], seed: int) -> File:
    sample = joined_fields(samples)
    return work.write_fields(**fitted_space(sample["vectors"], sample["classes"], seed)._asdict())


@stage("vectors")
def deal_vectors(
    work: Work, shard: Shard, space: File, table: ClassTable, blocks: list[ClassBlock], prototypes: int, least_rows: int
) -> list[File]:
    """Whiten a shard's vectors, and write a piece for each block: its classes' sums, and rows for the prototypes."""
    vectors, classes, weights, draws = _embedded_rows(shard)
    whitened = _read_space(space).whitened(vectors)
    counts = table.read().counts
    is_kept = draws < _chances(counts, least_rows * prototypes, least_rows * _MOST_PROTOTYPES)[classes]

    def piece(inside: Array) -> dict[str, Array]:
        kept = inside[is_kept[inside]]
        present, places = np.unique(classes[inside], return_inverse=True)
        sums = class_sums(whitened[inside], places, len(present), weights[inside])
        codes, scales = narrowed(whitened[kept])
        return {"present": present, "sums": sums, "owners": classes[kept], "codes": codes, "scales": scales}

    numbers = np.searchsorted([block.stop for block in blocks], classes, "right")
    return work.write_pieces([pack_fields(piece(inside)) for inside in split_by(numbers, len(blocks))])


@stage("vectors")
def place_block(work: Work, block: ClassBlock, pieces: list[File], least_rows: int) -> File:
    """Make the centroids and prototypes of a block of classes, from its piece of every shard."""
    sums = None
    kept = []
    for piece in map(read_fields, pieces):
        sums = np.zeros((len(block), piece["sums"].shape[1]), np.float32) if sums is None else sums
        sums[piece["present"] - block.first] += piece["sums"]
        kept.append([piece[name].copy() for name in ("owners", "codes", "scales")])
    assert sums is not None
    owners, codes, scales = map(np.concatenate, zip(*kept))
    order, starts = places_by_key(owners - block.first, len(block))
    lengths = np.diff(starts) // least_rows
    rng = np.random.default_rng(block.first)
    grouped = [sums[:0]]
    for c in np.flatnonzero(lengths):
        own = order[starts[c] : starts[c + 1]]
        rows = codes[own] * scales[own, None]
        grouped.append(near_groups(rows, lengths[c], rng) @ rows)
    centroids, centroid_scales = narrowed(sums)
    prototypes, prototype_scales = narrowed(np.concatenate(grouped))
    return work.write_fields(
        centroids=centroids,
        centroid_scales=centroid_scales,
        lengths=lengths,
        prototypes=prototypes,
        prototype_scales=prototype_scales,
    )


@stage("vectors")
def join_vectors(work: Work, space: File, blocks: list[File]) -> File:
    tables = joined_fields(blocks)
    starts = offsets_of(tables.pop("lengths")).astype(np.uint32)
    return VectorIndex(**_read_space(space)._asdict(), starts=starts, **tables).save(work)

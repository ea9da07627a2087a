"""Shard: featurise each part, deal its rows into piles, and gather each pile into a shuffled shard.

Dense training rows need no shuffle, so their shards only point into the parts, and are featurised as they are read.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.draws import DRAWS
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.features.dense import DenseFeaturiser
from dask_ecoc.features.featuriser import Featuriser
from dask_ecoc.features.keys import numeric_rows
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import Array, Matrix, sparse
from dask_ecoc.model.classes import UNKNOWN, Classes
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.parts import SHORTLIST, Batch, Part, apply_parts, batch_rows
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import list_parts, pack_mappable_table, read_table
from dask_ecoc.storage.work import Work, stage


class Rows(NamedTuple):
    features: Matrix
    classes: Array
    weights: Array  # 1 on average

    def take(self, which: Array | slice) -> "Rows":
        return Rows(self.features[which], self.classes[which], self.weights[which])

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        features, classes, weights = zip(*pieces)
        joined = sp.vstack(features, format="csr") if sp.issparse(features[0]) else np.concatenate(features)
        return cls(joined, np.concatenate(classes), np.concatenate(weights))

    def table(self) -> pa.Table:
        columns = {"class": self.classes, "weight": self.weights}
        matrix = self.features
        if sp.issparse(matrix):
            starts = matrix.indptr.astype(np.int32, copy=False)
            columns["indices"] = pa.ListArray.from_arrays(starts, matrix.indices.astype(np.int32, copy=False))
            columns["values"] = pa.ListArray.from_arrays(starts, matrix.data)
        else:
            columns["dense"] = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
        return pa.table(columns)


@dataclass(frozen=True)
class Origin:
    """Where the features of a dense shard come from."""

    part: RowFile
    featuriser: File

    def features(self, places: Array) -> Array:
        """Featurise some of the part's rows."""
        return load_as(DenseFeaturiser, self.featuriser).features_of(self.part.read_dense(places), len(places))


@dataclass(frozen=True)
class Shard:
    """A file of featurised rows. With an `origin`, it holds their places in a part instead of their features."""

    file: File
    rows: int
    width: int
    origin: Origin | None = None

    @property
    def size(self) -> int:
        """The bytes that its rows take once they are read."""
        return self.file.size + (4 * self.rows * self.width if self.origin else 0)

    def read(self, wanted: Callable[[Array], Array] | None = None) -> Rows:
        """Read the rows, or those that `wanted` marks when it is given their classes. Their matrix is read-only."""
        table = read_table(self.file)
        classes = np.array(table["class"])
        weights = np.array(table["weight"])
        kept = wanted(classes) if wanted else slice(None)
        if self.origin:
            return Rows(self.origin.features(np.array(table["place"])[kept]), classes[kept], weights[kept])
        if "dense" in table.column_names:
            features = numeric_rows(table)
        else:
            starts, indices = list_parts(table["indices"])
            features = sparse(starts, indices, list_parts(table["values"])[1], self.width)
        rows = Rows(features, classes, weights)
        return rows.take(kept) if wanted else rows


@dataclass(frozen=True)
class HoldOut:
    """Which draws are kept from training. A class's anchor row never is, so every class is learned."""

    gate: int = 0  # draws below this are left out altogether, to judge new versions
    validation: int = DRAWS  # draws from this one up are for validation


@dataclass(frozen=True)
class Piles:
    training: list[Shard]
    validation: list[Shard]


def write_shards(work: Work, pieces: Sequence[Rows]) -> list[Shard]:
    files = work.write_pieces([pack_mappable_table(rows.table()) for rows in pieces])
    return [Shard(file, *rows.features.shape) for file, rows in zip(files, pieces)]


def _weights(table: pa.Table, mean_weight: float) -> Array:
    return np.asarray(table["weight"].to_numpy().astype(float) / mean_weight, np.float32)


def _featurised(table: pa.Table, classes: Classes, featuriser: Featuriser, mean_weight: float) -> Rows:
    features = apply_parts([featuriser], Batch(table)).features
    return Rows(features, classes.numbers(table["label"]), _weights(table, mean_weight))


def _sides(numbers: Array, draws: Array, chances: Array, classes: Classes, held: HoldOut) -> tuple[Array, Array]:
    """Mark the rows for training, and those that their `chances` hold out. `numbers` are their classes."""
    anchored = draws == classes.anchors[numbers]
    validation = (draws >= held.gate) & (chances >= held.validation)
    validation[np.flatnonzero(anchored)[np.unique(numbers[anchored], return_index=True)[1]]] = False  # one copy
    return ~validation & (anchored | (draws >= held.gate)), validation


def _deal(work: Work, rows: Rows, chosen: Array, piles: int, rng: np.random.Generator) -> list[Shard]:
    places = np.flatnonzero(chosen)
    pile_of = rng.integers(piles, size=len(places))
    return write_shards(work, [rows.take(places[pile_of == pile]) for pile in range(piles)])


@stage("featurise")
def featurise_part(
    work: Work,
    part: RowFile,
    table: ClassTable,
    featuriser_file: File,
    held: HoldOut,
    piles: tuple[int, int],
    seed: int,
) -> Piles:
    """Featurise sparse rows, and deal them at random into `piles`: so many for training, and so many held out."""
    parsed = part.read_weighted()
    classes = load_as(Classes, table.part)
    rows = _featurised(parsed, classes, load_as(Featuriser, featuriser_file), table.mean_weight)
    draws = parsed["draw"].to_numpy().astype(np.int64)
    rng = np.random.default_rng([seed, int(part.file.checksum, 16)])
    # Sparse rows often repeat. Were all copies held out together, the only ones left to match would have other labels,
    # and the ranker would learn that an exact match is wrong. So each takes its own chance.
    chances = rng.integers(held.gate, DRAWS, size=len(draws))
    training, validation = _sides(rows.classes, draws, chances, classes, held)
    return Piles(_deal(work, rows, training, piles[0], rng), _deal(work, rows, validation, piles[1], rng))


@stage("featurise")
def split_dense_part(
    work: Work, part: RowFile, table: ClassTable, featuriser_file: File, held: HoldOut, held_piles: int, seed: int
) -> Piles:
    """Make one shard that points to a part's training rows, and deal its held-out rows at random into piles."""
    parsed = read_table(part.file).select(["label", "weight", "draw"])
    places = np.flatnonzero(parsed["weight"].to_numpy() > 0)
    parsed = parsed.take(places)
    classes = load_as(Classes, table.part)
    numbers = classes.numbers(parsed["label"])
    weights = _weights(parsed, table.mean_weight)
    draws = parsed["draw"].to_numpy().astype(np.int64)
    training, validation = _sides(numbers, draws, draws, classes, held)

    origin = Origin(part, featuriser_file)
    rows = Rows(origin.features(places[validation]), numbers[validation], weights[validation])
    rng = np.random.default_rng([seed, int(part.file.checksum, 16)])
    pointers = pa.table({"class": numbers, "weight": weights, "place": places.astype(np.int32)}).filter(training)
    (file,) = work.write_pieces([pack_mappable_table(pointers)])
    shard = Shard(file, len(pointers), rows.features.shape[1], origin)
    return Piles([shard], _deal(work, rows, np.ones(len(rows.classes), bool), held_piles, rng))


@stage("featurise")
def featurise_validation(
    work: Work, part: RowFile, table: ClassTable, featuriser_file: File, share: float, piles: int
) -> list[Shard]:
    """Featurise about `share` of a part of the user's validation rows, less those of classes that training lacks."""
    parsed = part.read_weighted()
    rows = _featurised(parsed, load_as(Classes, table.part), load_as(Featuriser, featuriser_file), table.mean_weight)
    chosen = (rows.classes != UNKNOWN) & (parsed["draw"].to_numpy() < share * DRAWS)
    return _deal(work, rows, chosen, piles, np.random.default_rng(int(part.file.checksum, 16)))


@stage("shard")
def gather_pile(work: Work, pieces: list[Shard], seed: int) -> Shard:
    """Join one pile's pieces from every part into a shuffled shard."""
    rows = Rows.join([piece.read() for piece in pieces])
    order = np.random.default_rng([seed, len(rows.classes)]).permutation(len(rows.classes))
    return write_shards(work, [rows.take(order)])[0]


@stage("shard")
def as_unseen(work: Work, shard: Shard, featuriser_file: File) -> Shard:
    """Rewrite held-out rows as a model would meet them, had they not been counted when its featuriser was made."""
    featuriser = load_part(featuriser_file)
    if not isinstance(featuriser, SparseFeaturiser):
        return shard
    rows = shard.read()
    return write_shards(work, [rows._replace(features=featuriser.as_unseen(rows.features))])[0]


def shortlists(parts: list[Part], rows: Rows, class_count: int) -> Iterator[Batch]:
    """Take featurised rows, in batches, through the parts that follow the featuriser."""
    step = batch_rows(parts)
    size = min(SHORTLIST, class_count)
    for first in range(0, len(rows.classes), step):
        yield apply_parts(parts, Batch(features=rows.features[first : first + step], shortlist=size))

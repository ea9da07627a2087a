"""Shard: featurise each part, deal its rows into partitions, and gather each partition into a shuffled shard.

Dense training rows need no shuffle, so their shards only point into the parts, and are featurised as they are read.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dask_ecoc.dataset.census import ClassTable, Features
from dask_ecoc.dataset.copies import entries_of
from dask_ecoc.dataset.draws import DRAWS, uniform
from dask_ecoc.dataset.hold_out import SEEN, SPARE, TRAINING, read_sides
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.dataset.shuffle import split_by
from dask_ecoc.encoders.encoder import embeddings_in
from dask_ecoc.features.dense import DenseFeaturiser
from dask_ecoc.features.featuriser import Featuriser
from dask_ecoc.features.keys import numeric_rows
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import Array, Matrix, sparse
from dask_ecoc.model.classes import UNKNOWN, Classes
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.label_sets import Truth, joined_truth, truth_column, truth_of_column
from dask_ecoc.parts import SHORTLIST, Batch, Part, apply_parts, batch_rows
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import as_matrix, list_parts, pack_mappable_table, read_table
from dask_ecoc.storage.work import Work, stage


class Rows(NamedTuple):
    features: Matrix
    classes: Truth
    weights: Array  # 1 on average
    keys: Array  # random; they order and sample rows alike however the input was stored
    vectors: Array | None = None  # as in Batch

    def take(self, which: Array | slice) -> "Rows":
        vectors = None if self.vectors is None else self.vectors[which]
        return Rows(self.features[which], self.classes[which], self.weights[which], self.keys[which], vectors)

    def shuffled(self) -> "Rows":
        return self.take(np.argsort(self.keys, kind="stable"))

    def batch(self, class_count: int) -> Batch:
        """Start the rows on their way through the parts that follow the featuriser."""
        return Batch(features=self.features, vectors=self.vectors, shortlist=min(SHORTLIST, class_count))

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        features, classes, weights, keys, vectors = zip(*pieces)
        joined = sp.vstack(features, format="csr") if sp.issparse(features[0]) else np.concatenate(features)
        all_vectors = None if vectors[0] is None else np.concatenate(vectors)
        return cls(joined, joined_truth(classes), np.concatenate(weights), np.concatenate(keys), all_vectors)

    def table(self) -> pa.Table:
        columns = {"class": truth_column(self.classes), "weight": self.weights, "key": self.keys}
        matrix = self.features
        if sp.issparse(matrix):
            starts = matrix.indptr.astype(np.int32, copy=False)
            columns["indices"] = pa.ListArray.from_arrays(starts, matrix.indices.astype(np.int32, copy=False))
            columns["values"] = pa.ListArray.from_arrays(starts, matrix.data)
        else:
            columns["dense"] = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
        if self.vectors is not None:
            columns["vectors"] = pa.FixedSizeListArray.from_arrays(self.vectors.ravel(), self.vectors.shape[1])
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
    size: int  # the bytes that its rows take once they are read
    origin: Origin | None = None
    seen: bool = False  # it has validation rows, of each of which training has a copy

    def read(self, wanted: Callable[[Array, Array], Array] | None = None) -> Rows:
        """Read the rows, or those that `wanted` marks when given their classes and keys. Their matrix is read-only."""
        table = read_table(self.file)
        classes = truth_of_column(table["class"])
        weights, keys = (table[name].to_numpy().copy() for name in ("weight", "key"))
        kept = wanted(classes, keys) if wanted else slice(None)
        if self.origin:
            return Rows(self.origin.features(np.array(table["place"])[kept]), classes[kept], weights[kept], keys[kept])
        if "dense" in table.column_names:
            features = numeric_rows(table)
        else:
            starts, indices = list_parts(table["indices"])
            features = sparse(starts, indices, list_parts(table["values"])[1], self.width)
        vectors = as_matrix(table["vectors"]) if "vectors" in table.column_names else None
        rows = Rows(features, classes, weights, keys, vectors)
        return rows.take(kept) if wanted else rows


@dataclass(frozen=True)
class Dealing:
    """How each part's rows are dealt."""

    table: ClassTable
    features: Features
    partitions: int  # of training rows; the rest are of the other fields of Partitions
    new_partitions: int
    seen_partitions: int
    other_partitions: int


@dataclass(frozen=True)
class Partitions:
    training: list[Shard]
    new: list[Shard]  # validation rows, as a model would meet them
    seen: list[Shard]  # validation rows of which training has a copy
    others: list[Shard]  # held-out rows to learn from afterwards, besides the seen ones and any dense new ones


def write_shard(work: Work, rows: Rows, seen: bool = False) -> Shard:
    """Write a shard, as Parquet."""
    table = rows.table()
    return Shard(work.write_table(table), len(table), rows.features.shape[1], table.nbytes, seen=seen)


def write_pieces(work: Work, pieces: Sequence[Rows]) -> list[Shard]:
    """Write the pieces of a shuffle. Each is read once, and as Arrow needs no decoding."""
    files = work.write_pieces([pack_mappable_table(rows.table()) for rows in pieces])
    return [Shard(file, len(rows.classes), rows.features.shape[1], file.size) for file, rows in zip(files, pieces)]


def _weights(table: pa.Table, mean_weight: float) -> Array:
    return np.asarray(table["weight"].to_numpy().astype(float) / mean_weight, np.float32)


def _featurised(table: pa.Table, keys: Array, classes: Classes, featuriser: Featuriser, mean_weight: float) -> Rows:
    batch = apply_parts([featuriser], Batch(table, vectors=embeddings_in(table)))
    return Rows(batch.features, classes.truth(table["label"]), _weights(table, mean_weight), keys, batch.vectors)


def _deal(work: Work, rows: Rows, chosen: Array | bool, partitions: int, level: int = 0) -> list[Shard]:
    """Write the chosen rows as a piece for each partition. Each level of a shuffle deals them anew."""
    if not partitions:
        return []
    places = np.flatnonzero(np.broadcast_to(chosen, len(rows.keys)))
    numbers = partitions * uniform(rows.keys[places], ~level)
    return write_pieces(work, [rows.take(places[own]) for own in split_by(numbers, partitions)])


@stage("featurise")
def featurise_part(work: Work, part: RowFile, held: list[File], dealing: Dealing) -> Partitions:
    """Featurise sparse rows, and deal them at random into partitions. `held` has their sides."""
    parsed = part.read_weighted()
    sides, keys, is_unknown = read_sides(held, len(parsed))
    featuriser = load_as(SparseFeaturiser, dealing.features.part)
    rows = _featurised(parsed, keys, dealing.table.read(), featuriser, dealing.table.mean_weight)

    # The featuriser has counted the new rows too. What only they and their copies have would be unknown in real ones,
    # and so would a word pair that only one other row has.
    new = rows.take(sides > SPARE)
    known = (np.take(dealing.features.rare_from, sides[sides > SPARE] + others, mode="clip") for others in (0, 1))
    new = new._replace(features=featuriser.as_unseen(new.features, *known))
    if is_unknown.any():
        new.classes[is_unknown[sides > SPARE]] = UNKNOWN
    return Partitions(
        training=_deal(work, rows, sides == TRAINING, dealing.partitions),
        new=_deal(work, new, True, dealing.new_partitions),
        seen=_deal(work, rows, sides == SEEN, dealing.seen_partitions),
        others=_deal(work, rows, sides >= SPARE, dealing.other_partitions),
    )


@stage("featurise")
def split_dense_part(work: Work, part: RowFile, held: list[File], dealing: Dealing) -> Partitions:
    """Make one shard that points to a part's training rows, and deal its held-out rows at random into partitions."""
    parsed = read_table(part.file).select(["label", "weight"])
    places = np.flatnonzero(parsed["weight"].to_numpy() > 0).astype(np.int32)
    parsed = parsed.take(places)
    numbers = dealing.table.read().truth(parsed["label"])
    weights = _weights(parsed, dealing.table.mean_weight)
    sides, keys, _ = read_sides(held, len(parsed))
    origin, width = Origin(part, dealing.features.part), dealing.features.width
    pointers = pa.table({"class": truth_column(numbers), "weight": weights, "key": keys, "place": places})
    pointers = pointers.filter(sides == TRAINING)

    is_held = sides > TRAINING
    rows = Rows(origin.features(places[is_held]), numbers[is_held], weights[is_held], keys[is_held])
    sides = sides[is_held]
    return Partitions(
        training=[Shard(work.write_table(pointers), len(pointers), width, 4 * len(pointers) * width, origin)],
        new=_deal(work, rows, sides > SPARE, dealing.new_partitions),
        seen=_deal(work, rows, sides == SEEN, dealing.seen_partitions),
        others=_deal(work, rows, sides == SPARE, dealing.other_partitions),
    )


@stage("featurise")
def featurise_validation(
    work: Work, part: RowFile, table: ClassTable, features: Features, share: float, partitions: int
) -> list[Shard]:
    """Featurise about `share` of a part of the user's validation rows."""
    parsed = part.read_weighted()
    keys = entries_of(part, features.dense)[0]["whole"]
    rows = _featurised(parsed, keys, table.read(), load_as(Featuriser, features.part), table.mean_weight)
    return _deal(work, rows, parsed["draw"].to_numpy() < share * DRAWS, partitions)


@stage("shard")
def split_partition(work: Work, pieces: list[Shard], partitions: int) -> list[Shard]:
    """Deal some pieces of a partition that is too large for one shard into smaller partitions."""
    return _deal(work, Rows.join([piece.read() for piece in pieces]), True, partitions, level=1)


@stage("shard")
def gather_partition(work: Work, pieces: list[Shard], seen: bool) -> Shard:
    """Join one partition's pieces from every part into a shuffled shard."""
    return write_shard(work, Rows.join([piece.read() for piece in pieces]).shuffled(), seen)


def shortlists(parts: list[Part], rows: Rows, class_count: int) -> Iterator[Batch]:
    """Take featurised rows, in batches, through the parts that follow the featuriser."""
    step = batch_rows(parts)
    for first in range(0, len(rows.classes), step):
        yield apply_parts(parts, rows.take(slice(first, first + step)).batch(class_count))

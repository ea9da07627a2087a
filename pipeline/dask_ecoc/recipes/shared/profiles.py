"""Similarity: class profiles by block, and from their centroids the groupings and the sparse similarity matrix."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import Sparse, largest_entries, sparse, unit_rows
from dask_ecoc.model.kinds import load_part
from dask_ecoc.readers.listing import Source
from dask_ecoc.recipes.bch.edge_list import read_edges
from dask_ecoc.recipes.grouped.clustering import tree_paths
from dask_ecoc.recipes.shared.examples import Rivals, gather_examples
from dask_ecoc.similarity import neighbours as similarity
from dask_ecoc.similarity.index import Index
from dask_ecoc.similarity.profiles import CENTROID, Profiles
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_TABLE_ENTRIES = 1 << 26  # shared equally between the classes, but each may have _LEAST_ENTRIES
_LEAST_ENTRIES = 2048
_SKETCH_ENTRIES = 1 << 22
_SKETCH_LENGTH = (32, 256)


@dataclass(frozen=True)
class ClassBlock:
    """Every `count`th class from `number` on. If `touched_by` is given, only those of them that have rows there."""

    number: int
    count: int
    touched_by: list[Shard] | None = None


@dataclass(frozen=True)
class Edges:
    file: File
    ignored: int = 0  # lines of a user's file that name no two classes


@stage("profiles")
def profile_block(work: Work, shards: list[Shard], table: ClassTable, block: ClassBlock, quantise: bool) -> File:
    classes = np.arange(block.number, table.count, block.count, dtype=np.int32)
    if block.touched_by is not None:
        classes = np.intersect1d(classes, np.concatenate([shard.read().classes for shard in block.touched_by]))
    rows, owners, _, weights = gather_examples([Rivals(shard) for shard in shards], classes, table.count)
    sizes, most = load_part(table.part).counts[classes], max(_TABLE_ENTRIES // table.count, _LEAST_ENTRIES)
    return Profiles.of(rows, owners, weights, classes, sizes, most, quantise).save(work)


def assembled(blocks: list[File]) -> Profiles:
    return Profiles.assemble(lambda: map(load_part, blocks))


@stage("profiles")
def join_profiles(work: Work, blocks: list[File]) -> File:
    return assembled(blocks).save(work)


@stage("grouping")
def sketch_block(work: Work, block: File, class_count: int, features: int) -> File:
    """The heaviest entries of each centroid, among the features that the code has weights for."""
    profiles = load_part(block)
    centroids = profiles.column(CENTROID)[:, :features]
    starts, kept = largest_entries(
        centroids.indptr, centroids.data, int(np.clip(_SKETCH_ENTRIES // class_count, *_SKETCH_LENGTH))
    )
    values = unit_rows(sparse(starts, centroids.indices[kept], centroids.data[kept], features)).data
    return work.write_fields(
        classes=profiles.classes, starts=starts, features=centroids.indices[kept], values=values, width=features
    )


def read_sketches(files: list[File], classes: np.ndarray | slice = slice(None)) -> Sparse:
    blocks = [read_fields(file) for file in files]
    joined = sp.vstack([sparse(b["starts"], b["features"], b["values"], b["width"]) for b in blocks], format="csr")
    return joined[np.argsort(np.concatenate([block["classes"] for block in blocks]))[classes]]


@stage("grouping")
def split_classes(
    work: Work, sketches: list[File], above: File | None, node: int, depth: int, seed: tuple[int, ...]
) -> File:
    """Grow `depth` levels of a tree: from its root, or from one leaf of the levels `above`."""
    classes = np.flatnonzero(read_fields(above)["paths"] == node) if above else slice(None)
    paths = tree_paths(read_sketches(sketches, classes), depth, np.random.default_rng([*seed, node, depth]))
    return work.write_fields(classes=classes if above else np.arange(len(paths)), paths=paths + (node << depth))


@stage("similarity")
def index_centroids(work: Work, table: File) -> tuple[File, File]:
    profiles = load_part(table)
    return Index.of(profiles, CENTROID).save(work), work.write_fields(overlaps=similarity.mean_overlaps(profiles))


@stage("similarity")
def similar_classes(work: Work, table: File, indexed: tuple[File, File], span: range, seed: int) -> Edges:
    index, overlaps, rng = (
        load_part(indexed[0]),
        read_fields(indexed[1])["overlaps"],
        np.random.default_rng([seed, span.start]),
    )
    return Edges(work.write_fields(**similarity.neighbours(load_part(table), index, overlaps, span, rng)._asdict()))


@stage("similarity")
def given_similarity(work: Work, source: Source, table: ClassTable) -> Edges:
    found, ignored = read_edges(source, load_part(table.part))
    return Edges(work.write_fields(**found._asdict()), ignored)

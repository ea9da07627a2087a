"""Grouping: put similar classes in groups, and give each group its word in a segment's code."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dask_ecoc.codes.bch import bch_code, simplex_code
from dask_ecoc.codes.word_decoder import WordDecoder
from dask_ecoc.kernels.arrays import Array, Sparse, largest_entries, sparse, unit_rows
from dask_ecoc.model.kinds import load_as
from dask_ecoc.recipes.grouped.clustering import tree_paths
from dask_ecoc.recipes.grouped.decoder import GroupDecoder
from dask_ecoc.recipes.shared.assignment import Code, assign_messages
from dask_ecoc.recipes.shared.new_classes import centroid_outputs, nearest_words
from dask_ecoc.recipes.shared.profiles import read_profiles
from dask_ecoc.similarity.index import Index
from dask_ecoc.similarity.neighbours import mean_overlaps, merged, neighbours
from dask_ecoc.similarity.profiles import CENTROID, Profiles
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

SEGMENT_COLUMNS = 255

_GROUP_ENTRIES = 512
_SKETCH_ENTRIES = 1 << 22
_SKETCH_LENGTH = (32, 256)


@stage("grouping")
def sketch_block(work: Work, block: File, class_count: int, features: int) -> File:
    """Cut each centroid of a block to its heaviest entries, among the features that the code has weights for."""
    profiles = read_profiles(block)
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


def segment_masks(bits: int) -> Array:
    """Give a segment's code. Up to 8 bits it is the simplex code, so that a segment is as free as a plain softmax."""
    return (simplex_code(1 << bits) if 1 << bits <= SEGMENT_COLUMNS + 1 else bch_code(1 << bits, SEGMENT_COLUMNS))[1]


@stage("assign")
def assign_groups(
    work: Work, subtrees: list[File], sketches: list[File], bits: int, how: str, seed: tuple[int, ...]
) -> Code:
    """Make one segment's code. With the assignment 'tree', a group's path is its message."""
    pieces = [read_fields(file) for file in subtrees]
    order = np.argsort(np.concatenate([piece["classes"] for piece in pieces]))
    paths = np.concatenate([piece["paths"] for piece in pieces])[order]
    masks = segment_masks(bits)
    count = 1 << bits
    messages = np.arange(count, dtype=np.int32)
    score = None
    if how != "tree":
        rng = np.random.default_rng(seed)
        groups = Profiles.of(
            read_sketches(sketches),
            owners=paths,
            weights=np.ones(len(paths), np.float32),
            classes=messages,
            sizes=np.bincount(paths, minlength=count),
            most=_GROUP_ENTRIES,
            quantise=True,
        )
        found = neighbours(groups, Index.of(groups, CENTROID), mean_overlaps(groups), range(count), rng)
        messages, score = assign_messages(merged([found]), count, bits, masks, how, rng)
    return Code(GroupDecoder(bits, masks, messages[paths][:, None]).save(work), len(masks), score)


@stage("assign")
def join_segments(work: Work, codes: list[Code]) -> Code:
    """Put the segments' codes side by side."""
    decoders = [load_as(GroupDecoder, code.decoder) for code in codes]
    joined = replace(decoders[0], messages=np.hstack([decoder.messages for decoder in decoders]))
    return Code(joined.save(work), sum(code.columns for code in codes), codes[0].score)


@stage("assign")
def join_groups(work: Work, decoder_file: File, scorer: File, blocks: list[File], count: int, most: int) -> File | None:
    """Have each new class join, in each segment, its nearest group of under `most` members. None if all are full."""
    decoder = load_as(GroupDecoder, decoder_file)
    first, segments = decoder.messages.shape
    outputs = centroid_outputs(blocks, scorer, first, count).reshape(count - first, segments, -1)
    added = []
    for segment in range(segments):
        code = WordDecoder(decoder.bits, decoder.masks, decoder.messages[:, segment], hard=False)
        if (chosen := nearest_words(outputs[:, segment], code, most)) is None:
            return None
        added.append(chosen)
    return replace(decoder, messages=np.vstack([decoder.messages, np.stack(added, axis=1)])).save(work)

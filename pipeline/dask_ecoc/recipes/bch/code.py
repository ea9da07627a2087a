"""Assign: build the code, and give each class, or each group of classes, its word."""

from dataclasses import dataclass, replace

import numpy as np

from dask_ecoc.codes import matrices
from dask_ecoc.codes.bch import bch_code, simplex_code
from dask_ecoc.codes.greedy import Similarity, against_random, greedy_messages, random_messages
from dask_ecoc.codes.matrix_decoder import MatrixDecoder
from dask_ecoc.codes.word_decoder import WordDecoder
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.kinds import load_part
from dask_ecoc.recipes.grouped.decoder import GroupDecoder
from dask_ecoc.recipes.shared.profiles import Edges, read_sketches
from dask_ecoc.settings.learning import Settings
from dask_ecoc.similarity import neighbours as similarity
from dask_ecoc.similarity.index import Index
from dask_ecoc.similarity.profiles import CENTROID, Profiles
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

SEGMENT_COLUMNS = 255
_GROUP_ENTRIES = 512


@dataclass(frozen=True)
class Code:
    decoder: File  # a part; that of a `bch` recipe also gives the columns' `targets`
    columns: int
    score: dict[str, float] | None = None  # of the assignment, against random ones


def needs_similarity(settings: Settings) -> bool:
    return settings.code in ("bch", "simplex")


@stage("assign")
def assign_classes(work: Work, count: int, edges: list[Edges], settings: Settings) -> Code:
    """The code of the `bch` recipe."""
    rng, hard = np.random.default_rng(settings.seed), settings.decoding == "hard"
    if not needs_similarity(settings):
        makers = {"one-vs-all": matrices.one_vs_all, "all-pairs": matrices.all_pairs}
        words = (
            makers[settings.code](count)
            if settings.code in makers
            else matrices.random_code(count, settings.columns, rng)
        )
        return Code(MatrixDecoder(words, hard).save(work), words.shape[1])
    if settings.code == "simplex":
        matrices.check_size("simplex", 1, 2 ** (count - 1).bit_length() - 1)
    bits, masks = bch_code(count, settings.columns) if settings.code == "bch" else simplex_code(count)
    found = similarity.merged([Similarity(**read_fields(each.file)) for each in edges])
    messages, score = _assign(found, count, bits, masks, settings.assignment or "greedy", rng)
    masks = masks[_varying(messages, masks)]
    return Code(WordDecoder(bits, masks, messages, hard).save(work), len(masks), score)


def _assign(
    found: Similarity, count: int, bits: int, masks: Array, how: str, rng: np.random.Generator
) -> tuple[Array, dict[str, float]]:
    messages = greedy_messages(found, count, bits, masks, rng) if how == "greedy" else random_messages(count, bits, rng)
    return messages, against_random(found, messages, bits, masks, rng)


def _varying(messages: Array, masks: Array) -> Array:
    """A column in which all classes agree has nothing to learn. Nearly all are cleared by the first few classes."""
    varying = np.zeros(len(masks), bool)
    for first in range(0, len(messages), 256):
        varying |= (np.bitwise_count((messages[first : first + 256, None] ^ messages[0]) & masks) & 1).any(axis=0)
        if varying.all():
            break
    return varying


def segment_masks(bits: int) -> Array:
    """Up to 8 bits every column is there (the simplex code), so a segment is as free as a plain softmax."""
    return (simplex_code(1 << bits) if 1 << bits <= SEGMENT_COLUMNS + 1 else bch_code(1 << bits, SEGMENT_COLUMNS))[1]


@stage("assign")
def assign_groups(
    work: Work, subtrees: list[File], sketches: list[File], bits: int, how: str, seed: tuple[int, ...]
) -> Code:
    """One segment's code. 'tree' takes a group's path for its message."""
    pieces, masks, rng = [read_fields(file) for file in subtrees], segment_masks(bits), np.random.default_rng(seed)
    paths = np.concatenate([piece["paths"] for piece in pieces])[
        np.argsort(np.concatenate([p["classes"] for p in pieces]))
    ]
    messages, score = np.arange(1 << bits, dtype=np.int32), None
    if how != "tree":
        ones = np.ones(len(paths), np.float32)
        groups = Profiles.of(
            read_sketches(sketches),
            paths,
            ones,
            messages,
            np.bincount(paths, minlength=1 << bits),
            _GROUP_ENTRIES,
            True,
        )
        found = similarity.neighbours(
            groups, Index.of(groups, CENTROID), similarity.mean_overlaps(groups), range(1 << bits), rng
        )
        messages, score = _assign(similarity.merged([found]), 1 << bits, bits, masks, how, rng)
    return Code(GroupDecoder(bits, masks, messages[paths][:, None]).save(work), len(masks), score)


@stage("assign")
def join_segments(work: Work, codes: list[Code]) -> Code:
    decoders = [load_part(code.decoder) for code in codes]
    joined = replace(decoders[0], messages=np.hstack([decoder.messages for decoder in decoders]))
    return Code(joined.save(work), sum(code.columns for code in codes), codes[0].score)

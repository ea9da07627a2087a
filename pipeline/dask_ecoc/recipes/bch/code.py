"""Assign: build the code that the settings name, and give each class its word."""

from collections.abc import Callable
from dataclasses import replace
from math import comb

import numpy as np

from dask_ecoc.codes.bch import bch_code, default_length, message_bits, simplex_code, simplex_length
from dask_ecoc.codes.decoder import MatrixDecoder, WordDecoder
from dask_ecoc.codes.greedy import Similarity
from dask_ecoc.dataset.data import Data
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.kinds import load_part
from dask_ecoc.recipes.bch.similarity import Edges, given_edges, related_classes
from dask_ecoc.recipes.shared.assignment import Code, assign_messages, centroid_outputs, nearest_words
from dask_ecoc.recipes.shared.profiles import ProfileBlock
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.limits import MAX_COLUMNS
from dask_ecoc.similarity.neighbours import merged
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

FindEdges = Callable[[Runner, Data, Settings], list[Pending[Edges]]]

_LINEAR_CODES = ("bch", "simplex")  # their words can be assigned in any order
_CODES_OF_ANY_LENGTH = ("bch", "random")

_MOST_ENTRIES = 1 << 30


def code_settings(settings: Settings) -> set[str]:
    """Name the settings that shape the chosen code."""
    names = {"code"}
    if settings.code in _CODES_OF_ANY_LENGTH:
        names.add("columns")
    if settings.code in _LINEAR_CODES:
        names |= {"assignment", "similarity"}
    return names


def most_columns(classes: int, settings: Settings) -> int:
    """The greatest length that the chosen code can have, without building it."""
    fixed = {"simplex": simplex_length(classes), "one-vs-all": classes, "all-pairs": comb(classes, 2)}
    return min(fixed.get(settings.code, settings.columns or default_length(classes)), MAX_COLUMNS)


def make_code(runner: Runner, data: Data, settings: Settings, find_edges: FindEdges) -> Code:
    """Make the code. `find_edges` finds similar classes, if the code needs them and the user gave none."""
    edges = []
    if settings.similarity:
        if settings.assignment == "random":
            runner.note("with a random assignment, similarity has no effect on the model, but only on its score")
        edges = given_edges(runner, data, settings.similarity)
    elif settings.code in _LINEAR_CODES:
        edges = find_edges(runner, data, settings)
        if data.described:
            edges = [*edges, runner.submit(related_classes, data.described.taxonomy, data.classes)]
    relevant = settings.model_dump(include={"recipe", "seed", "code", "columns", "assignment", "decoding"})
    return runner.result(runner.submit(assign_classes, data.classes.count, edges, Settings(**relevant)))


@stage("assign")
def assign_classes(work: Work, count: int, edges: list[Edges], settings: Settings) -> Code:
    """Build the code for `count` classes, and save its decoder."""
    rng = np.random.default_rng(settings.seed)
    hard = settings.decoding == "hard"
    if settings.code not in _LINEAR_CODES:
        words = _matrix_code(count, settings, rng)
        return Code(MatrixDecoder(words, hard).save(work), words.shape[1])
    if settings.code == "simplex":
        check_size("simplex", 1, simplex_length(count))
    bits, masks = bch_code(count, settings.columns) if settings.code == "bch" else simplex_code(count)
    found = merged([Similarity(**read_fields(each.file)) for each in edges])
    messages, score = assign_messages(found, count, bits, masks, settings.assignment or "greedy", rng)
    masks = masks[_varying(messages, masks)]
    return Code(WordDecoder(bits, masks, messages, hard).save(work), len(masks), score)


@stage("assign")
def take_free_words(work: Work, decoder_file: File, scorer: File, blocks: list[ProfileBlock]) -> File | None:
    """Give each new class the free word that best matches its centroid. None if there are too few."""
    decoder = load_part(decoder_file)
    if not isinstance(decoder, WordDecoder):
        return None
    chosen = nearest_words(centroid_outputs(blocks, scorer), decoder, most=1)
    return None if chosen is None else replace(decoder, messages=np.r_[decoder.messages, chosen]).save(work)


def _matrix_code(count: int, settings: Settings, rng: np.random.Generator) -> Array:
    if settings.code == "random":
        return random_code(count, settings.columns, rng)
    return one_vs_all(count) if settings.code == "one-vs-all" else all_pairs(count)


def _varying(messages: Array, masks: Array) -> Array:
    """Mark the columns in which some classes differ; the others have nothing to learn. A few classes settle most."""
    varying = np.zeros(len(masks), bool)
    for first in range(0, len(messages), 256):
        varying |= (np.bitwise_count((messages[first : first + 256, None] ^ messages[0]) & masks) & 1).any(axis=0)
        if varying.all():
            break
    return varying


def check_size(code: str, count: int, columns: int) -> None:
    if columns > MAX_COLUMNS or count * columns > _MOST_ENTRIES:
        raise InputError(f"the {code} code for {count:,} classes has {columns:,} columns, too many; use the bch code")


def random_code(count: int, columns: int | None, rng: np.random.Generator) -> Array:
    """Independent fair signs, except that distinct numbers are written in the first columns, so no word repeats."""
    bits = message_bits(count)
    columns = columns or default_length(count)
    if columns < bits:
        raise InputError(f"a code for {count:,} classes needs at least {bits} columns, not {columns}")
    check_size("random", count, columns)
    words = rng.integers(2, size=(count, columns), dtype=np.int8)
    words[:, :bits] = rng.permutation(2**bits)[:count, None] >> np.arange(bits) & 1
    return 1 - 2 * words[:, words.min(axis=0) < words.max(axis=0)]


def one_vs_all(count: int) -> Array:
    check_size("one-vs-all", count, count)
    return 2 * np.eye(count, dtype=np.int8) - 1


def all_pairs(count: int) -> Array:
    check_size("all-pairs", count, comb(count, 2))
    first, second = np.triu_indices(count, 1)
    words = np.zeros((count, len(first)), np.int8)
    columns = np.arange(len(first))
    words[first, columns] = 1
    words[second, columns] = -1
    return words

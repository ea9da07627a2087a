"""Similarity: the sparse matrix of how alike classes are, from their centroids, a taxonomy or a user's file."""

import csv
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from dask_ecoc.codes.greedy import Similarity
from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import Data
from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.model.classes import UNKNOWN, Classes
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.taxonomy import Taxonomy
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.readers.sources import Source, at_hand, open_source
from dask_ecoc.recipes.shared.class_blocks import class_blocks
from dask_ecoc.recipes.shared.profiles import ProfileBlock, join_profiles, make_profiles
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.scoring.signals import ProfileSignals
from dask_ecoc.settings.learning import Settings
from dask_ecoc.similarity.index import Index
from dask_ecoc.similarity.neighbours import kinship, mean_overlaps, neighbours
from dask_ecoc.similarity.profiles import CENTROID
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage


@dataclass(frozen=True)
class Edges:
    """Some entries of the similarity matrix."""

    file: File
    ignored: int = 0  # lines of a user's file that name no two classes


def profile_blocks(runner: Runner, data: Data, settings: Settings, first: int = 0) -> list[Pending[ProfileBlock]]:
    """Make the profiles that hold the centroids, of the classes from `first` on."""
    blocks = class_blocks(runner, data, settings.partitions or data.default_partitions, first)
    return make_profiles(runner, data, data.shards, blocks, quantise=True)


def sparse_edges(runner: Runner, data: Data, settings: Settings) -> list[Pending[Edges]]:
    """Find the most and the least similar classes of each class, by their sparse centroids."""
    blocks = profile_blocks(runner, data, settings)
    table = runner.submit(join_profiles, blocks)
    indexed = runner.submit(index_centroids, table)
    count = data.classes.count
    pieces = spans(count, max(settings.partitions or data.default_partitions, count >> 14))
    return [runner.submit(similar_classes, table, indexed, span, settings.seed) for span in pieces]


def given_edges(runner: Runner, data: Data, path: str) -> list[Edges]:
    """Read the user's own similarity."""
    edges = runner.result([runner.submit(given_similarity, each, data.classes) for each in list_sources([path])])
    if ignored := sum(each.ignored for each in edges):
        runner.note(f"{path}: ignored {ignored:,} lines with a label that is not a class")
    return edges


@stage("similarity")
def index_centroids(work: Work, table: File) -> tuple[File, File]:
    """Index the centroids, and find each one's overlap with their mean."""
    profiles = load_as(ProfileSignals, table)
    return Index.of(profiles, CENTROID).save(work), work.write_fields(overlaps=mean_overlaps(profiles))


@stage("similarity")
def similar_classes(work: Work, table: File, indexed: tuple[File, File], span: range, seed: int) -> Edges:
    index_file, overlaps_file = indexed
    overlaps = read_fields(overlaps_file)["overlaps"]
    rng = np.random.default_rng([seed, span.start])
    found = neighbours(load_as(ProfileSignals, table), load_as(Index, index_file), overlaps, span, rng)
    return Edges(work.write_fields(**found._asdict()))


@stage("similarity")
def given_similarity(work: Work, source: Source, table: ClassTable) -> Edges:
    found, ignored = read_edges(source, table.read())
    return Edges(work.write_fields(**found._asdict()), ignored)


@stage("similarity")
def related_classes(work: Work, taxonomy: File, table: ClassTable) -> Edges:
    """Pair the classes that are close in the class file's taxonomy."""
    paths = load_as(Taxonomy, taxonomy).paths(table.read().strings)
    return Edges(work.write_fields(**kinship(paths)._asdict()))


def read_edges(source: Source, classes: Classes) -> tuple[Similarity, int]:
    """The pairs whose labels are both classes, and the count of the others. The first line may be a header.

    A line has two labels and an optional weight, separated by tabs, semicolons or commas.
    """
    lines = list(_lines(source))
    for number, fields in lines:
        if len(fields) not in (2, 3):
            raise InputError(f"{source.name}, line {number}: expected two labels and an optional weight, not {fields}")
    sides = [classes.numbers(pa.array([fields[side] for _, fields in lines], pa.string())) for side in range(2)]
    pairs = np.stack(sides, axis=1)
    if len(pairs) and (pairs[0] == UNKNOWN).all():
        lines = lines[1:]
        pairs = pairs[1:]
    values = np.array([_weight(source, number, fields) for number, fields in lines], np.float32)
    known = (pairs != UNKNOWN).all(axis=1)
    if not known.any():
        raise InputError(f"{source.name}: no line names two classes of the training input")
    return Similarity(pairs[known], values[known]), int(np.count_nonzero(~known))


def _lines(source: Source) -> Iterator[tuple[int, list[str]]]:
    with at_hand(source) as readable, open_source(readable) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")
        try:
            first = text.readline()
            delimiter = next((mark for mark in "\t;" if mark in first), ",")
            reader = csv.reader(chain([first], text), delimiter=delimiter, skipinitialspace=True, strict=True)
            for row in reader:
                fields = [field.strip() for field in row]
                while fields and not fields[-1]:
                    fields.pop()
                if fields:
                    yield reader.line_num, fields
        except UnicodeError:
            raise InputError(f"{source.name}: the file is not UTF-8; save it as that") from None
        except csv.Error as error:
            raise InputError(f"{source.name}, line {reader.line_num}: {error}") from None


def _weight(source: Source, number: int, fields: list[str]) -> float:
    try:
        weight = float(fields[2]) if len(fields) == 3 else 1.0
    except ValueError:
        weight = math.nan
    if not abs(weight) < 1e30:
        raise InputError(f"{source.name}, line {number}: the weight {fields[2]!r} is not a finite number")
    return weight

"""Statistics: one pass over the shards, then sums by block of classes, then the scatter matrices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dask_ecoc.dataset.shards import Shard
from dask_ecoc.recipes.dense.statistics import ClassSums, Scatter, add_gram
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_fields, read_fields
from dask_ecoc.storage.work import Work, stage


@dataclass(frozen=True)
class PartialSums:
    grams: list[File]  # X'X, if it was wanted
    blocks: list[File]


def read_sums(blocks: Sequence[File]) -> Iterator[ClassSums]:
    """Read class sums one block at a time, so that those of all classes are never held at once."""
    return (ClassSums(**read_fields(file)) for file in blocks)


def read_scatter(file: File) -> Scatter:
    return Scatter(**read_fields(file))


@stage("statistics")
def accumulate(work: Work, shards: list[Shard], blocks: list[range], with_gram: bool) -> PartialSums:
    """The sums of some consecutive blocks of classes, and X'X of all rows if it is wanted."""
    width = shards[0].width
    sums = ClassSums.zeros(range(blocks[0].start, blocks[-1].stop), width)
    gram = np.zeros((width * with_gram,) * 2, np.float32)
    for shard in shards:
        rows = shard.read()
        sums.add(*rows)
        if with_gram:
            add_gram(gram, rows.features, rows.weights)
        del rows  # or two shards would be held while the next is read
    pieces = work.write_pieces([pack_fields(sums.part(block)._asdict()) for block in blocks])
    return PartialSums([work.write_fields(gram=gram)] if with_gram else [], pieces)


@stage("statistics")
def merge_sums(work: Work, pieces: list[File]) -> File:
    """Partial sums of one block of classes, added in their order."""
    (total,) = read_sums(pieces[:1])
    for piece in read_sums(pieces[1:]):
        np.add(total.sums, piece.sums, out=total.sums)
        np.add(total.totals, piece.totals, out=total.totals)
    return work.write_fields(**total._asdict())


@stage("statistics")
def find_scatter(work: Work, grams: list[File], blocks: list[File], width: int) -> File:
    """Work out the covariances within and between the classes."""
    scatter = Scatter.of((read_fields(file)["gram"] for file in grams), read_sums(blocks), width)
    return work.write_fields(**scatter._asdict())

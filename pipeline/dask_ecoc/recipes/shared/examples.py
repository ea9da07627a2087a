"""Gather from the shards the rows that a block of classes needs. A cap on each class's rows bounds the memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_ecoc.dataset.shards import Shard
from dask_ecoc.kernels.arrays import Array, Sparse, offsets_of, sparse
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields

MOST_OWN_ROWS, MOST_RIVAL_ROWS = 2000, 4000

_KINDS = np.int32, np.int32, np.float32, np.float32  # of rows' lengths, indices, values and weights


@dataclass(frozen=True)
class Rivals:
    """A shard, and files that list for each of its rows the classes that it could be mistaken for."""

    shard: Shard
    files: tuple[File, ...] = ()


class Examples(NamedTuple):
    rows: Sparse
    owners: Array  # by example: its class's place in the block
    chosen: Array  # by example: its row
    signs: Array  # by example: the row's weight, negated if the class is its rival


@kernel
def _pick(listed: Array, places: Array, room: Array, picked: Array, used: Array) -> int:
    """Choose the rows that each class learns from, up to its cap, and return the count of the choices.

    Column 0 of `listed` is the row's own class. `room` counts down; `picked` gets place, row and side.
    """
    count = rows = 0
    for row in range(len(listed)):
        for column in range(listed.shape[1]):
            place = places[listed[row, column]]
            side = min(column, 1)
            if place >= 0 and room[place, side]:
                room[place, side] -= 1
                picked[0, count] = place
                picked[1, count] = rows
                picked[2, count] = side
                used[row] = True
                count += 1
        rows += used[row]
    return count


def gather_examples(sources: Sequence[Rivals], classes: Array, class_count: int) -> Examples:
    """Gather the own and the rival rows of some classes. The first rows count: shards are shuffled, so that is fair."""
    places = np.full(class_count + 1, -1, np.int32)  # the last is for NO_CLASS
    places[classes] = np.arange(len(classes))
    room = np.tile([MOST_OWN_ROWS, MOST_RIVAL_ROWS], (len(classes), 1))
    picks = []
    count = 0
    grown = [bytearray() for _ in range(4)]  # these grow in place; joining pieces would hold every row twice
    for source in sources:
        rows = source.shard.read()
        listed = np.hstack([rows.classes[:, None], *(read_fields(file)["classes"] for file in source.files)])
        picked = np.empty((3, listed.size), np.int32)
        used = np.zeros(len(listed), bool)
        picks.append(picked[:, : _pick(listed, places, room, picked, used)].copy())
        picks[-1][1] += count
        taken, _, weights = rows.take(np.flatnonzero(used))
        for whole, piece, kind in zip(grown, (np.diff(taken.indptr), taken.indices, taken.data, weights), _KINDS):
            whole.extend(piece.astype(kind, copy=False).data)
        count += len(weights)
        if not room[:, : listed.shape[1]].any():
            break
    lengths, indices, values, weights = (np.frombuffer(whole, kind) for whole, kind in zip(grown, _KINDS))
    gathered = sparse(offsets_of(lengths), indices, values, sources[0].shard.width)
    owners, chosen, sides = np.hstack(picks)
    return Examples(gathered, owners, chosen, weights[chosen] * (1 - 2 * sides).astype(np.float32))

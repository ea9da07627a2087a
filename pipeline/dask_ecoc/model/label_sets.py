"""The true classes of rows that may have several, and what holds for those and for single classes alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.storage.packing import list_parts

Truth: TypeAlias = Any  # an Array with each row's class, or LabelSets


@kernel
def _mark_hits(starts: Array, classes: Array, listed: Array, hits: Array) -> None:
    for row in range(len(listed)):
        for true in classes[starts[row] : starts[row + 1]]:
            if true >= 0:
                for place in range(listed.shape[1]):
                    hits[row, place] |= listed[row, place] == true


@dataclass(frozen=True)
class LabelSets:
    """The classes of row r are `classes[starts[r] : starts[r + 1]]`. A label that the model lacks is negative."""

    starts: Array  # int64
    classes: Array  # int32

    @classmethod
    def of(cls, truth: Truth) -> "LabelSets":
        """Give single classes as sets of one."""
        return truth if isinstance(truth, LabelSets) else cls(np.arange(len(truth) + 1), truth)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, which: Array | slice) -> "LabelSets":
        """Take some rows, as from an array."""
        lengths = self.lengths[which]
        starts = offsets_of(lengths)
        places = np.repeat(self.starts[:-1][which] - starts[:-1], lengths) + np.arange(starts[-1])
        return LabelSets(starts, self.classes[places])

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @property
    def rows(self) -> Array:
        """The row of each of `classes`."""
        return np.arange(len(self)).repeat(self.lengths)

    def only(self, kept: Array) -> "LabelSets":
        """Keep the entries of `classes` that a mask marks."""
        return LabelSets(offsets_of(kept)[self.starts], self.classes[kept])

    def any(self, marked: Array) -> Array:
        """Tell which rows have an entry of `classes` that a mask marks."""
        return np.diff(offsets_of(marked)[self.starts]) > 0


def joined_truth(pieces: Sequence[Truth]) -> Truth:
    if not isinstance(pieces[0], LabelSets):
        return np.concatenate(pieces)
    lengths = np.concatenate([each.lengths for each in pieces])
    return LabelSets(offsets_of(lengths), np.concatenate([each.classes for each in pieces]))


def truth_column(truth: Truth) -> pa.Array:
    """Give the classes as a column of a table."""
    if isinstance(truth, LabelSets):
        return pa.ListArray.from_arrays(truth.starts.astype(np.int32), truth.classes)
    return pa.array(truth)


def truth_of_column(column: pa.ChunkedArray) -> Truth:
    if not pa.types.is_list(column.type):
        return np.array(column)
    starts, classes = list_parts(column)
    return LabelSets(starts.astype(np.int64), np.array(classes))


def hits_of(truth: Truth, listed: Array) -> Array:
    """Mark the true ones among the classes that are listed for each row."""
    if not isinstance(truth, LabelSets):
        return np.asarray(listed == truth[:, None])
    hits = np.zeros(listed.shape, bool)
    _mark_hits(truth.starts, truth.classes, np.require(listed, np.int32, ["C", "W"]), hits)
    return hits


def is_known(truth: Truth) -> Array:
    """Mark the rows that have no label at all, or one that the model has."""
    return truth.any(truth.classes >= 0) | (truth.lengths == 0) if isinstance(truth, LabelSets) else truth >= 0

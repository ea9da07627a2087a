"""The table of classes."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.parts import Batch, Part

UNKNOWN = -1  # the class number of a label that is not in the table


@dataclass(eq=False)
class Classes(Part):
    """The labels and their row counts. Class c's label is the UTF-8 text from `starts[c]` to `starts[c + 1]`."""

    kind = "classes"
    role = "classes"
    text: Array
    starts: Array
    integers: bool  # labels are given back as integers
    counts: Array  # rows of each class in the training input
    anchors: Array  # draw of the one row of each class that is never held out
    spared: Array  # draws of the anchors that would otherwise have been kept for the promotion gate

    @classmethod
    def of(cls, labels: pa.Array, integers: bool, counts: Array, anchors: Array, spared: Array) -> Self:
        encoded = [label.encode() for label in labels.to_pylist()]
        integers = integers and all(re.fullmatch(rb"-?\d{1,19}", x) and abs(int(x)) < 2**63 for x in encoded)
        starts = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), starts, integers, counts, anchors, spared)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def strings(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.starts), pa.py_buffer(self.text)]
        return pa.Array.from_buffers(pa.large_string(), len(self), buffers).cast(pa.string())

    @cached_property
    def labels(self) -> pa.Array:
        """The labels, in the type that training received."""
        return self.strings.cast(pa.int64()) if self.integers else self.strings

    def numbers(self, labels: pa.Array | pa.ChunkedArray) -> Array:
        return np.array(pc.index_in(labels, self.strings).fill_null(UNKNOWN), np.int32)

    def apply(self, batch: Batch) -> None:
        batch.shortlist = min(batch.shortlist, len(self))

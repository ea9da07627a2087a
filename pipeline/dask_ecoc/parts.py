"""What every part of a model is: a step that a batch of rows goes through, and that is saved as arrays."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial, wraps
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.storage.files import File
from dask_ecoc.storage.shared import shared
from dask_ecoc.storage.work import Work

SHORTLIST = 32  # classes that a decoder lists, unless more are asked for

_Value = TypeVar("_Value")

# A model has any number of scorers and rankers, and at most one part of each other role.
Role = Literal[
    "classes", "taxonomy", "encoder", "featuriser", "scorer", "ranker", "calibrator", "fallback", "memory", "record"
]


class Signals(NamedTuple):
    """Named numbers that say how well each listed class fits a row. Any part may offer some to the ranker."""

    names: tuple[str, ...]  # saved rankers hold these, so a name never changes its meaning
    start: tuple[float, ...]  # by name: a weight that is sensible for any data, from which the ranker starts
    values: Array  # float32, rows by shortlist by names


_NOTHING = np.empty((0, 0), np.float32)


def _nothing() -> Array:
    return _NOTHING


@dataclass
class Batch:
    """Some rows on their way through a model. Each part fills in what the next one needs."""

    rows: pa.Table = None  # in the readers' schema
    features: Matrix = None
    vectors: Array | None = None  # rows by width; float16: embeddings, of which a row of zeros has none
    shortlist: int = SHORTLIST
    allowed: Array | None = None  # by class: whether it may be listed; at least a shortlist's worth are
    unseen_features: int = 0
    wild_numbers: int = 0  # that lie far outside the range of the training rows
    blank: Array | None = None  # by row: every one of its numbers is missing
    outputs: Array = field(default_factory=_nothing)  # rows by columns
    decoder: "Part | None" = None  # that made them, if it is a fitted one
    classes: Array = field(default_factory=_nothing)  # rows by shortlist; after the last decoder, best first
    scores: Array = field(default_factory=_nothing)  # like classes
    profiles: "Part | None" = None  # unpacked by the part that listed candidates, for a later one to match with
    vector_signals: Callable[[Array], Signals] | None = None  # likewise, for the classes that are finally listed
    by_channel: Matrix = None  # the features again, with one row for each row and channel
    signals: list[Signals] = field(default_factory=list)  # about `classes`, once that list is final
    unranked: Array = field(default_factory=_nothing)  # that list, in the signals' order, after the ranker
    probabilities: Array = field(default_factory=_nothing)  # like classes


class Part:
    """One step of a model. Subclasses are dataclasses whose fields are NumPy arrays or JSON values."""

    kind: ClassVar[str]
    role: ClassVar[Role] = "scorer"
    version: ClassVar[int] = 1
    storable: ClassVar[bool] = True  # in a model folder, which never holds a pickle
    shared_as: str | None = None  # of a large saved part: a name that is the same in every process

    def apply(self, batch: Batch) -> None:
        """Read what earlier parts left in the batch, and add this part's result to it."""
        raise NotImplementedError

    @property
    def row_bytes(self) -> int:
        """Memory that `apply` needs for each row, where that can be large. It limits the size of batches."""
        return 0

    def fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}  # type: ignore[arg-type]

    def __getstate__(self) -> dict[str, Any]:
        return self.fields()  # without what was worked out from them

    def save(self, work: Work) -> File:
        return work.write_fields(part=self.kind, **self.fields())


def shared_property(make: Callable[[Any], _Value]) -> "cached_property[_Value]":
    """A cached property of a part, for large arrays that follow from its own. Processes that load it share them."""

    @wraps(make)
    def value(part: Part) -> _Value:
        return shared(f"{part.shared_as}.{make.__name__}", partial(make, part)) if part.shared_as else make(part)

    return cached_property(value)


def apply_parts(parts: Iterable[Part], batch: Batch) -> Batch:
    for part in parts:
        part.apply(batch)
    return batch


def batch_rows(parts: Iterable[Part]) -> int:
    """Choose how many rows to take at once: many, since long profiles are visited once a batch.

    They stay within 128 MB, and few enough that the allocator reuses their arrays' memory and need not map it anew.
    """
    return min(max((128 << 20) // (1 + sum(part.row_bytes for part in parts)), 1), 4096)

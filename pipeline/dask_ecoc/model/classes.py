"""The table of classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.features.keys import ABSENT, Vocabulary, label_hashes
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.model.label_sets import LabelSets, Truth
from dask_ecoc.parts import Batch, Part
from dask_ecoc.storage.packing import pack_strings, unpack_strings

UNKNOWN = ABSENT  # the class number of a label that is not in the table

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def are_integers(labels: pa.Array) -> bool:
    """Whether all are the usual spellings of 64-bit integers."""
    return all(_INTEGER.fullmatch(each) and abs(int(each)) < 2**63 for each in labels.to_pylist())


def as_whole_numbers(labels: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Spell `101.0` as `101`."""
    return pc.replace_substring_regex(labels, r"^(-?\d+)\.0+$", r"\1")


def has_fractions(labels: pa.Array) -> bool:
    """Whether some label is like `250.1`, which shows that a point and zeros may be part of a code too."""
    return bool(pc.any(pc.match_substring_regex(labels, r"^-?\d+\.\d*[1-9]\d*$")).as_py())


@dataclass(eq=False)
class Classes(Part):
    """The labels and their row counts. Class c's label is the UTF-8 text from `starts[c]` to `starts[c + 1]`."""

    kind = "classes"
    role = "classes"
    version = 3
    text: Array
    starts: Array
    integers: bool  # labels are given back as integers
    counts: Array  # rows of each class in the training input
    spared: Array  # the classes that have learned a row which the promotion gate would otherwise have kept
    # Of `counts`, those from a class file; empty without one.
    described: Array = field(default_factory=lambda: np.empty(0, np.uint8))

    @classmethod
    def of(cls, labels: pa.Array, integers: bool, counts: Array, spared: Array) -> Self:
        return cls(*pack_strings(labels), integers and are_integers(labels), counts, spared)

    @property
    def own_rows(self) -> Array:
        """Count each class's rows, without those that came from a class file."""
        return np.asarray(self.counts - np.pad(self.described, (0, len(self) - len(self.described))))

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def strings(self) -> pa.Array:
        return unpack_strings(self.text, self.starts)

    @cached_property
    def labels(self) -> pa.Array:
        """The labels, in the type that training received."""
        return self.strings.cast(pa.int64()) if self.integers else self.strings

    def numbers(self, labels: pa.Array | pa.ChunkedArray) -> Array:
        """Find the class of each label. That of a whole number is found whether or not it was printed as a float."""
        labels = labels.fill_null("")  # which is no label
        found = self.by_hash.find(label_hashes(labels))
        if (is_unknown := found == UNKNOWN).any() and self._by_whole_number:
            found[is_unknown] = self._by_whole_number.find(label_hashes(as_whole_numbers(labels.filter(is_unknown))))
        return found

    @cached_property
    def by_hash(self) -> Vocabulary:
        """Finds classes by their `label_hashes`."""
        return Vocabulary(label_hashes(self.strings))

    @cached_property
    def _by_whole_number(self) -> Vocabulary | None:
        has_numbers = pc.any(pc.match_substring_regex(self.strings, r"^-?\d+(\.0+)?$")).as_py()
        is_whole = has_numbers and not has_fractions(self.strings)
        return Vocabulary(label_hashes(as_whole_numbers(self.strings))) if is_whole else None

    def truth(self, labels: pa.ChunkedArray) -> Truth:
        """Give the classes of rows, from their `label` column."""
        return self.numbers(labels)

    def apply(self, batch: Batch) -> None:
        batch.shortlist = min(batch.shortlist, len(self))


@dataclass(eq=False)
class Labels(Classes):
    """The classes of a model whose rows may each have several. So `counts` add up to more than the rows."""

    kind = "labels"
    version = 2
    rows: int = 0  # of the training input, without those from a class file

    def truth(self, labels: pa.ChunkedArray) -> LabelSets:
        lists = labels.combine_chunks()
        return LabelSets(offsets_of(pc.list_value_length(lists).to_numpy()), self.numbers(lists.flatten()))


@dataclass(frozen=True)
class UnknownLabels:
    """How many of the labels of some rows a model lacks, which is how a change of spelling shows."""

    count: int
    among: int
    example: str | None

    @classmethod
    def of(cls, column: pa.ChunkedArray, classes: Classes) -> Self:
        """Look through the `label` column of rows."""
        labels = column.combine_chunks()
        labels = labels.flatten() if pa.types.is_list(labels.type) else labels
        unknown = labels.filter(classes.numbers(labels) == UNKNOWN)
        return cls(len(unknown), len(labels), unknown[0].as_py() if len(unknown) else None)

    @classmethod
    def total(cls, pieces: Sequence["UnknownLabels"]) -> Self:
        example = next((each.example for each in pieces if each.count), None)
        return cls(sum(each.count for each in pieces), sum(each.among for each in pieces), example)

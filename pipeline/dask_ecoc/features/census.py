"""Statistics of the features in some rows. They add up across files, and featurisers are made from them.

A feature that tells the order of words is private to its row, and no featuriser has it, until a different row has it
too. Such are word pairs. So is all that comes from spelling a sentence of a script without spaces.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.errors import InputError
from dask_ecoc.features.keys import (
    ABSENT,
    KIND_MASK,
    PAIR,
    Entries,
    Vocabulary,
    given_entries,
    has_gaps,
    numbered,
    numeric_rows,
)
from dask_ecoc.features.ngrams import text_entries
from dask_ecoc.features.style import UNSPACED_LETTER, TextStyle, are_unspaced_sentences
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.kernels.compiling import kernel

MAX_FEATURES = 1 << 22  # the rarest beyond these are dropped

_PUBLIC = 0
_ROWS_OF_A_NAME = 3  # that a class file's feature counts as, at least, so that no rule on rare ones drops it


@dataclass(frozen=True)
class Layout:
    """Which kinds of features rows have."""

    text: bool
    given: bool  # sparse entries: indices, named features or categories
    numbers: int  # the width of the dense part

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        names = rows.schema.names
        return cls("text" in names, "indices" in names, rows["dense"].type.list_size if "dense" in names else 0)

    def __str__(self) -> str:
        kinds = {"text": self.text, "sparse features": self.given, f"{self.numbers:,} numbers": self.numbers}
        return " and ".join(name for name, present in kinds.items() if present)

    def required(self, rows: pa.Table) -> pa.Table:
        """Refuse rows of another layout. Vectors that are all null, and so of unknown size, get the size of this."""
        if Layout.of(rows) == self:
            return rows
        if Layout.of(rows).numbers == 1 < self.numbers and np.isnan(numeric_rows(rows)).all():
            gaps = np.full(len(rows) * self.numbers, np.nan, np.float32)
            rows = rows.drop_columns("dense").append_column(
                "dense", pa.FixedSizeListArray.from_arrays(gaps, self.numbers)
            )
        if Layout.of(rows) != self:
            raise InputError(f"the model was trained on rows with {self}, but these rows have {Layout.of(rows)}")
        return rows


@dataclass
class Census:
    rows: int
    values: int  # entries of text and sparse features
    whole: bool  # every sparse value is a positive whole number, such as a count
    keys: Array
    frequencies: Array  # by key: the rows that have it
    owners: Array  # by key: a hash of the row to which it is private, or 0

    @classmethod
    def of(cls, rows: pa.Table, style: TextStyle) -> Self:
        layout = Layout.of(rows)
        keys = np.empty(0, np.int64)
        whole = True
        if layout.given:
            _, keys, values = given_entries(rows)
            if has_gaps(values):
                present = ~np.isnan(values)
                keys = keys[present]
                values = values[present]
            whole = bool(np.all(values == np.rint(values)) and not np.bitwise_or.reduce(keys) & 1)
        listed = [cls._listed(len(rows), whole, keys, np.zeros(len(keys), np.int32))]
        if layout.text:
            entries = text_entries(rows["text"], style)
            listed.append(cls._listed(0, True, entries.keys, _owners(rows["text"], entries, style)))
        return cls.merge(listed)

    @classmethod
    def _listed(cls, rows: int, whole: bool, keys: Array, owners: Array) -> Self:
        """Make a census in which a key may come several times, for `merge`."""
        return cls(rows, len(keys), whole, keys, np.ones(len(keys), np.int8), owners)

    @classmethod
    def merge(cls, all_: Sequence[Self]) -> Self:
        keys, places = numbered(np.concatenate([each.keys for each in all_]))
        frequencies, owners = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int32)
        for each, own in zip(all_, np.split(places, np.cumsum([len(each.keys) for each in all_]))):
            _add(own, each.frequencies, each.owners, frequencies, owners)
        rows, values = sum(each.rows for each in all_), sum(each.values for each in all_)
        return cls(rows, values, all(each.whole for each in all_), keys, frequencies, owners)

    def take(self, which: Array) -> Self:
        return replace(self, keys=self.keys[which], frequencies=self.frequencies[which], owners=self.owners[which])

    @property
    def public(self) -> Self:
        return self.take(self.owners == _PUBLIC)

    @property
    def published(self) -> Self:
        """Take these for the counts of a class file, of which nothing is private."""
        return replace(self, frequencies=np.maximum(self.frequencies, _ROWS_OF_A_NAME), owners=0 * self.owners)

    def commonest(self, most: int) -> Self:
        """Keep `most` keys, ordered by falling frequency and then by themselves. Private ones come last.

        Sixteen bits of a frequency are enough for that, and NumPy sorts those in linear time.
        """
        by_key = np.argsort(self.keys)
        frequencies = np.minimum(self.frequencies * (self.owners == _PUBLIC), 0xFFFF).astype(np.uint16)
        return self.take(by_key[np.argsort(~frequencies[by_key], kind="stable")[:most]])


def _owners(texts: pa.ChunkedArray, entries: Entries, style: TextStyle) -> Array:
    """Give, for each entry of some texts, a hash of its row if it tells the order of words, and otherwise 0."""
    lengths = np.diff(entries.starts)
    hashes = np.diff(offsets_of(entries.keys)[entries.starts])
    is_private = entries.keys & KIND_MASK == PAIR
    if not style.unspaced and (is_sentence := are_unspaced_sentences(texts)).any():
        rest = text_entries(pc.replace_substring_regex(texts.filter(is_sentence), UNSPACED_LETTER, " "), style)
        harmless = Vocabulary(rest.keys ^ hashes[is_sentence].repeat(np.diff(rest.starts)))
        theirs = is_sentence.repeat(lengths)
        salted = entries.keys[theirs] ^ hashes[is_sentence].repeat(lengths[is_sentence])
        is_private[theirs] |= harmless.find(salted) == ABSENT
    return np.asarray((hashes >> 32 | 1).astype(np.int32).repeat(lengths) * is_private)


@kernel
def _add(places: Array, amounts: Array, their_owners: Array, frequencies: Array, owners: Array) -> None:
    for p, place in enumerate(places):
        owners[place] = their_owners[p] * (not frequencies[place] or owners[place] == their_owners[p])
        frequencies[place] += amounts[p]

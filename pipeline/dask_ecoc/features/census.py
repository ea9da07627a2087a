"""Statistics of the features in some rows. They add up across files, and featurisers are made from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.features.characters import Characters
from dask_ecoc.features.keys import given_entries, has_gaps, numbered, numeric_rows
from dask_ecoc.features.ngrams import text_entries
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel

MAX_FEATURES = 1 << 22  # the rarest beyond these are dropped
_MOST_COUNTED = 2 * MAX_FEATURES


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

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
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
        if layout.text:
            ngrams = text_entries(Characters.of(rows["text"])).keys
            keys = np.concatenate([keys, ngrams]) if len(keys) else ngrams
        distinct, places = numbered(keys)
        frequencies = np.zeros(len(distinct), np.int64)
        _count(places, frequencies)
        return cls(len(rows), len(keys), whole, distinct, frequencies)

    @classmethod
    def merge(cls, all_: Sequence[Self]) -> Self:
        keys, places = numbered(np.concatenate([each.keys for each in all_]))
        frequencies = np.zeros(len(keys), np.int64)
        for each, own in zip(all_, np.split(places, np.cumsum([len(each.keys) for each in all_]))):
            _add(own, each.frequencies, frequencies)
        kept = commonest(frequencies, _MOST_COUNTED) if len(keys) > _MOST_COUNTED else slice(None)
        rows, values = sum(each.rows for each in all_), sum(each.values for each in all_)
        return cls(rows, values, all(each.whole for each in all_), keys[kept], frequencies[kept])


def commonest(frequencies: Array, most: int) -> Array:
    """Order places by falling frequency. Sixteen bits are enough for that, and NumPy sorts those in linear time."""
    return np.argsort(~np.minimum(frequencies, 0xFFFF).astype(np.uint16), kind="stable")[:most]


@kernel
def _count(places: Array, frequencies: Array) -> None:
    for place in places:
        frequencies[place] += 1


@kernel
def _add(places: Array, amounts: Array, sums: Array) -> None:
    for p, place in enumerate(places):
        sums[place] += amounts[p]

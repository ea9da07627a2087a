"""Statistics of the features in some rows. They add up across files, and featurisers are made from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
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
        names = rows.column_names
        return cls("text" in names, "indices" in names, rows["dense"].type.list_size if "dense" in names else 0)

    def __str__(self) -> str:
        kinds = {"text": self.text, "sparse features": self.given, f"{self.numbers:,} numbers": self.numbers}
        return " and ".join(name for name, present in kinds.items() if present)

    def require(self, rows: pa.Table) -> None:
        if Layout.of(rows) != self:
            raise InputError(f"the model was trained on rows with {self}, but these rows have {Layout.of(rows)}")


@dataclass
class Census:
    rows: int
    values: int  # entries of text and sparse features
    whole: bool  # every sparse value is a positive whole number, such as a count
    keys: Array
    frequencies: Array  # by key: the rows that have it
    key_moments: Array  # 2 by keys: sums of values and of their squares; 0 by keys if there is text
    moments: Array  # 2 by dense width: likewise
    gaps: Array  # by dense column: the rows in which it is missing, and which the moments leave out
    gap_keys: Array  # sparse features that are missing in some rows
    key_gaps: Array  # by gap key: in how many

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        layout = Layout.of(rows)
        keys = np.empty(0, np.int64)
        values = np.empty(0, np.float32)
        whole = True
        gap_keys = keys
        if layout.given:
            _, keys, values = given_entries(rows)
            if has_gaps(values):
                missing = np.isnan(values)
                gap_keys = keys[missing]
                keys = keys[~missing]
                values = values[~missing]
            whole = bool(np.all(values == np.rint(values)) and not np.bitwise_or.reduce(keys) & 1)
        if layout.text:
            ngrams = text_entries(rows["text"]).keys
            keys = np.concatenate([keys, ngrams]) if len(keys) else ngrams
        numbers = numeric_rows(rows) if layout.numbers else np.empty((0, 0), np.float32)
        gaps = np.zeros(layout.numbers, np.int64)
        if has_gaps(numbers):
            gaps = np.isnan(numbers).sum(axis=0)
            numbers = np.nan_to_num(numbers)
        moments = np.stack([numbers.sum(axis=0, dtype=float), np.einsum("ij,ij->j", numbers, numbers, dtype=float)])
        by_key = _by_key(keys, None if layout.text else values)
        return cls(len(rows), len(keys), whole, *by_key, moments, gaps, *_counted(gap_keys, None))

    @classmethod
    def merge(cls, all_: Sequence[Self]) -> Self:
        keys, frequencies, key_moments = _summed_by_key(all_)
        kept = commonest(frequencies, _MOST_COUNTED) if len(keys) > _MOST_COUNTED else slice(None)
        rows, values = sum(each.rows for each in all_), sum(each.values for each in all_)
        whole = all(each.whole for each in all_)
        moments = np.sum([each.moments for each in all_], axis=0)
        gaps = np.sum([each.gaps for each in all_], axis=0)
        key_gaps = _counted(
            np.concatenate([each.gap_keys for each in all_]), np.concatenate([each.key_gaps for each in all_])
        )
        return cls(rows, values, whole, keys[kept], frequencies[kept], key_moments[:, kept], moments, gaps, *key_gaps)


def commonest(frequencies: Array, most: int) -> Array:
    """Order places by falling frequency. Sixteen bits are enough for that, and NumPy sorts those in linear time."""
    return np.argsort(~np.minimum(frequencies, 0xFFFF).astype(np.uint16), kind="stable")[:most]


def mean_and_deviation(moments: Array, rows: Array) -> tuple[Array, Array]:
    """Give each column's mean and deviation, over the `rows` in which it is not missing.

    The deviation is 0 for a column that is constant to float32's precision, or always missing.
    """
    rows = np.maximum(rows, 1)
    mean = moments[0] / rows
    deviation = np.sqrt(np.maximum(moments[1] / rows - mean**2, 0))
    return mean, np.where(deviation > 2e-7 * np.abs(mean), deviation, 0)


def _counted(keys: Array, counts: Array | None) -> tuple[Array, Array]:
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(places, counts, len(distinct)).astype(np.int64)


@kernel
def _count(places: Array, frequencies: Array) -> None:
    for place in places:
        frequencies[place] += 1


@kernel
def _add_moments(places: Array, values: Array, moments: Array) -> None:
    """Add values and their squares to `moments`, which is keys by 2, so that both sums share a cache line."""
    for p, place in enumerate(places):
        value = np.float64(values[p])
        moments[place, 0] += value
        moments[place, 1] += value * value


@kernel
def _add(places: Array, amounts: Array, sums: Array) -> None:
    for p, place in enumerate(places):
        sums[place] += amounts[p]


def _by_key(keys: Array, values: Array | None) -> tuple[Array, Array, Array]:
    """Give the distinct keys, their frequencies, and the moments of their values if those are given."""
    distinct, places = numbered(keys)
    frequencies = np.zeros(len(distinct), np.int64)
    _count(places, frequencies)
    moments = np.zeros((len(distinct), 0 if values is None else 2))
    if values is not None:
        _add_moments(places, values, moments)
    return distinct, frequencies, moments.T


def _summed_by_key(all_: Sequence[Census]) -> tuple[Array, Array, Array]:
    """Give the distinct keys of several censuses, with the sums of their frequencies and moments."""
    distinct, places = numbered(np.concatenate([each.keys for each in all_]))
    frequencies = np.zeros(len(distinct), np.int64)
    moments = np.zeros((len(all_[0].key_moments), len(distinct)))
    for each, own in zip(all_, np.split(places, np.cumsum([len(each.keys) for each in all_]))):
        for amounts, sums in zip([each.frequencies, *each.key_moments], [frequencies, *moments]):
            _add(own, np.ascontiguousarray(amounts), sums)
    return distinct, frequencies, moments

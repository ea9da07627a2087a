"""Named Arrow columns, from a table of any format, as rows."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.readers.arrow_types import (
    SPARSE_PAIR,
    is_list,
    is_sparse_struct,
    kind_of_type,
    lengths_of,
    mask_of,
    plain,
    seconds_of,
)
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.hashing import category_indices
from dask_ecoc.readers.label_lists import read_labels
from dask_ecoc.readers.labels import as_strings, label_strings
from dask_ecoc.readers.numerals import parse_numbers
from dask_ecoc.readers.partitions import Partition
from dask_ecoc.readers.reading import Carried, Reading
from dask_ecoc.readers.roles import Roles, folded
from dask_ecoc.readers.rows import KEPT, Batch, check_width, checked_weights
from dask_ecoc.readers.vector_columns import dense_lists, first_vector_size, sparse_lists, struct_vectors
from dask_ecoc.readers.vectors import dense_rows, joined_rows, sparse_rows
from dask_ecoc.settings.reading import ReadOptions

__all__ = ["Converter", "kind_of_type"]


@dataclass
class Converter:
    """Turns the batches of one block, or a data frame, into rows."""

    options: ReadOptions
    roles: Roles
    decimal: str | None = "."  # for numbers written as text
    widths: Mapping[str, int] = field(default_factory=dict)  # of vector columns, from the file's first row
    dated: Mapping[str, bool | None] = field(default_factory=dict)  # whether text columns start with dates

    def convert(self, reading: Reading, columns: Mapping[str, pa.Array], faults: Faults, numbers: Array) -> pa.Table:
        """Give the good rows of a file's batch. A used column that is not among `columns` is a partition."""
        partitions = {
            each.name: self._partition(each, len(numbers), faults)
            for each in reading.block.source.partitions
            if each.name in self.roles.used and each.name not in columns
        }
        try:
            batch = self.batch({**columns, **partitions}, faults)
            batch.carried = self._carried({**columns, **partitions}, reading.carried or Carried((), ()), faults)
        except InputError as error:
            raise reading.error(str(error)) from error
        for name in self.roles.categorical:
            if name in columns and _has_whole_decimals(plain(columns[name])):
                reading.warn(
                    f"column {shown(name.strip())} has categories written like 3.0, as pandas does where a column has "
                    "gaps; 3 is another category, so write them as 3 in every input"
                )
        return reading.finish(batch, numbers)

    def batch(self, columns: Mapping[str, pa.Array], faults: Faults) -> Batch:
        roles = self.roles
        columns = {name: plain(columns[name]) for name in roles.used}
        batch = Batch(faults)
        if roles.label is not None:
            missing = f"no label: {shown(roles.label.strip())} is empty"
            if folded(roles.label) in ("labels", "tags"):
                missing += "; with --multi-label a row may have any number"
            batch.labels = read_labels(columns[roles.label], faults, self.options, missing)
        if roles.weight is not None:
            weights = self._numbers(columns[roles.weight], roles.weight, faults)
            no_weight = f"no weight: {shown(roles.weight.strip())} is missing"
            faults.add(np.isnan(weights), lambda _: no_weight)
            batch.weights = checked_weights(weights, faults)
        if roles.id is not None:
            batch.ids = _strings(columns[roles.id], roles.id)
        if roles.text:
            texts = [_strings(columns[name], name).fill_null("") for name in roles.text]
            batch.text = pc.binary_join_element_wise(*texts, "\n")
        sparse, batch.dense = self._numeric_features(columns, faults)
        categories = [_categories(_strings(columns[name], name), name, faults) for name in roles.categorical]
        batch.sparse = joined_rows(sparse + categories)
        return batch

    def _carried(self, columns: Mapping[str, pa.Array], wanted: Carried, faults: Faults) -> dict[str, pa.Array]:
        carried = {}
        for name, own in self.roles.carried.items():
            column = plain(columns[own])
            if name in wanted.labels:
                carried[name] = label_strings(column, faults)
            elif name.startswith(KEPT) and pa.types.is_nested(column.type):
                carried[name] = pa.array(map(kept_text, column.to_pylist()), pa.string())
            else:
                carried[name] = _strings(column, own)
        return carried

    def _partition(self, partition: Partition, rows: int, faults: Faults) -> pa.Array:
        cells = pa.repeat(pa.scalar(partition.value, pa.string()), rows)
        if partition.name in (*self.roles.numeric, self.roles.weight):
            numbers = parse_numbers(cells, ".", partition.name, faults)  # whatever the file's decimal mark
            return pa.array(numbers, mask=np.isnan(numbers))
        return cells

    def _numeric_features(
        self, columns: Mapping[str, pa.Array], faults: Faults
    ) -> tuple[list[sp.csr_array], Array | None]:
        names = self.roles.numeric
        hashing = self.options.hash_features
        sparse: list[sp.csr_array] = []
        dense: list[Array] = []
        lists = {folded(name): name for name in names if is_list(columns[name].type)}
        if all(part in lists for part in SPARSE_PAIR):
            indices, values = (lists[part] for part in SPARSE_PAIR)
            sparse.append(sparse_lists(columns[indices], columns[values], faults, hash_features=hashing))
            names = [name for name in names if name not in (indices, values)]
        for name in names:
            column = columns[name]
            title = f"column {shown(name.strip())}"
            if is_sparse_struct(column.type):
                vectors = struct_vectors(column, self.widths.get(name), title, faults, hash_features=hashing)
                (sparse if sp.issparse(vectors) else dense).append(vectors)
            elif is_list(column.type):
                width = self.widths[name] if name in self.widths else first_vector_size([column])
                dense.append(dense_lists(column, width, title, faults))
            else:
                dense.append(_dense_column(self._numbers(column, name, faults), title, faults))
        if len(sparse) > 1:
            raise InputError("only one column of sparse vectors can be used; choose it with --numeric-columns")
        if not dense:
            return sparse, None
        check_width(sum(part.shape[1] for part in dense), "the table")
        return sparse, dense[0] if len(dense) == 1 else np.hstack(dense)

    def _numbers(self, column: pa.Array, name: str, faults: Faults) -> Array:
        kind = kind_of_type(column.type)
        if kind == "text":
            return parse_numbers(column.cast(pa.string()), self.decimal, name, faults, self.dated.get(name))
        if pa.types.is_temporal(column.type) and not pa.types.is_interval(column.type):
            return seconds_of(column)
        if kind != "number" and not pa.types.is_null(column.type):
            raise InputError(f"column {shown(name)} has type {column.type}, which is not numeric")
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _dense_column(numbers: Array, title: str, faults: Faults) -> Array:
    return dense_rows(numbers[:, None], faults, lambda _: title)


def kept_text(value: Any) -> str | None:
    """Spell a value of a column that is only carried along. Anything but text is written as JSON."""
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _strings(column: pa.Array, name: str) -> pa.Array:
    if is_list(column.type) and column.type.value_type in (pa.string(), pa.large_string(), pa.null()):
        column = _joined_tokens(column)
    return as_strings(column, f"column {shown(name)}")


def _joined_tokens(lists: pa.Array) -> pa.Array:
    """Join each list's tokens with spaces, without its nulls."""
    tokens = lists.flatten().cast(pa.string())
    offsets = offsets_of(mask_of(tokens.is_valid()))[offsets_of(lengths_of(lists))]
    return pc.binary_join(pa.ListArray.from_arrays(offsets, tokens.drop_null(), mask=lists.is_null()), " ")


def _has_whole_decimals(cells: pa.Array) -> bool:
    """Whether a cell of text is like "3.0". It may be a version, so it is kept, though the number 3.0 becomes "3"."""
    if kind_of_type(cells.type) != "text":
        return False
    return bool(pc.any(pc.match_substring_regex(cells.unique().cast(pa.string()), r"^\s*-?\d+\.0\s*$")).as_py())


def _categories(cells: pa.Array, name: str, faults: Faults) -> sp.csr_array:
    """One feature of value 1 for each non-empty cell, whatever its case and padding."""
    encoded = cells.fill_null("").dictionary_encode()
    values = [folded(value) for value in encoded.dictionary.to_pylist()]
    codes = encoded.indices.to_numpy()
    present = np.array([bool(value) for value in values], bool)[codes]
    indices = category_indices(folded(name), values)[codes[present]]
    return sparse_rows(offsets_of(present), indices, np.ones(len(indices), np.float32), faults)

"""What Parquet and Arrow files share: a schema with types, and what pandas and Hugging Face note in it."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.readers.arrow_types import holds_integers, is_list, kind_of_type, lengths_of, plain, plain_type
from dask_ecoc.readers.columns import Converter
from dask_ecoc.readers.deletions import deleted_rows
from dask_ecoc.readers.faults import Faults
from dask_ecoc.readers.hugging_face import class_names
from dask_ecoc.readers.reading import BATCH_BYTES, Reading
from dask_ecoc.readers.roles import assign_roles
from dask_ecoc.readers.sources import Kind
from dask_ecoc.readers.vector_columns import MAX_SPARK_DENSE_SIZE, first_vector_size, is_spark_vector

_BATCH_BYTES = 4 * BATCH_BYTES
_MAX_BATCH_ROWS = 2**15  # because repeated strings are far larger in memory than their stored size says


class TypedTable:
    """Turns the record batches of one file into rows."""

    def __init__(
        self, reading: Reading, schema: pa.Schema, scan: Callable[[str], Iterable[pa.Array]], count: Callable[[], int]
    ) -> None:
        """`scan` gives a column in pieces from the start of the file, and `count` the file's number of rows."""
        self._reading = reading
        self._types = dict(zip(schema.names, schema.types))
        self._declared = dict(reading.block.source.declared)
        self._deleted = deleted_rows(reading.block.source.deleted)
        indexes = _pandas_indexes(schema)
        self._ranges = _ranges(indexes, count)
        self._roles = roles = assign_roles(
            list(self._declared) or schema.names,
            self._kind,
            reading,
            indexes=[name for name in indexes if isinstance(name, str)],
            implied=list(self._ranges),
        )
        self.stored = [name for name in roles.used if name in self._types]  # the columns to read
        self._class_names = None
        if roles.label is not None and roles.label in self._types and holds_integers(self._types[roles.label]):
            self._class_names = class_names(schema, roles.label)
            reading.report.integer_labels = self._class_names is None
        elif roles.label in self._ranges:
            reading.report.integer_labels = True
        types = {name: plain_type(self._types[name]) for name in roles.numeric if name in self._types}
        vectors = [name for name, kind in types.items() if is_list(kind) or is_spark_vector(kind)]
        widths = {name: first_vector_size(map(plain, scan(name))) for name in vectors}
        self._converter = Converter(reading.options, roles, reading.options.decimal or ".", widths)
        self._densified_bytes = sum(map(is_spark_vector, types.values())) * MAX_SPARK_DENSE_SIZE * 4

    def batch_rows(self, size: int, rows: int) -> int:
        """How many rows to convert at a time, of `rows` that take `size` bytes."""
        row_bytes = size // max(rows, 1) + self._densified_bytes + 1
        return min(_BATCH_BYTES // row_bytes + 1, _MAX_BATCH_ROWS)

    def convert(self, batch: pa.RecordBatch, first_row: int) -> pa.Table:
        numbers = first_row + np.arange(len(batch))
        if len(self._deleted):
            present = ~np.isin(numbers, self._deleted)
            batch, numbers = batch.filter(present), numbers[present]
        faults = Faults(len(batch))
        columns = dict(zip(batch.schema.names, batch.columns))
        for name in self._roles.used:
            if name not in columns and name in self._ranges:
                columns[name] = pa.array(self._ranges[name].start + numbers * self._ranges[name].step)
            elif name not in columns and name in self._declared:
                columns[name] = pa.nulls(len(batch))
        if self._class_names and self._roles.label:
            columns[self._roles.label] = _named(plain(columns[self._roles.label]), self._class_names, faults)
        return self._converter.convert(self._reading, columns, faults, numbers)

    def _kind(self, name: str) -> Kind:
        if name not in self._types:
            return self._declared[name]
        return "empty" if pa.types.is_null(self._types[name]) else kind_of_type(self._types[name])


def _pandas_indexes(schema: pa.Schema) -> list[Any]:
    """The index of the frame that was saved: the names of its columns, or the description of a range."""
    with suppress(KeyError, TypeError, ValueError):
        return list(json.loads(schema.metadata[b"pandas"])["index_columns"])
    return []


def _ranges(indexes: list[Any], count: Callable[[], int]) -> dict[str, range]:
    """Named indexes of evenly spaced numbers, which pandas stores as no column. One for other rows is passed over."""
    named = [index for index in indexes if isinstance(index, dict) and isinstance(index.get("name"), str)]
    ranges = {index["name"]: range(index["start"], index["stop"], index["step"]) for index in named}
    return {name: numbers for name, numbers in ranges.items() if len(numbers) == count()}


def _named(labels: pa.Array, names: list[str], faults: Faults) -> pa.Array:
    """Class numbers, or lists of them, as their names. -1 is no label."""
    listed = is_list(labels.type)
    offsets = offsets_of(lengths_of(labels)) if listed else np.arange(len(labels) + 1)
    flat = labels.flatten() if listed else labels
    numbers: Array = flat.cast(pa.int64(), safe=False).fill_null(-1).to_numpy()
    unknown = (numbers < -1) | (numbers >= len(names))
    faults.add_entries(unknown, offsets, lambda at: f"label {numbers[at]} is not among the {len(names)} class names")
    named = pa.array(names, pa.string()).take(pa.array(numbers, mask=unknown | (numbers == -1)))
    return pa.LargeListArray.from_arrays(offsets, named) if listed else named

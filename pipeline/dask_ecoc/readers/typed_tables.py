"""Parquet, and Arrow's file and stream: tables with types, and with what pandas and Hugging Face note beside them."""

import base64
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileOpener
from pyarrow import feather

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import offsets_of
from dask_ecoc.readers.arrow_types import (
    first_filled,
    holds_integers,
    is_list,
    kind_of_type,
    lengths_of,
    plain,
    plain_type,
)
from dask_ecoc.readers.faults import Faults
from dask_ecoc.readers.intake import file_rows, schema_of
from dask_ecoc.readers.lakes import deleted_rows
from dask_ecoc.readers.reading import BATCH_BYTES, Block, Reading
from dask_ecoc.readers.schema import HEAD_ROWS, Head
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.readers.vectors import MAX_SPARK_DENSE_SIZE, is_spark_vector

SIGNATURES = _ARROW_FILE, _ARROW_STREAM, _FIRST_FEATHER = b"ARROW1", b"\xff\xff\xff\xff", b"FEA1"

_BATCH_BYTES = 4 * BATCH_BYTES
_MAX_BATCH_ROWS = 2**15  # because repeated strings are far larger in memory than their stored size says

_Scan = Callable[[list[str]], Iterator[pa.RecordBatch]]  # gives some columns, from the start of the file


def plan_parquet(whole: Block, block_bytes: int) -> list[Block]:
    """Cut a file between its row groups."""
    if not whole.source.size:
        return [whole]
    with open_parquet(whole.source) as file:
        sizes = [decoded_bytes(file.metadata.row_group(group)) for group in range(file.num_row_groups)]
    starts = [0]
    filled = 0
    for group, size in enumerate(sizes):
        if filled and filled + size > block_bytes:
            starts.append(group)
            filled = 0
        filled += size
    return [Block(whole.source, "parquet", start, stop) for start, stop in zip(starts, [*starts[1:], len(sizes)])]


def read_parquet(reading: Reading) -> Iterator[pa.Table]:
    block = reading.block
    if not block.source.size:
        return
    with open_parquet(block.source) as file:

        def scan(names: list[str]) -> Iterator[pa.RecordBatch]:
            return iter(file.iter_batches(HEAD_ROWS, columns=names, use_threads=False))

        table = _Table(reading, _with_categories(file), scan, lambda: file.metadata.num_rows)
        first_row = sum(file.metadata.row_group(group).num_rows for group in range(block.start))
        for group in range(block.start, file.num_row_groups if block.stop is None else block.stop):
            details = file.metadata.row_group(group)
            batch_rows = table.batch_rows(decoded_bytes(details), details.num_rows)
            for batch in file.iter_batches(batch_rows, [group], table.stored, use_threads=False):
                yield table.convert(batch, first_row)
                first_row += len(batch)


def _with_categories(file: pq.ParquetFile) -> pa.Schema:
    """Give the schema, with the categorical types that were written. Arrow itself restores only those of strings."""
    schema = file.schema_arrow
    if written := (file.metadata.metadata or {}).get(b"ARROW:schema"):
        for place, field in enumerate(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))):
            if pa.types.is_dictionary(field.type) and schema.names[place : place + 1] == [field.name]:
                schema = schema.set(place, field)
    return schema


@contextmanager
def open_parquet(source: Source) -> Iterator[pq.ParquetFile]:
    with open_source(source) as file, ExitStack() as stack:
        if isinstance(file, LocalFileOpener):  # Arrow reads into buffers that it reuses, where Python makes new ones
            file = stack.enter_context(pa.OSFile(os.fsencode(file.path)))
        elif source.content:
            file = pa.BufferReader(source.content)
        try:
            yield pq.ParquetFile(file, buffer_size=BATCH_BYTES // 4, pre_buffer=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeDecodeError) as error:
            raise InputError(f"{source.name}: cannot be read as Parquet: {error}") from error


def decoded_bytes(group: pq.RowGroupMetaData) -> int:
    """An estimate: dictionary and run-length encoding make the stored size far smaller."""
    columns = map(group.column, range(group.num_columns))
    return sum(max(column.total_uncompressed_size, 4 * column.num_values) for column in columns)


def read_arrow(reading: Reading) -> Iterator[pa.Table]:
    """Read a whole file, one record batch at a time."""
    if not reading.block.source.size:
        return
    with open_source(reading.block.source) as file:

        def scan(names: list[str]) -> Iterator[pa.RecordBatch]:
            for batch in _open_arrow(file):
                batch.select(names).validate(full=True)  # Arrow trusts a file's offsets, and would crash on damage
                yield batch.select(names)

        try:
            table = _Table(reading, _open_arrow(file).schema, scan, lambda: sum(map(len, _open_arrow(file))))
            first_row = 0
            for batch in scan(table.stored):
                step = table.batch_rows(batch.get_total_buffer_size(), len(batch))
                for start in range(0, len(batch), step):
                    yield table.convert(batch.slice(start, step), first_row + start)
                first_row += len(batch)
        except (pa.ArrowException, UnicodeDecodeError) as error:
            raise reading.error(f"cannot be read as Arrow: {error}") from error


def _open_arrow(file: IO[bytes]) -> pa.RecordBatchReader:
    """Start reading from the beginning."""
    file.seek(0)
    signature = file.read(len(_ARROW_FILE))
    file.seek(0)
    if signature.startswith(_FIRST_FEATHER):
        return feather.read_table(file).to_reader()
    if signature != _ARROW_FILE:
        return pa.ipc.open_stream(file)
    reader = pa.ipc.open_file(file)
    return pa.RecordBatchReader.from_batches(reader.schema, map(reader.get_batch, range(reader.num_record_batches)))


class _Table:
    """Turns the record batches of one file into rows."""

    def __init__(self, reading: Reading, stored: pa.Schema, scan: _Scan, count: Callable[[], int]) -> None:
        self._reading, self._scan = reading, scan
        self._types = types = dict(zip(stored.names, stored.types))
        self._deleted = deleted_rows(reading.block.source)
        self._first_numbers = cache(lambda: self._first_rows([n for n in types if pa.types.is_primitive(types[n])]))
        indexes, ranges = pandas_indexes(stored)
        self._ranges = {name: numbers for name, numbers in ranges.items() if len(numbers) == count()}
        declared: dict[str, Any] = dict(reading.block.source.declared)
        kinds = declared | {name: kind_of_type(kind) for name, kind in types.items()}
        self._head = Head(list(declared) or stored.names, self._first, kinds=kinds, indexes=indexes)
        self._schema = schema = schema_of(self._head, reading, list(self._ranges))
        self.stored = [name for name in schema.used if name in types]  # the columns to read
        self._class_names = None
        if schema.label is not None and schema.label in types and holds_integers(types[schema.label]):
            self._class_names = _class_names(stored, schema.label)
            reading.report.integer_labels = self._class_names is None
        reading.report.integer_labels |= schema.label in self._ranges
        spark_vectors = sum(is_spark_vector(plain_type(types[name])) for name in schema.widths if name in types)
        self._densified_bytes = spark_vectors * MAX_SPARK_DENSE_SIZE * 4

    def batch_rows(self, size: int, rows: int) -> int:
        """How many rows to convert at a time, of `rows` that take `size` bytes."""
        return min(_BATCH_BYTES // (size // max(rows, 1) + self._densified_bytes + 1) + 1, _MAX_BATCH_ROWS)

    def convert(self, batch: pa.RecordBatch, first_row: int) -> pa.Table:
        numbers = first_row + np.arange(len(batch))
        if len(self._deleted):
            present = ~np.isin(numbers, self._deleted)
            batch, numbers = batch.filter(present), numbers[present]
        faults = Faults(len(batch))
        columns = {name: pa.array(each.start + numbers * each.step) for name, each in self._ranges.items()}
        columns |= {name: pa.nulls(len(batch)) for name in self._head.names if name not in self._types}
        columns |= dict(zip(batch.schema.names, batch.columns))
        if self._class_names and (label := self._schema.label):
            columns[label] = _named(plain(columns[label]), self._class_names, faults)
        return file_rows(self._schema, self._reading, columns, faults, numbers)

    def _first(self, name: str) -> pa.Array:
        if name not in self._types:
            return pa.nulls(1)
        if pa.types.is_primitive(self._types[name]):  # a table may have thousands, so they are read together
            return self._first_numbers()[name]
        filled = first_filled((batch.column(0) for batch in self._scan([name])), HEAD_ROWS)
        return filled or pa.nulls(0, self._types[name])

    def _first_rows(self, names: list[str]) -> dict[str, pa.Array]:
        batch = next(self._scan(names), None)
        return {name: batch[name][:HEAD_ROWS] if batch else pa.nulls(0, self._types[name]) for name in names}


def pandas_indexes(schema: pa.Schema) -> tuple[list[str], dict[str, range]]:
    """The columns that were the index of a saved frame, and named indexes of evenly spaced numbers, which are none."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        indexes = json.loads(schema.metadata[b"pandas"])["index_columns"]
        named = [each for each in indexes if not isinstance(each, str) and isinstance(each.get("name"), str)]
        ranges = {each["name"]: range(each["start"], each["stop"], each["step"]) for each in named}
        return [each for each in indexes if isinstance(each, str)], ranges
    return [], {}


def _class_names(schema: pa.Schema, column: str) -> list[str] | None:
    """The names that a column's numbers stand for, if it is a ClassLabel of Hugging Face or a list of them."""
    with suppress(KeyError, IndexError, TypeError, ValueError, AttributeError):  # other metadata names no classes
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if feature["_type"] == "ClassLabel":
            return [str(name) for name in feature["names"]] or None
    return None


def _named(labels: pa.Array, names: list[str], faults: Faults) -> pa.Array:
    """Class numbers, or lists of them, as their names. -1 is no label."""
    listed = is_list(labels.type)
    offsets = offsets_of(lengths_of(labels)) if listed else np.arange(len(labels) + 1)
    numbers = (labels.flatten() if listed else labels).cast(pa.int64(), safe=False).fill_null(-1).to_numpy()
    unknown = (numbers < -1) | (numbers >= len(names))
    faults.add_entries(unknown, offsets, lambda at: f"label {numbers[at]} is not among the {len(names)} class names")
    named = pa.array(names, pa.string()).take(pa.array(numbers, mask=unknown | (numbers == -1)))
    return pa.LargeListArray.from_arrays(offsets, named) if listed else named

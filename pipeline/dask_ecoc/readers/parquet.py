"""Parquet, split by row groups and read in batches of bounded size."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_ecoc.errors import InputError
from dask_ecoc.readers.columns import Converter, kind_of_type
from dask_ecoc.readers.faults import Faults
from dask_ecoc.readers.labels import holds_integers, is_list
from dask_ecoc.readers.listing import Source, open_source
from dask_ecoc.readers.reading import BATCH_BYTES, Block, Reading
from dask_ecoc.readers.roles import assign_roles
from dask_ecoc.readers.vector_columns import MAX_SPARK_DENSE_SIZE, is_spark_vector, vector_sizes
from dask_ecoc.settings.reading import Format, ReadOptions

_BATCH_BYTES = 4 * BATCH_BYTES
_MAX_BATCH_ROWS = 2**15  # because repeated strings are far larger in memory than their stored size says
_PROBE_ROWS = 16


def plan_parquet(source: Source, format: Format, options: ReadOptions, block_bytes: int) -> list[Block]:
    if not source.size:
        return [Block(source, format)]
    with _open(source) as file:
        sizes = [_decoded_bytes(file.metadata.row_group(group)) for group in range(file.num_row_groups)]
    starts = [0]
    filled = 0
    for group, size in enumerate(sizes):
        if filled and filled + size > block_bytes:
            starts.append(group)
            filled = 0
        filled += size
    return [Block(source, format, start, stop) for start, stop in zip(starts, [*starts[1:], len(sizes)])]


def read_parquet(reading: Reading) -> Iterator[pa.Table]:
    block = reading.block
    if not block.source.size:
        return
    with _open(block.source) as file:
        types = dict(zip(file.schema_arrow.names, file.schema_arrow.types))
        roles = assign_roles(file.schema_arrow.names, lambda name: kind_of_type(types[name]), reading)
        reading.report.integer_labels = roles.label is not None and holds_integers(types[roles.label])
        vectors = [name for name in roles.numeric if is_list(types[name]) or is_spark_vector(types[name])]
        converter = Converter(
            reading.options, roles, reading.options.decimal or ".", {v: _width(file, v) for v in vectors}
        )
        densified = sum(is_spark_vector(types[name]) for name in vectors) * MAX_SPARK_DENSE_SIZE * 4
        first_row = sum(file.metadata.row_group(group).num_rows for group in range(block.start))
        for group in range(block.start, file.num_row_groups if block.stop is None else block.stop):
            details = file.metadata.row_group(group)
            row_bytes = _decoded_bytes(details) // max(details.num_rows, 1) + densified + 1
            batch_rows = min(_BATCH_BYTES // row_bytes + 1, _MAX_BATCH_ROWS)
            for batch in file.iter_batches(batch_rows, [group], roles.used, use_threads=False):
                columns = dict(zip(batch.schema.names, batch.columns))
                yield converter.convert(reading, columns, Faults(len(batch)), first_row + np.arange(len(batch)))
                first_row += len(batch)


@contextmanager
def _open(source: Source) -> Iterator[pq.ParquetFile]:
    with open_source(source) as file:
        try:
            yield pq.ParquetFile(file, buffer_size=BATCH_BYTES // 4, pre_buffer=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeDecodeError) as error:
            raise InputError(f"{source.name}: cannot be read as Parquet: {error}") from error


def _decoded_bytes(group: pq.RowGroupMetaData) -> int:
    """An estimate: dictionary and run-length encoding make the stored size far smaller."""
    columns = map(group.column, range(group.num_columns))
    return sum(max(column.total_uncompressed_size, 4 * column.num_values) for column in columns)


def _width(file: pq.ParquetFile, name: str) -> int:
    """The size of the file's first vector, which all others must have."""
    for batch in file.iter_batches(_PROBE_ROWS, columns=[name], use_threads=False):
        sizes = vector_sizes(batch.column(0))
        if sizes.any() or batch.column(0).null_count < len(batch):
            return int(sizes[(sizes > 0).argmax()])
    return 0

"""Parquet, split by row groups and read in batches of bounded size."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileOpener

from dask_ecoc.errors import InputError
from dask_ecoc.readers.reading import BATCH_BYTES, Block, Reading
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.readers.typed_tables import TypedTable
from dask_ecoc.settings.reading import Format, ReadOptions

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
        table = TypedTable(reading, file.schema_arrow, lambda name: _scan(file, name), lambda: file.metadata.num_rows)
        first_row = sum(file.metadata.row_group(group).num_rows for group in range(block.start))
        for group in range(block.start, file.num_row_groups if block.stop is None else block.stop):
            details = file.metadata.row_group(group)
            batch_rows = table.batch_rows(_decoded_bytes(details), details.num_rows)
            for batch in file.iter_batches(batch_rows, [group], table.stored, use_threads=False):
                yield table.convert(batch, first_row)
                first_row += len(batch)


@contextmanager
def _open(source: Source) -> Iterator[pq.ParquetFile]:
    with open_source(source) as file, ExitStack() as stack:
        if isinstance(file, LocalFileOpener):  # Arrow reads into buffers that it reuses, where Python makes new ones
            file = stack.enter_context(pa.OSFile(os.fsencode(file.path)))
        try:
            yield pq.ParquetFile(file, buffer_size=BATCH_BYTES // 4, pre_buffer=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeDecodeError) as error:
            raise InputError(f"{source.name}: cannot be read as Parquet: {error}") from error


def _decoded_bytes(group: pq.RowGroupMetaData) -> int:
    """An estimate: dictionary and run-length encoding make the stored size far smaller."""
    columns = map(group.column, range(group.num_columns))
    return sum(max(column.total_uncompressed_size, 4 * column.num_values) for column in columns)


def _scan(file: pq.ParquetFile, name: str) -> Iterator[pa.Array]:
    return (batch.column(0) for batch in file.iter_batches(_PROBE_ROWS, columns=[name], use_threads=False))

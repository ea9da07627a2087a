"""Arrow's own formats: the file, which is also called Feather, and the stream."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
from pyarrow import feather

from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.sources import open_source
from dask_ecoc.readers.typed_tables import TypedTable

FILE_SIGNATURE = b"ARROW1"
STREAM_SIGNATURE = b"\xff\xff\xff\xff"
FIRST_FEATHER_SIGNATURE = b"FEA1"


def read_arrow(reading: Reading) -> Iterator[pa.Table]:
    """Read a whole file, one record batch at a time."""
    if not reading.block.source.size:
        return
    with open_source(reading.block.source) as file:
        try:
            yield from _read(reading, file)
        except (pa.ArrowException, UnicodeDecodeError) as error:
            raise reading.error(f"cannot be read as Arrow: {error}") from error


def _read(reading: Reading, file: IO[bytes]) -> Iterator[pa.Table]:
    def scan(name: str) -> Iterator[pa.Array]:
        return (_checked(batch, [name]).column(0) for batch in _open(file))

    table = TypedTable(reading, _open(file).schema, scan, lambda: sum(map(len, _open(file))))
    first_row = 0
    for whole in _open(file):
        batch = _checked(whole, table.stored)
        step = table.batch_rows(batch.get_total_buffer_size(), len(batch))
        for start in range(0, len(batch), step):
            yield table.convert(batch.slice(start, step), first_row + start)
        first_row += len(batch)


def _open(file: IO[bytes]) -> pa.RecordBatchReader:
    """Start reading from the beginning."""
    file.seek(0)
    signature = file.read(len(FILE_SIGNATURE))
    file.seek(0)
    if signature.startswith(FIRST_FEATHER_SIGNATURE):
        return feather.read_table(file).to_reader()
    if signature != FILE_SIGNATURE:
        return pa.ipc.open_stream(file)
    reader = pa.ipc.open_file(file)
    return pa.RecordBatchReader.from_batches(reader.schema, map(reader.get_batch, range(reader.num_record_batches)))


def _checked(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    """Select columns, and validate them: Arrow trusts a file's offsets, and would crash on damaged ones."""
    selected = batch.select(names)
    selected.validate(full=True)
    return selected

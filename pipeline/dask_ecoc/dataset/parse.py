"""Parse: input files become Parquet parts of bounded size, in the readers' schema plus each row's draw."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dask_ecoc.dataset.draws import draws_of
from dask_ecoc.features.census import Layout
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.readers.blocks import plan_blocks, read_block
from dask_ecoc.readers.listing import Source
from dask_ecoc.readers.reading import Block
from dask_ecoc.readers.rows import ReadReport
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

_BLOCKS_A_FILE = 32
_BLOCK_BYTES = (1 << 19, 64 << 20)
_PART_ROWS = 1 << 15
_PART_BYTES = 64 << 20
_GROWTH = {"text": 32, "indices": 2, "values": 2, "dense": 1}  # of a column's bytes, while its features are made


@dataclass(frozen=True)
class RowFile:
    file: File
    rows: int
    layout: Layout


@dataclass(frozen=True)
class ParsedBlock:
    parts: list[RowFile]
    report: ReadReport


@stage("parse")
def plan_source(work: Work, source: Source, options: ReadOptions) -> list[Block]:
    """Cut a file into blocks that can be parsed in parallel."""
    return plan_blocks(source, options, int(np.clip(source.size // _BLOCKS_A_FILE, *_BLOCK_BYTES)))


@stage("parse")
def parse_block(work: Work, block: Block, options: ReadOptions, labelled: bool) -> ParsedBlock:
    """Parse one block into parts in the work folder."""
    report = ReadReport()
    return ParsedBlock(store_rows(work, read_block(block, options, report, labelled=labelled)), report)


def store_rows(work: Work, tables: Iterable[pa.Table]) -> list[RowFile]:
    """Write tables in the readers' schema as parts, in order."""
    return [
        RowFile(work.write_table(part.append_column("draw", pa.array(draws_of(part)))), len(part), Layout.of(part))
        for part in _regrouped(tables)
    ]


def _fullness(table: pa.Table) -> float:
    size = sum(growth * table[name].nbytes for name, growth in _GROWTH.items() if name in table.column_names)
    return float(max(len(table) / _PART_ROWS, size / _PART_BYTES))


def _regrouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Cut large tables and join small ones."""
    waiting: list[pa.Table] = []
    full = 0.0
    for table in filter(len, tables):
        for span in spans(len(table), int(np.ceil(_fullness(table)))):
            piece = table.slice(span.start, len(span))
            if waiting and (full + _fullness(piece) > 1 or piece.schema != waiting[0].schema):
                yield pa.concat_tables(waiting)
                waiting = []
                full = 0.0
            waiting.append(piece)
            full += _fullness(piece)
    if waiting:
        yield pa.concat_tables(waiting)

"""Parse: input files become parts of bounded size in the work folder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dask_ecoc.dataset.row_files import RowFile, write_part
from dask_ecoc.features.census import Layout
from dask_ecoc.kernels.arrays import spans
from dask_ecoc.readers.cutting import Keep
from dask_ecoc.readers.formats import plan_blocks, read_rows
from dask_ecoc.readers.reading import Block, Reading
from dask_ecoc.readers.rows import ReadReport
from dask_ecoc.readers.sources import Source, at_hand, unchanged
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.work import Work, stage

_BLOCKS_A_FILE = 32
_LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 1 << 19, 64 << 20
PART_ROWS = 1 << 15
_PART_BYTES = 64 << 20
_GROWTH = {"text": 32, "indices": 2, "values": 2, "dense": 1}  # of a column's bytes, while its features are made


@dataclass(frozen=True)
class Account:
    """What reading a file, or a block of one, found besides the rows."""

    name: str
    rows: int
    layout: Layout | None  # if it has rows
    report: ReadReport


@dataclass(frozen=True)
class ParsedRows:
    parts: list[RowFile]
    accounts: list[Account]


@stage("parse")
def plan_source(work: Work, source: Source, options: ReadOptions, most_bytes: int = _MOST_BLOCK_BYTES) -> list[Block]:
    """Cut a file into blocks that can be parsed in parallel."""
    with unchanged(source):
        return _plan(source, options, most_bytes, keep=lambda content: work.write_pieces([[content]])[0])


@stage("parse")
def parse_block(work: Work, block: Block, options: ReadOptions, narrow: bool = False) -> ParsedRows:
    """Parse one block into parts in the work folder."""
    with unchanged(block.source):
        return _parse_blocks(work, [block], options, narrow)


@stage("parse")
def parse_download(work: Work, source: Source, options: ReadOptions, narrow: bool = False) -> ParsedRows:
    """Parse all the blocks of a file on a web server, from one download."""
    with at_hand(source) as copy:
        return _parse_blocks(work, _plan(copy, options, _MOST_BLOCK_BYTES), options, narrow)


def store_rows(work: Work, tables: Iterable[pa.Table], narrow: bool = False) -> list[RowFile]:
    """Write tables in the readers' schema as parts, in order. With `narrow`, dense features may be rounded."""
    return [write_part(work, rows, narrow) for rows in regrouped(tables)]


def _plan(source: Source, options: ReadOptions, most_bytes: int, keep: Keep | None = None) -> list[Block]:
    return plan_blocks(source, options, min(max(source.size // _BLOCKS_A_FILE, _LEAST_BLOCK_BYTES), most_bytes), keep)


def _parse_blocks(work: Work, blocks: list[Block], options: ReadOptions, narrow: bool) -> ParsedRows:
    parsed = ParsedRows([], [])
    for block in blocks:
        reading = Reading(block, options, labelled=True)
        parts = store_rows(work, read_rows(reading), narrow)
        parsed.parts.extend(parts)
        parsed.accounts.append(
            Account(block.source.name, reading.rows, parts[0].layout if parts else None, reading.report)
        )
    return parsed


def _fullness(table: pa.Table) -> float:
    size = sum(growth * table[name].nbytes for name, growth in _GROWTH.items() if name in table.column_names)
    return float(max(len(table) / PART_ROWS, size / _PART_BYTES))


def regrouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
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

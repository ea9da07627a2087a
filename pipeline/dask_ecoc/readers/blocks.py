"""Split a file into blocks, and read a block as rows. A new format is one file and one line in the table here."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa

from dask_ecoc.readers.archives import Keep
from dask_ecoc.readers.arrow import read_arrow
from dask_ecoc.readers.cutting import RowRule, cut_text
from dask_ecoc.readers.delimited import delimited_rule, read_delimited
from dask_ecoc.readers.detection import detect_format
from dask_ecoc.readers.fasttext import read_fasttext
from dask_ecoc.readers.json_array import read_json_array
from dask_ecoc.readers.jsonl import read_jsonl
from dask_ecoc.readers.libsvm import read_libsvm, read_xmc, xmc_rule
from dask_ecoc.readers.npy import plan_npy, read_npy
from dask_ecoc.readers.parquet import plan_parquet, read_parquet
from dask_ecoc.readers.reading import Block, Reading
from dask_ecoc.readers.rows import ReadReport
from dask_ecoc.readers.sources import Source
from dask_ecoc.readers.vw import read_vw
from dask_ecoc.settings.reading import Format, ReadOptions

__all__ = ["Block", "plan_blocks", "read_block", "read_rows"]


class _Reader(NamedTuple):
    plan: Callable[[Source, Format, ReadOptions, int], list[Block]]
    read: Callable[[Reading], Iterator[pa.Table]]


class _TextReader(NamedTuple):
    rule: Callable[[Source, Format, ReadOptions], RowRule | None]  # None leaves a file whole
    read: Callable[[Reading], Iterator[pa.Table]]


def _row_a_line(source: Source, format: Format, options: ReadOptions) -> RowRule:
    return RowRule()


def _plan_whole(source: Source, format: Format, options: ReadOptions, block_bytes: int) -> list[Block]:
    return [Block(source, format)]


_READERS: dict[Format, _Reader | _TextReader] = {
    "csv": _TextReader(delimited_rule, read_delimited),
    "tsv": _TextReader(delimited_rule, read_delimited),
    "jsonl": _TextReader(_row_a_line, read_jsonl),
    "json": _Reader(_plan_whole, read_json_array),
    "arrow": _Reader(_plan_whole, read_arrow),
    "parquet": _Reader(plan_parquet, read_parquet),
    "npy": _Reader(plan_npy, read_npy),
    "libsvm": _TextReader(_row_a_line, read_libsvm),
    "xmc": _TextReader(xmc_rule, read_xmc),
    "vw": _TextReader(_row_a_line, read_vw),
    "fasttext": _TextReader(_row_a_line, read_fasttext),
}


def plan_blocks(source: Source, options: ReadOptions, block_bytes: int, keep: Keep | None = None) -> list[Block]:
    """Give at least one block, in file order. Compressed text is cut only if there is a way to `keep` bytes."""
    format = detect_format(source, options)
    reader = _READERS[format]
    if isinstance(reader, _Reader):
        return reader.plan(source, format, options, block_bytes)
    rule = reader.rule(source, format, options) if source.size > block_bytes else None
    return cut_text(source, format, options, block_bytes, keep, rule) if rule else [Block(source, format)]


def read_block(block: Block, options: ReadOptions, report: ReadReport, *, labelled: bool) -> Iterator[pa.Table]:
    """The block's rows in order, as non-empty tables of bounded size. Unless `labelled`, labels are not read."""
    return read_rows(Reading(block, options, report, labelled))


def read_rows(reading: Reading) -> Iterator[pa.Table]:
    """The same, for a caller that wants to know more of the reading than its report."""
    reading.report.format = reading.block.format
    return (table for table in _READERS[reading.block.format].read(reading) if len(table))

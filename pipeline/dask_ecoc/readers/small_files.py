"""Read many small files. Each reading has a fixed cost, so files that are alike are joined and read as one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dask_ecoc.errors import InputError
from dask_ecoc.readers.delimited import dialect_of
from dask_ecoc.readers.formats import DELIMITED, detect_format, read_rows
from dask_ecoc.readers.lines import is_utf8
from dask_ecoc.readers.reading import Block, Reading
from dask_ecoc.readers.rows import ReadReport
from dask_ecoc.readers.sources import Source, at_hand, open_source
from dask_ecoc.readers.typed_tables import decoded_bytes, open_parquet, pandas_indexes
from dask_ecoc.settings.reading import ReadOptions

_MOST_BYTES = 2**16  # of a file's text or table, beyond which joining saves little


class Read(NamedTuple):
    """The rows of successive files that have one report."""

    tables: list[pa.Table]
    report: ReadReport
    counts: list[int]  # by file


class _File(NamedTuple):
    source: Source
    form: object  # what files must share to be joined; None if this one cannot be
    block: Block | None = None
    body: Any = None  # its lines below the header, or its table


def read_small_files(sources: Iterable[Source], options: ReadOptions, labelled: bool) -> Iterator[Read]:
    """Read files in order. Joined ones must give the report that the first does alone, or else each is read alone."""
    loaded = [_loaded(source, options) for source in sources]  # going to and fro would double the time
    for form, group in groupby((_file(source, options) for source in loaded), lambda file: file.form):
        first, *others = group
        yield (alone := _read_alone(first, options, labelled))
        joined = None
        if form and others and not alone.report.skipped:
            with suppress(InputError, pa.ArrowException):  # a fault is met again, in its own file
                joined = _read(_joined(first, others, options, labelled))
        if joined and joined.report == alone.report:
            yield joined
        else:
            yield from (_read_alone(file, options, labelled) for file in others)


def _read_alone(file: _File, options: ReadOptions, labelled: bool) -> Read:
    if file.block:
        return _read(Reading(file.block, options, labelled))
    with at_hand(file.source) as source:
        return _read(Reading(Block(source, detect_format(source, options)), options, labelled))


def _read(reading: Reading) -> Read:
    tables = list(read_rows(reading))
    if reading.members and tables:  # positions count from 0 in each file
        rows, counts = pa.concat_tables(tables, promote_options="permissive"), reading.counts
        positions = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        tables = [rows.set_column(rows.column_names.index("position"), "position", pa.array(positions))]
    return Read(tables, reading.report, reading.counts.tolist())


def _loaded(source: Source, options: ReadOptions) -> Source:
    """Give a file with its content, if it is small enough to be joined, and nothing else rules that out."""
    if source.labels or source.deleted or options.purpose.locates_rows:
        return source
    with at_hand(source) as readable, open_source(readable) as file:
        content = file.read(_MOST_BYTES + 1)
    return source if len(content) > _MOST_BYTES else replace(source, size=len(content), content=content)


def _file(source: Source, options: ReadOptions) -> _File:
    """Find what a file must share with those that it is joined to."""
    if (content := source.content) is None:
        return _File(source, None)
    block = Block(source, detect_format(source, options))
    form, body = _parquet(source) if block.format == "parquet" and content else _text(block, content, options)
    columns = source.declared, tuple((each.name, each.is_integer) for each in source.partitions)
    return _File(source, form and (block.format, columns, form), block, body)


def _parquet(source: Source) -> tuple[object, pa.Table | None]:
    with open_parquet(source) as file:
        if file.num_row_groups != 1 or decoded_bytes(file.metadata.row_group(0)) > _MOST_BYTES:
            return None, None
        table = file.reader.read_all(use_threads=False)
    schema = table.schema
    indexes, ranges = pandas_indexes(schema)
    return None if ranges else [schema, indexes, (schema.metadata or {}).get(b"huggingface")], table


def _text(block: Block, content: bytes, options: ReadOptions) -> tuple[object, bytes]:
    """Files of CSV must start with the same line, and have no quote mark that could mean more beside other files."""
    if not is_utf8(options) or b"\r" in content.replace(b"\r\n", b"") or not content.strip():
        return None, b""
    content += b"\n" * (not content.endswith(b"\n"))
    if block.format not in DELIMITED:
        return block.format in ("jsonl", "libsvm", "vw", "fasttext") or None, content
    header, _, body = content.partition(b"\n")
    is_doubtful = content.count(b'"') % 2 or (b"\t" in header and b'"' in content and not options.quotes)
    return None if is_doubtful else header + b"\n", body


def _joined(first: _File, files: list[_File], options: ReadOptions, labelled: bool) -> Reading:
    assert first.block and first.source.content
    bodies = [file.body for file in files]
    if first.block.format == "parquet":
        pq.write_table(pa.concat_tables(bodies).combine_chunks(), sink := pa.BufferOutputStream())
        content, starts = sink.getvalue().to_pybytes(), [0, *accumulate(map(len, bodies[:-1]))]
    else:
        header = first.source.content.partition(b"\n")[0] + b"\n" if first.block.format in DELIMITED else b""
        if header and dialect_of(first.block, options).header_lines > 1:
            raise InputError("the files have more than their headers above their rows")
        content = b"".join([header, *bodies])
        starts = list(accumulate((body.count(b"\n") for body in bodies[:-1]), initial=header.count(b"\n")))
    block = replace(first.block, source=replace(first.source, size=len(content), content=content))
    return Reading(block, options, labelled, members=[file.source for file in files], starts=starts)

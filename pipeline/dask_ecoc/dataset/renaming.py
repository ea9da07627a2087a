"""Give parsed rows the labels of a rename table. They are then just as if their files had those labels."""

import uuid
from dataclasses import replace

import pyarrow.compute as pc

from dask_ecoc.dataset.draws import label_bytes
from dask_ecoc.dataset.row_files import RowFile, write_part
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.readers.rename_table import read_rename_table, renamed_rows
from dask_ecoc.readers.sources import Source
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage


def read_renaming(runner: Runner, options: ReadOptions) -> File | None:
    """Read the rename table, if the options name one. The file's checksum depends only on what the table says."""
    if not options.rename:
        return None
    sources = [replace(each, stamp=each.stamp or uuid.uuid4().hex) for each in list_sources([options.rename])]
    table, warnings = runner.result(runner.submit(parse_rename_table, sources, options))
    runner.keep(table)
    for warning in warnings:
        runner.note(warning)
    return table


def with_new_labels(runner: Runner, parts: list[RowFile], renaming: File) -> tuple[list[RowFile], int]:
    """Rename the labels of all parts, and count the rows that changed."""
    results = runner.result([runner.submit(rename_part, part, renaming) for part in parts])
    return [part for part, _ in results], sum(changed for _, changed in results)


@stage("parse")
def parse_rename_table(work: Work, sources: list[Source], options: ReadOptions) -> tuple[File, list[str]]:
    table, warnings = read_rename_table(sources, options)
    return work.write_table(table), warnings


@stage("amend")
def rename_part(work: Work, part: RowFile, renaming: File) -> tuple[RowFile, int]:
    before = part.read().drop_columns("draw")
    after = renamed_rows(before, read_table(renaming))
    changed = pc.sum(pc.not_equal(label_bytes(before), label_bytes(after))).as_py()
    return write_part(work, after, narrow=False) if changed else part, changed

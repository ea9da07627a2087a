"""Many small files are parsed in bundles, since a task and a part for each would cost far more than its rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, groupby

import pyarrow as pa
import xxhash
from pydantic import TypeAdapter, ValidationError

from dask_ecoc.dataset.parse import Account, ParsedRows, regrouped, store_rows
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.errors import DamagedFileError
from dask_ecoc.features.census import Layout
from dask_ecoc.readers.small_files import read_small_files
from dask_ecoc.readers.sources import Source
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage import files
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage, stage_name, task_key

_SMALL_BYTES = 1 << 18
_FEW_FILES = 64  # up to so many small files are left apart, to be parsed and learned from in parallel
_BUNDLE_FILES = 128
_LOCAL_BUNDLE_FILES = 4096  # since opening one takes no request
_BUNDLE_BYTES = 1 << 21
_CONTENTS_SUFFIX = ".bundle"


@dataclass(frozen=True)
class Bundled:
    """Where a bundle keeps one file's rows."""

    key: str  # of the file, with how it was read
    first_row: int
    account: Account


@dataclass(frozen=True)
class Contents:
    """What a bundle holds. It is stored beside the parts, for later runs whose bundles are cut elsewhere."""

    parts: list[RowFile]
    files: list[Bundled]


@dataclass(frozen=True)
class Earlier:
    """Files whose rows some bundle has already, by key. They only save time, so they are no part of a task's key."""

    files: dict[str, tuple[list[RowFile], Bundled]] = field(compare=False)

    def only(self, sources: Sequence[Source], options: ReadOptions) -> "Earlier":
        keys = _keys(sources, options) if self.files else []
        return Earlier({key: self.files[key] for key in keys if key in self.files})


@cache
def _contents_type() -> TypeAdapter[Contents]:
    return TypeAdapter(Contents)


def group_sources(sources: Sequence[Source]) -> list[list[Source]]:
    """Cut the files, in their order, into runs of small ones. Any other file is a group by itself."""
    if sum(map(_is_small, sources)) <= _FEW_FILES:
        return [[source] for source in sources]
    groups: list[list[Source]] = []
    room = 0
    for source in sources:
        most = _LOCAL_BUNDLE_FILES if source.path.startswith("file://") else _BUNDLE_FILES
        if not _is_small(source) or source.size >= room or len(groups[-1]) >= most:
            groups.append([])
            room = _BUNDLE_BYTES if _is_small(source) else 0
        groups[-1].append(source)
        room -= source.size
    return groups


def find_earlier(work: str) -> Earlier:
    """Read the contents of the bundles in a work folder."""
    folder = f"{work}/{stage_name(parse_bundle)}"
    found: dict[str, tuple[list[RowFile], Bundled]] = {}
    for name in files.files_below(folder):
        if name.endswith(_CONTENTS_SUFFIX):
            content = files.read_if_present(f"{folder}/{name}") or b""
            if name.endswith(_contents_name(content)):  # or else it is damaged
                with suppress(ValidationError):  # another release wrote it
                    contents = _contents_type().validate_json(content)
                    found |= {each.key: (contents.parts, each) for each in contents.files}
    return Earlier(found)


@stage("parse")
def parse_bundle(work: Work, sources: list[Source], options: ReadOptions, earlier: Earlier) -> ParsedRows:
    """Parse small files into shared parts. The rows of those that are in an earlier bundle are copied from there."""
    keys = _keys(sources, options)
    accounts: list[Account] = []
    copier = _Copier(earlier)

    def tables() -> Iterator[pa.Table]:
        for is_new, group in groupby(zip(map(copier.copy, keys), sources), lambda each: each[0] is None):
            if is_new:
                yield from read_bundle([source for _, source in group], options, True, accounts)
            else:
                for rows, account in filter(None, (copied for copied, _ in group)):
                    accounts.append(account)
                    yield from rows

    parts = store_rows(work, (table.combine_chunks() for table in regrouped(tables())))
    bundled = list(map(Bundled, keys, accumulate((each.rows for each in accounts), initial=0), accounts))
    content = _contents_type().dump_json(Contents(parts, bundled))
    files.write(f"{work.url}/{_contents_name(content)}", content)
    return ParsedRows(parts, accounts)


def read_bundle(
    sources: list[Source], options: ReadOptions, labelled: bool, accounts: list[Account]
) -> Iterator[pa.Table]:
    """Yield the rows of files, and add an account of each to `accounts`."""
    names = (source.name for source in sources)
    for tables, report, counts in read_small_files(sources, options, labelled):
        layout = Layout.of(tables[0]) if tables else None
        accounts += [Account(next(names), rows, layout, report) for rows in counts]
        yield from tables


class _Copier:
    """Takes files' rows out of earlier bundles, and keeps the last bundle that it has read."""

    def __init__(self, earlier: Earlier) -> None:
        self._earlier = earlier
        self._parts: list[RowFile] = []
        self._tables: list[pa.Table] = []

    def copy(self, key: str) -> tuple[list[pa.Table], Account] | None:
        if key not in self._earlier.files:
            return None
        parts, bundled = self._earlier.files[key]
        if parts != self._parts:
            try:
                self._tables = [read_table(part.file).drop_columns("draw").replace_schema_metadata() for part in parts]
            except DamagedFileError:
                return None
            self._parts = parts
        pieces = []
        start = bundled.first_row
        for table in self._tables:
            stop = min(max(start + bundled.account.rows, 0), len(table))
            pieces.append(table[max(start, 0) : stop])
            start -= len(table)
        return pieces, bundled.account


def _is_small(source: Source) -> bool:
    """Whether a file is known to be small. One on a web server may have no stated size."""
    return source.size <= _SMALL_BYTES and (source.size > 0 or source.seekable)


def _keys(sources: Sequence[Source], options: ReadOptions) -> list[str]:
    how = task_key("", read_small_files, [options])
    return [xxhash.xxh3_128_hexdigest(f"{how}{source!r}".encode()) for source in sources]


def _contents_name(content: bytes) -> str:
    return files.checksum([content]) + _CONTENTS_SUFFIX

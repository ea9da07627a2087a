"""Tables whose folder holds more files than the table does: Delta Lake is read, and Iceberg and Hudi are refused."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from dask_ecoc.errors import InputError
from dask_ecoc.readers import delta
from dask_ecoc.readers.folders import Folders
from dask_ecoc.readers.sources import Source
from dask_ecoc.storage.files import url_beside

_TABLE_FILE = re.compile(r"\.parquet$|/deletion_vector_[^/]*\.bin$")
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-.*?)(\.gz)?\.metadata\.json(\.gz)?")


class Lakes:
    """Finds the tables on one storage. A table's files may be reached from above it, or from inside."""

    def __init__(self, folders: Folders, given: str) -> None:
        self._folders = folders
        self._given = given  # any URL on the storage
        self._table_around = cache(self._find_table_around)
        self._snapshot = cache(self._read_snapshot)

    def current(self, sources: dict[str, Source], whole_folders: list[str]) -> list[Source]:
        """Put each table's current files, oldest first, in the place of those that were found in its folder."""
        whole = {self._folders.real(folder): folder for folder in whole_folders if self._is_table(folder)}
        groups: dict[str, dict[str, Source]] = {}  # by table, or by the path of a file that is in none
        tables = set(whole)
        for path, source in sources.items():
            folder, name = posixpath.split(path)
            real = self._folders.real(folder)
            is_data = bool(_TABLE_FILE.search(path))
            table = self._table_around(real) if whole or is_data else None
            if table and (table in whole or is_data):
                tables.add(table)
                groups.setdefault(table, {})[posixpath.join(real, name)] = source
            else:
                groups[path] = {path: source}
        current: list[Source] = []
        for key in dict.fromkeys([*groups, *whole]):
            found = groups.get(key, {})
            current += self._in_snapshot(key, found, whole.get(key)) if key in tables else found.values()
        return current

    def _in_snapshot(self, table: str, found: dict[str, Source], whole_folder: str | None) -> Iterator[Source]:
        """The current files among those found, or all of them if the table's whole folder was asked for."""
        snapshot = self._snapshot(table)
        for path in snapshot.files:
            if path in found:
                yield _in_table(found[path], snapshot, path)
            elif whole_folder:
                yield _in_table(self._unlisted(whole_folder, path.removeprefix(f"{table}/")), snapshot, path)

    def _unlisted(self, table: str, name: str) -> Source:
        """A file that was added to its table after the folder was listed."""
        filesystem = self._folders.filesystem
        path = posixpath.join(table, name)
        try:
            return Source.of(url_beside(self._given, filesystem, path), filesystem.info(path))
        except FileNotFoundError:
            raise InputError(f"{table}: the Delta Lake table lacks its file {name}") from None

    def _read_snapshot(self, table: str) -> delta.Snapshot:
        filesystem = self._folders.filesystem
        return delta.read_snapshot(url_beside(self._given, filesystem, table), table, filesystem.storage_options)

    def _find_table_around(self, folder: str) -> str | None:
        if self._is_table(folder):
            return folder
        parent = posixpath.dirname(folder)
        return self._table_around(parent) if parent not in (folder, "") else None

    def _is_table(self, folder: str) -> bool:
        """Whether a folder is a Delta Lake table. A table of another kind is refused."""
        type_of = self._folders.type_of
        if type_of(folder, delta.LOG) == "directory":
            return True
        has_metadata = type_of(folder, "metadata") == "directory"
        metadata = self._folders.entries(posixpath.join(folder, "metadata")) if has_metadata else {}
        is_iceberg = any(map(_ICEBERG_METADATA.fullmatch, metadata))
        if is_iceberg or type_of(folder, ".hoodie") == "directory":
            raise InputError(
                f"{folder} is an Apache {'Iceberg' if is_iceberg else 'Hudi'} table, whose files include deleted rows "
                "and cannot be read; export its rows as Parquet or Delta Lake"
            )
        return False


def _in_table(source: Source, snapshot: delta.Snapshot, path: str) -> Source:
    """Add what the log says of a file. Folders above the table may be partitions too."""
    partitions = {each.name: each for each in (*source.partitions, *snapshot.files[path])}
    deleted = snapshot.deleted.get(path, "")
    return replace(source, partitions=tuple(partitions.values()), declared=snapshot.columns, deleted=deleted)

"""Tables whose folder also keeps overwritten and deleted rows: Delta Lake is read, and Iceberg and Hudi are refused."""

import posixpath
import re
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError, how_to_install
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.arrow_types import holds_integers, kind_of_type
from dask_ecoc.readers.folders import Folders
from dask_ecoc.readers.sources import Partition, Source, is_integer
from dask_ecoc.storage.files import is_local, locate, shown, url_beside

_TABLE_FILE = re.compile(r"\.parquet$|/deletion_vector_[^/]*\.bin$")
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-.*?)(\.gz)?\.metadata\.json(\.gz)?")
# Reader features that leave the meaning of a data file as it is, and two that are looked into.
_HARMLESS_FEATURES = {"timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck", "variantType"}
_CHECKED_FEATURES = {"columnMapping", "deletionVectors"}
_COLOURS = re.compile(r"\x1b\[\d*m")  # in deltalake's messages
_S3_OPTIONS = {  # fsspec's names, and deltalake's
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "endpoint_url": "aws_endpoint_url",
    "region_name": "aws_region",
}


def current_files(given: str, folders: Folders, found: dict[str, Source], whole_folders: list[str]) -> list[Source]:
    """Put each table's current files, oldest first, in the place of those that were found in its folder.

    A table's files may be reached from above it, or from inside. All are given if its whole folder was asked for.
    """

    @cache
    def table_around(folder: str) -> str | None:
        parent = posixpath.dirname(folder)
        return folder if _is_table(folders, folder) else table_around(parent) if parent not in (folder, "") else None

    real = folders.real
    whole = {real(folder): folder for folder in whole_folders if _is_table(folders, folder)}
    tables: dict[str, dict[str, Source]] = {table: {} for table in whole}  # with their files by real path
    order: dict[str, None] = {}  # of the tables, and of the files that are in none
    for path, source in found.items():
        folder, name = posixpath.split(path)
        is_data = bool(_TABLE_FILE.search(path))
        table = table_around(real(folder)) if whole or is_data else None
        if table and (table in whole or is_data):
            tables.setdefault(table, {})[posixpath.join(real(folder), name)] = source
            order[table] = None
        else:
            order[path] = None

    def files_of(table: str) -> Iterator[Source]:
        for path, partitions, facts in _snapshot(url_beside(given, folders.filesystem, table), table):
            if path in tables[table] or table in whole:
                source = tables[table].get(path) or _unlisted(given, folders, table, path)
                merged = {each.name: each for each in (*source.partitions, *partitions)}  # folders above have some too
                yield replace(source, partitions=tuple(merged.values()), **facts)

    keys = order | dict.fromkeys(whole)
    return [source for key in keys for source in (files_of(key) if key in tables else [found[key]])]


def deleted_rows(source: Source) -> Array:
    """The numbers of the rows that a deletion vector hides, which count from 0."""
    bits = zlib.decompress(b64decode(source.deleted)) if source.deleted else b""
    return np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8)))


def _is_table(folders: Folders, folder: str) -> bool:
    """Whether a folder is a Delta Lake table. A table of another kind is refused."""
    if folders.holds(folder, "_delta_log"):
        return True
    metadata = folders.entries(posixpath.join(folder, "metadata")) if folders.holds(folder, "metadata") else {}
    is_iceberg = any(map(_ICEBERG_METADATA.fullmatch, metadata))
    if is_iceberg or folders.holds(folder, ".hoodie"):
        raise InputError(
            f"{folder} is an Apache {'Iceberg' if is_iceberg else 'Hudi'} table, whose files include deleted rows "
            "and cannot be read; export its rows as Parquet or Delta Lake"
        )
    return False


def _unlisted(given: str, folders: Folders, table: str, path: str) -> Source:
    """A file that lies outside its table's folder, or was added after that was listed."""
    try:
        return Source.of(url_beside(given, folders.filesystem, path), folders.filesystem.info(path))
    except FileNotFoundError:
        raise InputError(f"{table}: the Delta Lake table lacks its file {path.removeprefix(f'{table}/')}") from None


def _snapshot(url: str, folder: str) -> Iterator[tuple[str, list[Partition], dict[str, Any]]]:
    """Read a table's log. Gives each file's path and partitions, and further fields of its Source."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError as error:
        raise InputError(f"{shown(url)} is a Delta Lake table, which needs {how_to_install('delta')}") from error
    if is_local(url) and unquote(folder) != folder:  # deltalake would read the log of the folder so decoded
        raise InputError(f"{shown(url)}: deltalake cannot read a table with an escape like %20 in its path; rename it")
    try:
        table = DeltaTable(Path(folder).as_uri() if is_local(url) else url, storage_options=_storage_options(url))
        deleted = {_path(uri, url, folder): packed for uri, packed in _checked_deletions(table)}
        schema = pa.schema(table.schema().to_arrow())
        added = pa.table(table.get_add_actions(flatten=True))
    except (DeltaError, OSError, ValueError) as error:
        cause = " ".join(_COLOURS.sub("", str(error)).split())
        raise InputError(f"{shown(url)}: cannot be read as a Delta Lake table: {cause}") from error
    if not len(added):
        return
    names = table.metadata().partition_columns
    declared = tuple((field.name, kind_of_type(field.type)) for field in schema if field.name not in names)
    added = added.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    paths = [_path(uri, url, folder) for uri in added["path"].to_pylist()]
    if strays := deleted.keys() - set(paths):
        raise InputError(f"{shown(url)}: a deletion vector is for {min(strays)}, which the Delta Lake table lacks")
    partitions = [_partitions(name, added[f"partition.{name}"]) for name in names]
    for path, *own in zip(paths, *partitions):
        yield path, own, {"declared": declared, "deleted": deleted.get(path, "")}


def _path(uri: str, url: str, folder: str) -> str:
    """Where a file of the log is: below the table's folder or, as in a shallow clone, anywhere on its storage."""
    absolute = re.match(r"(\w+):/", uri)
    if not absolute:
        return posixpath.join(folder, unquote(uri))
    if (absolute[1] == "file") != is_local(url):
        raise InputError(f"{shown(url)}: the Delta Lake table has a file on other storage, {shown(uri)}")
    return str(locate(url)[0]._strip_protocol(unquote(uri)))


def _checked_deletions(table: Any) -> Iterator[tuple[str, str]]:
    """Check a table's features, and give each file whose rows were deleted without rewriting it, with those rows."""
    features = set(table.protocol().reader_features or ())
    if unknown := sorted(features - _HARMLESS_FEATURES - _CHECKED_FEATURES):
        raise ValueError(f"it uses the feature {unknown[0]}; export its rows as Parquet")
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        raise ValueError("it uses column mapping; export its rows as Parquet")
    if "deletionVectors" in features:
        if not hasattr(table, "deletion_vectors"):
            raise ValueError("its deletion vectors need a later deltalake; upgrade it")
        for batch in map(pa.record_batch, table.deletion_vectors()):
            for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"]):
                bits = np.packbits(~kept.values.to_numpy(zero_copy_only=False))
                yield uri, b64encode(zlib.compress(bits.tobytes())).decode()  # as text, to travel in markers


def _partitions(name: str, values: pa.ChunkedArray) -> list[Partition]:
    is_number = holds_integers(values.type)
    texts = values.cast(pa.string()).to_pylist()
    return [Partition(name, text, is_number and is_integer(text or "0")) for text in texts]


def _storage_options(url: str) -> dict[str, str] | None:
    """Pass fsspec's S3 settings on to deltalake, which by itself reads only the environment."""
    if not url.startswith(("s3://", "s3a://")):
        return None
    options = locate(url)[0].storage_options
    settings = options | options.get("client_kwargs", {})
    found = {theirs: settings[ours] for ours, theirs in _S3_OPTIONS.items() if settings.get(ours)}
    # Like fsspec, it is to take an endpoint without TLS where the user has named one.
    return found | {"aws_allow_http": "true"} | ({"aws_skip_signature": "true"} if settings.get("anon") else {})

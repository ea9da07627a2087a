"""Which Parquet files make up a Delta Lake table now. Its folder also keeps overwritten and deleted rows."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.readers.arrow_types import holds_integers, kind_of_type
from dask_ecoc.readers.deletions import pack_deleted
from dask_ecoc.readers.partitions import Partition
from dask_ecoc.readers.sources import Kind
from dask_ecoc.storage.files import is_local, shown

LOG = "_delta_log"

# Reader features that leave the meaning of a data file as it is. The last two are looked into below.
_HARMLESS_FEATURES = {
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "columnMapping",
    "deletionVectors",
}
_COLOURS = re.compile(r"\x1b\[\d*m")  # in deltalake's messages
_S3_OPTIONS = {"key": "aws_access_key_id", "secret": "aws_secret_access_key", "token": "aws_session_token"}


@dataclass(frozen=True)
class Snapshot:
    files: dict[str, tuple[Partition, ...]]  # by path, oldest first
    columns: tuple[tuple[str, Kind], ...]  # without the partitions
    deleted: dict[str, str]  # by path: the rows that a deletion vector hides, packed


def read_snapshot(url: str, folder: str, storage_options: dict[str, Any]) -> Snapshot:
    """Read the log of the table at `url`. `folder` is its path, and `storage_options` are fsspec's."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError as error:
        raise InputError(f'{shown(url)} is a Delta Lake table, which needs pip install "dask-ecoc[delta]"') from error
    if is_local(url) and unquote(folder) != folder:  # deltalake would read the log of the folder so decoded
        raise InputError(f"{shown(url)}: deltalake cannot read a table with an escape like %20 in its path; rename it")
    try:
        table = DeltaTable(
            Path(folder).as_uri() if is_local(url) else url, storage_options=_object_store_options(url, storage_options)
        )
        _check_readable(table, shown(url))
        schema = pa.schema(table.schema().to_arrow())
        added = pa.table(table.get_add_actions(flatten=True))
        deleted = _deleted(table, folder, shown(url))
    except InputError:
        raise
    except (DeltaError, OSError, ValueError) as error:
        cause = " ".join(_COLOURS.sub("", str(error)).split())
        raise InputError(f"{shown(url)}: cannot be read as a Delta Lake table: {cause}") from error
    names = table.metadata().partition_columns
    columns = tuple((field.name, kind_of_type(field.type)) for field in schema if field.name not in names)
    if not len(added):
        return Snapshot({}, columns, {})
    added = added.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    partitions = [_partitions(name, added[f"partition.{name}"]) for name in names]
    paths = [posixpath.join(folder, unquote(path)) for path in added["path"].to_pylist()]
    if strays := deleted.keys() - set(paths):
        raise InputError(f"{shown(url)}: a deletion vector is for {min(strays)}, which the Delta Lake table lacks")
    files = {path: tuple(each[row] for each in partitions) for row, path in enumerate(paths)}
    return Snapshot(files, columns, deleted)


def _deleted(table: Any, folder: str, name: str) -> dict[str, str]:
    """Find, by file, the rows that were deleted without rewriting the file."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    if not hasattr(table, "deletion_vectors"):
        raise InputError(f"{name}: a Delta Lake table with deletion vectors needs a later deltalake; upgrade it")
    deleted = {}
    root = unquote(table.table_uri).rstrip("/")
    for batch in map(pa.record_batch, table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"]):
            path = posixpath.join(folder, unquote(uri).removeprefix(f"{root}/"))
            deleted[path] = pack_deleted(~kept.values.to_numpy(zero_copy_only=False))
    return deleted


def _check_readable(table: Any, name: str) -> None:
    features = set(table.protocol().reader_features or ())
    if unknown := sorted(features - _HARMLESS_FEATURES):
        cause = f"the feature {unknown[0]}"
    elif table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        cause = "column mapping"
    else:
        return
    raise InputError(f"{name}: a Delta Lake table that uses {cause} cannot be read; export its rows as Parquet")


def _partitions(name: str, values: pa.ChunkedArray) -> list[Partition]:
    is_number = holds_integers(values.type)
    texts = values.cast(pa.string()).to_pylist()
    return [Partition(name, text, is_number and (text or "0").lstrip("-").isdigit()) for text in texts]


def _object_store_options(url: str, options: dict[str, Any]) -> dict[str, str] | None:
    """Pass fsspec's S3 settings on to deltalake, which by itself reads only the environment."""
    if not url.startswith(("s3://", "s3a://")):
        return None
    settings = options | options.get("client_kwargs", {})
    found = {theirs: settings[ours] for ours, theirs in _S3_OPTIONS.items() if settings.get(ours)}
    found["aws_allow_http"] = "true"  # as fsspec does, where the user has named such an endpoint
    if endpoint := settings.get("endpoint_url"):
        found["aws_endpoint_url"] = endpoint
    if region := settings.get("region_name"):
        found["aws_region"] = region
    if settings.get("anon"):
        found["aws_skip_signature"] = "true"
    return found

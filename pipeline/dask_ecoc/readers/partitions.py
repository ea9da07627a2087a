"""Columns that have one value in a whole file, and stand in its folders' names: `year=2024/label=pans/part.csv`."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from dask_ecoc.readers.web import is_web, without_query

_FOLDER = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULLS = ("__HIVE_DEFAULT_PARTITION__", "")
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


@dataclass(frozen=True)
class Partition:
    name: str
    value: str | None
    is_integer: bool


def is_partition(folder_name: str) -> bool:
    return bool(_FOLDER.fullmatch(folder_name))


def hive_partitions(url: str) -> tuple[Partition, ...]:
    """Read the partitions of a file from its whole path, so that they are the same however the file was named.

    Values stay text, whereas Arrow's discovery would make the one class 7 of `007` and `7`.
    """
    folders = without_query(url).split("/")[:-1]
    if is_web(url):
        folders = list(map(unquote, folders))
    values = {unquote(found[1]): unquote(found[2]) for found in map(_FOLDER.fullmatch, folders) if found}
    return tuple(
        Partition(name, None if value in _NULLS else value, value in _NULLS or bool(_INTEGER.fullmatch(value)))
        for name, value in values.items()
    )

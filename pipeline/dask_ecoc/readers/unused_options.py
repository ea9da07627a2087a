"""Which reading options mean something for which formats."""

from dask_ecoc.readers.roles import folded
from dask_ecoc.readers.sources import Source
from dask_ecoc.settings.reading import ReadOptions

_DELIMITED = {"csv", "tsv"}
_NESTED = {"jsonl", "json", "parquet", "arrow"}
_TABLES = _DELIMITED | _NESTED
_LINES = {"libsvm", "xmc", "vw", "fasttext"}
_FORMATS = {
    "encoding": _DELIMITED | _LINES | {"jsonl", "json"},
    "delimiter": _DELIMITED,
    "quotes": _DELIMITED,
    "decimal": _TABLES,
    "label_column": _TABLES,
    "text_columns": _TABLES,
    "categorical_columns": _TABLES,
    "numeric_columns": _TABLES,
    "weight_column": _TABLES,
    "id_column": _TABLES,
    "label_separator": _TABLES,
    "first_label": _NESTED | _LINES,
    "hash_features": _NESTED | {"libsvm", "xmc", "vw"},
}


def unused_options_warning(source: Source, format: str, options: ReadOptions) -> str | None:
    """Warn of the options that the user gave, and that a file's format has no use for."""
    unused = [name for name in options.chosen() if name in _FORMATS and format not in _FORMATS[name]]
    if any(folded(each.name) == folded(options.label_column) for each in source.partitions):
        unused = [name for name in unused if name != "label_column"]
    if not unused:
        return None
    flags = ", ".join(f"--{name.replace('_', '-')}" for name in unused)
    return f"{flags} {'do' if len(unused) > 1 else 'does'} not apply to the {format} format"

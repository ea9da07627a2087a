"""Tell a file's format, cut the file into blocks, and read a block as rows. A new format is one line in the table."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.readers import typed_tables
from dask_ecoc.readers.cutting import Keep, RowRule, cut_text
from dask_ecoc.readers.delimited import delimited_rule, read_delimited
from dask_ecoc.readers.dialect import SEARCHED_BYTES, find_dialect
from dask_ecoc.readers.fasttext import LABEL_PREFIX, read_fasttext
from dask_ecoc.readers.json_files import ARRAY_START, read_json
from dask_ecoc.readers.lines import read_head
from dask_ecoc.readers.matrices import plan_npy, read_matrix
from dask_ecoc.readers.reading import Block, Reading
from dask_ecoc.readers.schema import folded
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.readers.sparse_lines import XMC_HEADER, read_libsvm, read_vw, xmc_rule
from dask_ecoc.settings.reading import Format, ReadOptions


class _Reader(NamedTuple):
    read: Callable[[Reading], Iterator[pa.Table]]
    suffixes: tuple[str, ...] = ()
    signatures: tuple[bytes, ...] = ()  # with which its files start
    rule: Callable[[Block, ReadOptions], RowRule | None] | None = None  # by which its text is cut
    plan: Callable[[Block, int], list[Block]] | None = None  # or that cuts its files; else they stay whole


def _row_a_line(block: Block, options: ReadOptions) -> RowRule:
    return RowRule()


_READERS: dict[Format, _Reader] = {
    "csv": _Reader(read_delimited, (".csv",), rule=delimited_rule),
    "tsv": _Reader(read_delimited, (".tsv", ".tab"), rule=delimited_rule),
    "jsonl": _Reader(read_json, (".jsonl", ".ndjson", ".json"), rule=_row_a_line),
    "json": _Reader(read_json),
    "parquet": _Reader(typed_tables.read_parquet, (".parquet",), (b"PAR1",), plan=typed_tables.plan_parquet),
    "arrow": _Reader(typed_tables.read_arrow, (".arrow", ".arrows", ".feather", ".ipc"), typed_tables.SIGNATURES),
    "npy": _Reader(read_matrix, (".npy",), (b"\x93NUMPY",), plan=plan_npy),
    "npz": _Reader(read_matrix, (".npz",)),
    "xmc-pair": _Reader(read_matrix),
    "libsvm": _Reader(read_libsvm, rule=_row_a_line),
    "xmc": _Reader(read_libsvm, rule=xmc_rule),
    "vw": _Reader(read_vw, (".vw",), rule=_row_a_line),
    "fasttext": _Reader(read_fasttext, rule=_row_a_line),
}
_BY_SUFFIX = {suffix: format for format, reader in _READERS.items() for suffix in reader.suffixes}
_LIBSVM_SUFFIXES = (".svm", ".libsvm", ".svmlight")  # which XMC files have too
_UNREADABLE = {
    b"PK\x03\x04": "a workbook or archive; save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x1f\x8b": "compressed with gzip; end its name in .gz",
    b"BZh91AY&": "compressed with bzip2; end its name in .bz2",
    b"\xfd7zXZ": "compressed with xz; end its name in .xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard, which needs the zstandard package and a name that ends in .zst",
}
_START_BYTES = 1024
_SAMPLE_LINES = 20
_SAMPLE_LENGTH = 200
_LIBSVM_LINE = re.compile(r"[-+\d.,eE\s]*?(?<!\S)(qid|\d+):\S+(\s+\d+(:\S*)?)*\s*(#.*)?|[-+]?[\d.]+\s*(#.*)?")
_VW_LINE = re.compile(r"([-+]?\d[-+\d.,:eE\s]*(\s[^\s|]+)?\s*|'[^\s|]*\s*)?\|")

DELIMITED = {"csv", "tsv"}
_NESTED = {"jsonl", "json", "parquet", "arrow"}
_LINES = {"libsvm", "xmc", "xmc-pair", "vw", "fasttext"}
TABLES = DELIMITED | _NESTED
_APPLIES_TO = {  # any other option applies to all formats, or to tables if it is about columns
    "encoding": DELIMITED | _LINES | {"jsonl", "json"},
    "delimiter": DELIMITED,
    "quotes": DELIMITED,
    "decimal": TABLES,
    "label_separator": TABLES,
    "first_label": _NESTED | _LINES | {"npy", "npz"},
    "hash_features": _NESTED | {"libsvm", "xmc", "vw", "npz"},
}


def plan_blocks(source: Source, options: ReadOptions, block_bytes: int, keep: Keep | None = None) -> list[Block]:
    """Give at least one block, in file order. Compressed text is cut only if there is a way to `keep` bytes."""
    whole = Block(source, detect_format(source, options))
    reader = _READERS[whole.format]
    if source.size > block_bytes and (rule := row_rule(whole, options)):
        return cut_text(whole, options, block_bytes, keep, rule)
    return reader.plan(whole, block_bytes) if reader.plan else [whole]


def row_rule(whole: Block, options: ReadOptions) -> RowRule | None:
    """Say where a file's rows start, if it is text that has them on lines."""
    rule = _READERS[whole.format].rule
    return rule(whole, options) if rule else None


def read_rows(reading: Reading) -> Iterator[pa.Table]:
    """The block's rows in order, as non-empty tables of bounded size."""
    reading.report.format = reading.block.format
    return filter(len, _READERS[reading.block.format].read(reading))


def detect_format(source: Source, options: ReadOptions) -> Format:
    with open_source(source) as file:
        start = file.read(_START_BYTES)
    by_suffix = _BY_SUFFIX.get(source.suffix)
    for signature, description in _UNREADABLE.items():
        if start.startswith(signature) and (options.format or by_suffix) != "npz":
            raise InputError(f"{source.name}: this is {description}")
    if options.format:
        return options.format
    for format, reader in _READERS.items():
        if start.startswith(reader.signatures) and (format != "arrow" or b"\0" in start):  # text can start as it does
            return format
    if by_suffix in (None, "jsonl") and ARRAY_START.match(start.decode(options.encoding, "ignore")):
        return "json"
    return by_suffix or ("xmc-pair" if "_X_Xf.txt" in source.name else _by_content(source, options))


def has_known_suffix(url: str) -> bool:
    """Whether a name ends as that of an input file does."""
    source = Source(url, 0, "")
    return bool(source.compression) or source.suffix in (*_BY_SUFFIX, *_LIBSVM_SUFFIXES, ".txt")


def _by_content(source: Source, options: ReadOptions) -> Format:
    head = read_head(source, options)[:SEARCHED_BYTES].decode(errors="ignore")
    stripped = (line.strip() for line in head.split("\n"))
    lines = [line[:_SAMPLE_LENGTH] for line in stripped if line and not line.startswith("#")][:_SAMPLE_LINES]

    def mostly(matches: list[object]) -> bool:
        return 2 * sum(map(bool, matches)) >= len(lines)

    if XMC_HEADER.match(head[:_SAMPLE_LENGTH].encode()) and (len(lines) == 1 or ":" in head):
        return "xmc"
    if source.suffix in _LIBSVM_SUFFIXES or not lines:
        return "libsvm"
    if lines[0].startswith(("{", "[")) and mostly([line.startswith(("{", "[", '"')) for line in lines]):
        return "jsonl"
    if re.search(rf"(?<!\S){LABEL_PREFIX}", head):
        return "fasttext"
    if mostly([_LIBSVM_LINE.fullmatch(line) for line in lines]):
        return "libsvm"
    if _VW_LINE.match(lines[0]) and mostly([_VW_LINE.match(line) for line in lines]):
        return "vw"
    dialect = find_dialect(head, options, "\t")
    has_ids = len(dialect.header) > 1 and not dialect.titled and "id" in map(folded, dialect.header)
    if dialect.recognised or has_ids or options.delimiter or all("\t" in line for line in lines):
        return "tsv" if dialect.delimiter == "\t" else "csv"
    return "fasttext"  # which, without labels, is one text a line


def unused_options_warning(chosen: list[str], format: str) -> str | None:
    """Warn of those of the options that the user has `chosen` for which a format has no use."""
    unused = [name for name in chosen if format not in _APPLIES_TO.get(name, TABLES if "column" in name else _READERS)]
    flags = ", ".join(f"--{name.replace('_', '-')}" for name in unused)
    return f"{flags} {'do' if len(unused) > 1 else 'does'} not apply to the {format} format" if unused else None

"""A file's format, from its name or else its first lines."""

import re

from dask_ecoc.errors import InputError
from dask_ecoc.readers import arrow
from dask_ecoc.readers.dialect import find_dialect
from dask_ecoc.readers.fasttext import LABEL_PREFIX
from dask_ecoc.readers.json_array import ARRAY_START
from dask_ecoc.readers.libsvm import XMC_HEADER
from dask_ecoc.readers.lines import read_head
from dask_ecoc.readers.roles import folded
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.settings.reading import Format, ReadOptions

_BY_SIGNATURE: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"\x93NUMPY": "npy",
    arrow.FILE_SIGNATURE: "arrow",
    arrow.STREAM_SIGNATURE: "arrow",
    arrow.FIRST_FEATHER_SIGNATURE: "arrow",
}
_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".arrows": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".npy": "npy",
    ".vw": "vw",
}
_LIBSVM_SUFFIXES = (".svm", ".libsvm", ".svmlight")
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


def detect_format(source: Source, options: ReadOptions) -> Format:
    with open_source(source) as file:
        start = file.read(_START_BYTES)
    for signature, description in _UNREADABLE.items():
        if start.startswith(signature):
            raise InputError(f"{source.name}: this is {description}")
    if options.format:
        return options.format
    by_suffix = _BY_SUFFIX.get(source.suffix)
    for signature, format in _BY_SIGNATURE.items():
        if start.startswith(signature) and (format != "arrow" or b"\0" in start):  # text can start as Arrow does
            return format
    if by_suffix in (None, "jsonl") and ARRAY_START.match(start.decode(options.encoding, "ignore")):
        return "json"
    return by_suffix or _by_content(read_head(source, options), source.suffix, options)


def has_known_suffix(url: str) -> bool:
    """Whether a name ends as that of an input file does."""
    source = Source(url, 0, "")
    return bool(source.compression) or source.suffix in (*_BY_SUFFIX, *_LIBSVM_SUFFIXES, ".txt")


def _by_content(head: str, suffix: str, options: ReadOptions) -> Format:
    stripped = (line.strip() for line in head.split("\n"))
    lines = [line[:_SAMPLE_LENGTH] for line in stripped if line and not line.startswith("#")][:_SAMPLE_LINES]

    def mostly(matches: list[object]) -> bool:
        return 2 * sum(map(bool, matches)) >= len(lines)

    if XMC_HEADER.match(head) and (len(lines) == 1 or ":" in head):
        return "xmc"
    if suffix in _LIBSVM_SUFFIXES or not lines:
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

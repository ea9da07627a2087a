"""Lines of sparse features: LIBSVM, the XMC repository's format, which adds a line of counts, and Vowpal Wabbit."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers import scanning
from dask_ecoc.readers.cutting import RowRule
from dask_ecoc.readers.faults import BadRowError, Faults, counted, shown
from dask_ecoc.readers.labels import LABEL_LISTS, class_id, label_lists, several_labels
from dask_ecoc.readers.limits import MAX_INDEX
from dask_ecoc.readers.lines import read_head, read_lines
from dask_ecoc.readers.reading import Block, Reading
from dask_ecoc.readers.rows import Batch, ReadReport, checked_weights
from dask_ecoc.readers.sources import Source
from dask_ecoc.readers.vectors import index_too_large, out_of_range, sparse_rows
from dask_ecoc.settings.reading import ReadOptions

XMC_HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]+\d{1,18}[ \t]*(?=\n)")

_TOKEN = re.compile(rb"\S{0,200}")
_COMMA = re.compile(rb" ?, ?")
_IDS = re.compile(rb"[\d,]+")
_Labels = str | list[str] | None


class Scan:
    """The features that a kernel has found in some lines, and the heads that precede them."""

    def __init__(self, text: bytes, kernel: Callable[..., Any], *arguments: Any) -> None:
        self._bytes = text
        data = np.frombuffer(self._bytes, np.uint8)
        self._lines = lines = np.zeros((self._bytes.count(b"\n"), scanning.LINE_FIELDS), np.int64)
        most_features = len(self._bytes) // 2  # each takes a character and a separator; unused pages cost nothing
        self._indices, self._values = np.empty(most_features, np.int64), np.empty(most_features, np.float32)
        self.result = kernel(data, *arguments, lines, self._indices, self._values)
        self.heads = [self._bytes[start:end] for start, end in lines[:, [scanning.START, scanning.HEAD_END]].tolist()]
        self.after_heads = data[lines[:, scanning.HEAD_END]]  # the byte that ended each
        self.has_head = np.array([bool(head.strip()) for head in self.heads], bool)

    def batch(self, numbers: Array) -> Batch:
        """Give the features of some lines, among which are all that have any."""
        lines = self._lines[numbers]
        faults = Faults(len(lines))
        faults.add(lines[:, scanning.FAULT] != scanning.FINE, lambda row: self._cause(lines[row]))
        offsets = np.concatenate([[0], lines[:, scanning.FEATURES_END]])
        sparse = sparse_rows(offsets, self._indices[: offsets[-1]], self._values[: offsets[-1]], faults)
        return Batch(faults, sparse=sparse)

    def _cause(self, line: Array) -> str:
        token = _TOKEN.findall(self._bytes, line[scanning.FAULT_AT], line[scanning.FAULT_AT] + 200)[0]
        name, _, value = token.decode(errors="replace").partition(":")
        feature = f"feature {shown(name)[1:-1]}" if name else "a feature without a name"
        match line[scanning.FAULT]:
            case scanning.NO_BAR:
                return "no bar (|) before the features; if this is LIBSVM, pass --format libsvm"
            case scanning.NO_VALUE:
                return f"{shown(token)} has no value"
            case scanning.LARGE_INDEX:
                return index_too_large(name)
            case scanning.OUT_OF_RANGE:
                return f"{feature}: {out_of_range(shown(value))}"
            case scanning.NOT_A_NUMBER if ":" in value:
                return f"{shown(token)} has more than one colon"
            case scanning.NOT_A_NUMBER:
                return f"{feature}: {shown(value)} is not a finite number"
        return f"{shown(token)} is not a feature, which is written index:value"


def xmc_rule(block: Block, options: ReadOptions) -> RowRule | None:
    header = XMC_HEADER.match(read_head(block.source, options))
    return RowRule(header_lines=header[0].count(b"\n") + 1) if header else None


def read_libsvm(reading: Reading) -> Iterator[pa.Table]:
    """Read a block of LIBSVM or XMC. `check_promised_rows` counts the rows of all blocks of the latter."""
    block, options = reading.block, reading.options
    reading.report.integer_labels = True
    head = read_head(block.source, options) if block.format == "xmc" else b""
    header = XMC_HEADER.match(head)
    if head.strip() and not header:
        raise reading.error("expected the XMC header: counts of rows, features and labels", 0)
    above = header[0].count(b"\n") + 1 if header and not block.start else 0
    reading.report.promised_rows = int(header[1]) if header and above else None
    for first_line, text in read_lines(reading):
        scan = Scan(text, scanning.scan_libsvm, options.hash_features)
        lines = first_line + np.arange(len(scan.heads))
        is_row = scan.has_head | ~np.isin(scan.after_heads, list(b"\n#"))
        if header and not is_row.all():
            is_row |= np.isin(reading.lines_before + lines, _empty_rows(block.source, options, header[0]))
        rows = np.flatnonzero(is_row & (lines >= above))
        batch = scan.batch(rows)
        heads = zip((scan.heads[row].strip() for row in rows.tolist()), _folder_labels(reading, lines[rows]))
        _set_labels(batch, batch.faults.each(lambda each: _libsvm_labels(reading, *each), heads), reading)
        if header:
            check_indices(batch, int(header[2]))
        yield reading.finish(batch, lines[rows])


@lru_cache(maxsize=1)  # for the next block of the same file
def _empty_rows(source: Source, options: ReadOptions, header: bytes) -> list[int]:
    """List the blank lines that are rows without labels and features. They are, if the header's count needs them."""
    above = header.count(b"\n") + 1
    blanks = []
    end = 0
    for first_line, text in read_lines(Reading(Block(source, "xmc"), options, False)):
        lines = text.split(b"\n")[:-1]
        blanks += [number for number, line in enumerate(lines, first_line) if number >= above and not line.strip()]
        end = first_line + len(lines)
    last = above + int(header.split()[0])  # the line after the rows, if every line is one
    return [line for line in blanks if line < last] if sum(line >= last for line in blanks) == end - last else []


def check_promised_rows(name: str, reports: Sequence[ReadReport], rows: int) -> None:
    """Refuse a file whose blocks gave these reports and so many good rows, if its header counts other rows."""
    promised = sum(report.promised_rows or 0 for report in reports)  # the file may have been given twice
    found = rows + sum(report.skipped for report in reports)
    if reports[0].promised_rows is not None and found != promised:
        raise InputError(
            f"{name}: the header says {counted(promised, 'row')}, found {found:,}; "
            "if that is as meant, correct the header"
        )


def check_indices(batch: Batch, width: int) -> None:
    assert batch.sparse is not None
    indices = batch.sparse.indices
    batch.faults.add_entries(
        (indices >= width) & (indices <= MAX_INDEX),
        batch.sparse.indptr,
        lambda entry: f"index {indices[entry]} is beyond the header's {counted(width, 'feature')}, which count from 0",
    )


def _libsvm_labels(reading: Reading, head: bytes, of_folder: str | None) -> _Labels:
    if head.isdigit() and reading.labelled and not reading.options.multi_label:
        return class_id(head)
    if any(len(label.split()) > 1 for label in head.split(b",")):
        raise BadRowError(f"expected a label and then index:value pairs, found {shown(head)}")
    return _class_ids(head or (of_folder or "").encode(), reading.options) if reading.labelled else None


def read_vw(reading: Reading) -> Iterator[pa.Table]:
    """Read `label [importance] [tag]|namespace[:scale] name[:value] ...`. A tag becomes the row's id."""
    reading.report.integer_labels = True
    for first_line, text in read_lines(reading):
        scan = Scan(text, scanning.scan_vw)
        if scan.result:
            reading.warn("a number touches a bar, so it names a namespace; if it is a feature, put a space before it")
        has_bar = scan.after_heads == ord("|")
        rows = np.flatnonzero(has_bar | scan.has_head)
        batch = scan.batch(rows)
        labelled = zip(rows.tolist(), _folder_labels(reading, first_line + rows))
        heads = ((scan.heads[row], of_folder) if has_bar[row] else None for row, of_folder in labelled)
        parsed = [each or (None, 1.0, None) for each in batch.faults.each(lambda each: _vw_head(reading, *each), heads)]
        _set_labels(batch, [labels for labels, _, _ in parsed], reading)
        batch.weights = checked_weights(np.array([weight for _, weight, _ in parsed]), batch.faults)
        batch.ids = pa.array([tag for _, _, tag in parsed], pa.string())
        yield reading.finish(batch, first_line + rows)


def _vw_head(reading: Reading, head: bytes, of_folder: str | None) -> tuple[_Labels, float, str | None]:
    tokens = head.split()
    touches_bar = bool(tokens) and not head[-1:].isspace()
    tag = None
    if touches_bar or (tokens and tokens[-1].startswith(b"'")):
        tag = tokens.pop().removeprefix(b"'").decode()
    if not reading.labelled:
        return None, 1.0, tag
    if touches_bar and not (tokens or of_folder) and (_IDS.fullmatch(head.strip()) or not reading.options.multi_label):
        raise BadRowError(f"no label; {shown(tag)} touches the bar, which makes it a tag: put a space before the bar")
    label, *rest = _COMMA.sub(b",", b" ".join(tokens)).split() or [(of_folder or "").encode()]
    if b":" in label:
        raise BadRowError(f"cost-sensitive labels such as {shown(label)} are not supported")
    ids = _class_ids(label, reading.options)
    try:
        (weight,) = map(float, rest or [b"1"])
    except ValueError:
        raise BadRowError(f"expected a label, an importance and a 'tag before the bar, found {shown(head)}") from None
    return ids, weight, tag


def _folder_labels(reading: Reading, lines: Array) -> list[str | None]:
    """The labels that partitions give to rows without their own."""
    return list(reading.partition(reading.options.label_column, lines).to_pylist())


def _class_ids(joined: bytes, options: ReadOptions) -> _Labels:
    """Read the class ids between commas: all of them with `multi_label`, and otherwise the only or the first one."""
    tokens = [token.strip() for token in joined.split(b",")]
    if options.multi_label:
        return [class_id(token) for token in tokens if token]
    if not joined or (len(tokens) > 1 and not options.first_label):
        raise BadRowError(several_labels(joined) if joined else "no label")
    return class_id(tokens[0])


def _set_labels(batch: Batch, ids: list[_Labels], reading: Reading) -> None:
    is_listed = reading.labelled and reading.options.multi_label
    batch.labels = label_lists(pa.array(ids, LABEL_LISTS), batch.faults) if is_listed else pa.array(ids, pa.string())

"""LIBSVM text, and the XMC repository format, which is the same under a line of counts."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.cutting import RowRule
from dask_ecoc.readers.faults import BadRowError, counted, shown
from dask_ecoc.readers.label_lists import id_column
from dask_ecoc.readers.labels import class_id, class_ids
from dask_ecoc.readers.limits import MAX_INDEX
from dask_ecoc.readers.lines import read_head, read_lines
from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.rows import Batch, ReadReport
from dask_ecoc.readers.scanned import Scan
from dask_ecoc.readers.scanning import scan_libsvm
from dask_ecoc.readers.sources import Source
from dask_ecoc.settings.reading import Format, ReadOptions

XMC_HEADER = re.compile(r"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]+\d{1,18}[ \t]*(?=\n)", re.ASCII)


def read_libsvm(reading: Reading) -> Iterator[pa.Table]:
    for first_line, text in read_lines(reading):
        batch, lines = _parse(text, reading)
        yield reading.finish(batch, first_line + lines)


def xmc_rule(source: Source, format: Format, options: ReadOptions) -> RowRule | None:
    header = XMC_HEADER.match(read_head(source, options))
    return RowRule(header_lines=header[0].count("\n") + 1) if header else None


def read_xmc(reading: Reading) -> Iterator[pa.Table]:
    """Read a block of an XMC file. `check_promised_rows` counts the rows of all its blocks."""
    header = XMC_HEADER.match(read_head(reading.block.source, reading.options)) if reading.block.start else None
    width = int(header[2]) if header else 0
    for first_line, text in read_lines(reading):
        if not header and text.strip():
            header = XMC_HEADER.match(text)
            if not header:
                raise reading.error("expected the XMC header: counts of rows, features and labels", first_line)
            reading.report.promised_rows = int(header[1])
            width = int(header[2])
            text = "\n" * header[0].count("\n") + text[header.end() :]
        batch, lines = _parse(text, reading)
        _check_width(batch, width)
        yield reading.finish(batch, first_line + lines)


def check_promised_rows(name: str, reports: Sequence[ReadReport], rows: int) -> None:
    """Refuse a file whose blocks gave these reports and so many good rows, if its header counts other rows."""
    if reports[0].promised_rows is None:
        return
    promised = sum(report.promised_rows or 0 for report in reports)  # the file may have been given twice
    found = rows + sum(report.skipped for report in reports)
    if found != promised:
        raise InputError(
            f"{name}: the header says {counted(promised, 'row')}, found {found}; "
            "if that is as meant, correct the header"
        )


def _check_width(batch: Batch, width: int) -> None:
    assert batch.sparse is not None
    indices = batch.sparse.indices
    batch.faults.add_entries(
        (indices >= width) & (indices <= MAX_INDEX),
        batch.sparse.indptr,
        lambda entry: f"index {indices[entry]} is beyond the header's {counted(width, 'feature')}, which count from 0",
    )


def _parse(text: str, reading: Reading) -> tuple[Batch, Array]:
    reading.report.integer_labels = True
    scan = Scan(text)
    scan_libsvm(scan.text, reading.options.hash_features, scan.lines, scan.indices, scan.values)
    heads = [head.strip() for head in scan.heads()]
    has_features = ~np.isin(scan.after_heads(), list(b"\n#"))
    batch, lines = scan.rows(has_features | np.array([bool(head) for head in heads]))
    labels: list[str | list[str] | None] = [None] * len(lines)
    for row, line in enumerate(lines.tolist()):
        try:
            labels[row] = _label(heads[line], reading)
        except BadRowError as fault:
            batch.faults.add_row(row, str(fault))
    batch.labels = id_column(labels, batch.faults, reading.lists_labels)
    return batch, lines


def _label(head: bytes, reading: Reading) -> str | list[str] | None:
    if head.isdigit() and reading.labelled and not reading.options.multi_label:
        return class_id(head)
    if any(len(label.split()) > 1 for label in head.split(b",")):
        raise BadRowError(f"expected a label and then index:value pairs, found {shown(head)}")
    if not reading.labelled:
        return None
    head = head or (reading.folder_label or "").encode()
    if not head and not reading.options.multi_label:
        raise BadRowError("no label")
    return class_ids(head, reading.options)

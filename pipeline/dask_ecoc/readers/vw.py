"""Vowpal Wabbit text: `label [importance] [tag]|namespace[:scale] name[:value] ...`. A tag becomes the row's id."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dask_ecoc.readers.faults import BadRowError, shown
from dask_ecoc.readers.label_lists import id_column
from dask_ecoc.readers.labels import class_ids
from dask_ecoc.readers.lines import read_lines
from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.rows import checked_weights
from dask_ecoc.readers.scanned import Scan
from dask_ecoc.readers.scanning import scan_vw

_COMMA = re.compile(rb" ?, ?")
_IDS = re.compile(rb"[\d,]+")


def read_vw(reading: Reading) -> Iterator[pa.Table]:
    reading.report.integer_labels = True
    for first_line, text in read_lines(reading):
        scan = Scan(text)
        if scan_vw(scan.text, scan.lines, scan.indices, scan.values):
            reading.warn("a number touches a bar, so it names a namespace; if it is a feature, put a space before it")
        heads = scan.heads()
        has_bar = scan.after_heads() == ord("|")
        batch, lines = scan.rows(has_bar | np.array([bool(head.strip()) for head in heads]))
        labels: list[str | list[str] | None] = [None] * len(lines)
        tags: list[str | None] = [None] * len(lines)
        weights = np.ones(len(lines))
        for row, line in enumerate(lines.tolist()):
            try:
                if has_bar[line]:
                    labels[row], weights[row], tags[row] = _parse_head(heads[line], reading)
            except BadRowError as fault:
                batch.faults.add_row(row, str(fault))
        batch.labels = id_column(labels, batch.faults, reading.lists_labels)
        batch.ids = pa.array(tags, pa.string())
        batch.weights = checked_weights(weights, batch.faults)
        yield reading.finish(batch, first_line + lines)


def _parse_head(head: bytes, reading: Reading) -> tuple[str | list[str] | None, float, str | None]:
    tokens = head.split()
    touches_bar = bool(tokens) and not head[-1:].isspace()
    tag = None
    if touches_bar or (tokens and tokens[-1].startswith(b"'")):
        tag = tokens.pop().removeprefix(b"'").decode()
    if not reading.labelled:
        return None, 1.0, tag
    if not tokens and reading.folder_label:
        tokens = [reading.folder_label.encode()]
    if not tokens and reading.options.multi_label and not (touches_bar and _IDS.fullmatch(head.strip())):
        return [], 1.0, tag
    if not tokens:
        advice = f"; {shown(tag)} touches the bar, which makes it a tag: put a space before the bar"
        raise BadRowError("no label" + advice * touches_bar)
    label, *rest = _COMMA.sub(b",", b" ".join(tokens)).split()
    if b":" in label:
        raise BadRowError(f"cost-sensitive labels such as {shown(label)} are not supported")
    ids = class_ids(label, reading.options)
    try:
        (weight,) = map(float, rest or [b"1"])
    except ValueError:
        raise BadRowError(f"expected a label, an importance and a 'tag before the bar, found {shown(head)}") from None
    return ids, weight, tag

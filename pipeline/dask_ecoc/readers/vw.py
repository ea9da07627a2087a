"""Vowpal Wabbit text: `label [importance] [tag]|namespace[:scale] name[:value] ...`. A tag becomes the row's id."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dask_ecoc.readers.faults import BadRowError, several_labels, shown
from dask_ecoc.readers.labels import class_id
from dask_ecoc.readers.lines import read_lines
from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.rows import checked_weights
from dask_ecoc.readers.scanned import Scan
from dask_ecoc.readers.scanning import scan_vw


def read_vw(reading: Reading) -> Iterator[pa.Table]:
    reading.report.integer_labels = True
    for first_line, text in read_lines(reading):
        scan = Scan(text)
        if scan_vw(scan.text, scan.lines, scan.indices, scan.values):
            reading.warn("a number touches a bar, so it names a namespace; if it is a feature, put a space before it")
        heads = scan.heads()
        has_bar = scan.after_heads() == ord("|")
        batch, lines = scan.rows(has_bar | np.array([bool(head.strip()) for head in heads]))
        labels: list[str | None] = [None] * len(lines)
        tags = labels.copy()
        weights = np.ones(len(lines))
        for row, line in enumerate(lines.tolist()):
            try:
                if has_bar[line]:
                    labels[row], weights[row], tags[row] = _parse_head(heads[line], reading)
            except BadRowError as fault:
                batch.faults.add_row(row, str(fault))
        batch.labels, batch.ids = pa.array(labels, pa.string()), pa.array(tags, pa.string())
        batch.weights = checked_weights(weights, batch.faults)
        yield reading.finish(batch, first_line + lines)


def _parse_head(head: bytes, reading: Reading) -> tuple[str | None, float, str | None]:
    tokens = head.split()
    touches_bar = bool(tokens) and not head[-1:].isspace()
    tag = None
    if touches_bar or (tokens and tokens[-1].startswith(b"'")):
        tag = tokens.pop().removeprefix(b"'").decode()
    if not reading.labelled:
        return None, 1.0, tag
    if not tokens and reading.folder_label:
        tokens = [reading.folder_label.encode()]
    if not tokens:
        advice = f"; {shown(tag)} touches the bar, which makes it a tag: put a space before the bar"
        raise BadRowError("no label" + advice * touches_bar)
    label, *rest = tokens
    if b":" in label:
        raise BadRowError(f"cost-sensitive labels such as {shown(label)} are not supported")
    if b"," in label:
        if not reading.options.first_label:
            raise BadRowError(several_labels(head.strip()))
        label, *rest = b" ".join(tokens).replace(b", ", b",").split()
        label = label.partition(b",")[0]
    try:
        (weight,) = map(float, rest or [b"1"])
    except ValueError:
        raise BadRowError(f"expected a label, an importance and a 'tag before the bar, found {shown(head)}") from None
    return class_id(label), weight, tag

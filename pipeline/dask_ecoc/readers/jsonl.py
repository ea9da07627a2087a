"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.readers.faults import BadRowError, shown
from dask_ecoc.readers.json_records import Record, Records, Sample
from dask_ecoc.readers.lines import read_head, read_lines
from dask_ecoc.readers.reading import Block, Reading


def read_jsonl(reading: Reading) -> Iterator[pa.Table]:
    head = read_head(reading.block.source, reading.options)
    if not head.strip():
        return
    records = Records(_sample(head, reading), reading)
    for first_line, text in read_lines(reading):
        lines = text.split("\n")
        filled = np.flatnonzero([bool(line.strip()) for line in lines])
        for numbers in np.split(filled, range(records.batch_rows, len(filled), records.batch_rows)):
            yield records.convert([lines[number] for number in numbers.tolist()], _record, first_line + numbers)


def _record(line: str) -> Record:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        detail = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
        raise BadRowError(f"expected one JSON object per line, found {shown(line.strip())} ({detail})") from None
    if not isinstance(record, dict):
        raise BadRowError(f"expected one JSON object per line, found {shown(line.strip())}")
    return record


def _sample(head: str, reading: Reading) -> Sample:
    sample = Sample(reading)
    first_fault = None
    for number, line in enumerate(head.split("\n")):
        try:
            sample.add(_record(line) if line.strip() else {})
        except BadRowError as fault:
            first_fault = first_fault or f"{reading.block.source.name}, line {number + 1}: {fault}"
            if not sample.values and (line.lstrip().startswith("[") or line.rstrip().endswith(("{", "["))):
                break  # one large value, of which the last item alone looks like a line
    if not sample.values and first_fault:
        raise InputError(f"{first_fault}; save the rows as JSON Lines, or as one array of objects (--format json)")
    sample.search(_all_records(reading))
    return sample


def _all_records(reading: Reading) -> Iterator[Record]:
    """The objects from the start of the file, whichever block is being read, so that all blocks agree."""
    whole = Reading(Block(reading.block.source, "jsonl"), reading.options, reading.report, labelled=False)
    for _, text in read_lines(whole):
        for line in text.split("\n"):
            with suppress(BadRowError):
                yield _record(line)

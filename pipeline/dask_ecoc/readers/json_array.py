"""A JSON file that is one array of objects. It is read in pieces, since the whole array may be on one line."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from dask_ecoc.readers.faults import BadRowError, shown
from dask_ecoc.readers.json_records import Record, Records, Sample
from dask_ecoc.readers.limits import MAX_LINE_LENGTH
from dask_ecoc.readers.lines import HEAD_BYTES, wrong_encoding
from dask_ecoc.readers.reading import BATCH_BYTES, Reading
from dask_ecoc.readers.sources import open_source

ARRAY_START = re.compile(r"\ufeff?\s*\[\s*(\{|\]\s*$)")

_BLANKS = re.compile(r"[ \t\r\n\ufeff]*")
_DECODER = json.JSONDecoder()


def read_json_array(reading: Reading) -> Iterator[pa.Table]:
    sample = Sample(reading)
    with closing(_items(reading)) as items:  # type: ignore[type-var]
        head = _next_items(items, HEAD_BYTES)
        for item in head:
            sample.add(item if isinstance(item, dict) else {})
        sample.search(item for item, _ in items if isinstance(item, dict))
    if not head:
        return
    records = Records(sample, reading)
    first_row = 0
    items = _items(reading)
    while batch := _next_items(islice(items, records.batch_rows), BATCH_BYTES):
        yield records.convert(batch, _record, first_row + np.arange(len(batch)))
        first_row += len(batch)


def _record(item: Any) -> Record:
    if not isinstance(item, dict):
        raise BadRowError(f"expected a JSON object in the array, found {shown(item)}")
    return item


def _next_items(items: Iterator[tuple[Any, int]], length: int) -> list[Any]:
    """Take items until their text has this length."""
    taken = []
    for item, size in items:
        taken.append(item)
        if (length := length - size) <= 0:
            break
    return taken


def _items(reading: Reading) -> Iterator[tuple[Any, int]]:
    """Each item of the array, with the length of its text."""
    with open_source(reading.block.source) as file:
        text = _Text(io.TextIOWrapper(file, reading.options.encoding))
        row = 0
        try:
            if not text.peek():
                return
            text.expect("[")
            while text.peek() != "]":
                if row:
                    text.expect(",")
                yield text.value()
                row += 1
            text.expect("]")
            if text.peek():
                raise ValueError("there is more after its end")
        except UnicodeError:
            raise reading.error(wrong_encoding(reading.options)) from None
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise reading.error(f"the JSON array is damaged or cut short: {cause}", row) from None


class _Text:
    """A window on a text file, from which JSON values are taken."""

    def __init__(self, file: io.TextIOWrapper) -> None:
        self._file = file
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """The next character that is not blank; nothing at the end of the file."""
        while True:
            blanks = _BLANKS.match(self._text, self._at)
            self._at = blanks.end() if blanks else self._at
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def expect(self, character: str) -> None:
        if (found := self.peek()) != character:
            raise ValueError(f"expected {character!r}, found {repr(found) if found else 'the end of the file'}")
        self._at += 1

    def value(self) -> tuple[Any, int]:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                if len(self._text) - self._at > MAX_LINE_LENGTH or not self._extend():
                    raise
            else:
                start, self._at = self._at, end
                return value, end - start

    def _extend(self) -> bool:
        more = self._file.read(max(HEAD_BYTES, len(self._text) - self._at))
        self._text = self._text[self._at :] + more
        self._at = 0
        return bool(more)

"""JSON Lines, and a JSON file that is one array of objects."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.arrow_types import holds_integers, is_list, is_string, mask_of
from dask_ecoc.readers.faults import BadRowError, Faults, shown
from dask_ecoc.readers.intake import file_rows, schema_of
from dask_ecoc.readers.limits import MAX_COLUMNS, MAX_LINE_LENGTH
from dask_ecoc.readers.lines import ENCODING_ADVICE, HEAD_BYTES, Runs, lines_of, read_head, read_lines
from dask_ecoc.readers.numerals import kind_of_cells
from dask_ecoc.readers.reading import BATCH_BYTES, Block, Reading
from dask_ecoc.readers.records import Record, columns_of, head_of, lacks_features, value_of
from dask_ecoc.readers.schema import Head, folded, named_features
from dask_ecoc.readers.sources import open_source

ARRAY_START = re.compile(r"\ufeff?\s*\[\s*(\{|\]\s*$)")

_SEARCHED_RECORDS = 100_000
_BATCH_CELLS = 2**20
_BETWEEN_ITEMS = re.compile(r"[\s\ufeff]*(\[\s*\]|.?)\s*", re.DOTALL)


def read_json(reading: Reading) -> Iterator[pa.Table]:
    """Read JSON Lines, or an array as if each item were a line."""
    read = _items_as_lines if reading.block.format == "json" else read_lines
    whole = Reading(Block(reading.block.source, reading.block.format), reading.options, False)  # so all blocks agree
    if not (first := _first_records(read_head(reading.block.source, reading.options, read), whole)):
        return
    objects = _Objects(first, _sound_records(read(whole, HEAD_BYTES)), reading)
    for first_line, text in read(reading, BATCH_BYTES):
        lines = pc.utf8_trim_whitespace(lines_of(text))
        filled = np.flatnonzero(mask_of(pc.not_equal(lines, "")))
        for start in range(0, len(filled), objects.batch_rows):
            numbers = filled[start : start + objects.batch_rows]
            yield objects.rows(lines if len(numbers) == len(lines) else lines.take(numbers), first_line + numbers)


class _Objects:
    """Turns the objects of one file into rows."""

    def __init__(self, first: list[Record], everything: Iterable[Record], reading: Reading) -> None:
        """`everything` is searched for named features that have had no value, since writers leave out null keys."""
        options = reading.options
        wanted = set(map(folded, named_features(options)))
        for record in islice(chain(list(first), everything), _SEARCHED_RECORDS if wanted else 0):
            found = {key: value for key, value in record.items() if value not in (None, []) and folded(key) in wanted}
            first.append(found)
            if not (wanted := wanted - set(map(folded, found))):
                break
        if options.purpose.describes_classes:
            first.append(dict.fromkeys(options.purpose.kept_columns))
        self._reading, self._head = reading, head_of(first)
        if not 0 < len(self._head.names) <= MAX_COLUMNS:
            raise reading.error(
                f"the first objects have {len(self._head.names)} keys; there is a limit of {MAX_COLUMNS}"
            )
        self._schema = schema = schema_of(self._head, reading)
        self._stored = [name for name in schema.used if name in self._head.names]
        self._types = self._arrow_types(self._head)
        self.batch_rows = _BATCH_CELLS // (len(self._head.names) + sum(schema.widths.values())) + 1
        reading.report.integer_labels |= schema.label in self._stored  # until one is not

    def rows(self, lines: pa.Array, numbers: Array) -> pa.Table:
        """Arrow reads lines that are like the first ones. Any others need each value to be converted by itself."""
        schema, report, faults = self._schema, self._reading.report, Faults(len(lines))
        label = schema.label if schema.label in self._stored else None
        if columns := self._read_alike(lines):
            are_integers = label is None or holds_integers(columns[label].type)
        else:
            records = faults.each(_record, lines.to_pylist())
            columns = columns_of(records, self._head, schema, faults)
            report.absent_keys |= lacks_features(records, list(columns.keys() & set(schema.features)))
            given = (value_of(each, label) for each in records if each and label is not None)
            labels = (item for value in given for item in (value if isinstance(value, list) else [value]))
            are_integers = not any(isinstance(each, str | bool) for each in labels)
        report.integer_labels &= are_integers or bool(schema.label_form and schema.label_form.indicators)
        return file_rows(schema, self._reading, columns, faults, numbers)

    def _arrow_types(self, head: Head) -> pa.Schema | None:
        """Give each key the type of its first values, if the intake reads a column of that type as it does them."""
        types = {name: head.first(name).type for name in head.names}
        numeric = set(self._schema.numeric) - set(self._schema.kept.values())
        for name in self._stored:
            item = types[name].value_type if is_list(types[name]) else types[name]
            if name in numeric and item in (pa.float64(), pa.int64()):
                item = pa.uint64() if folded(name) == "indices" else pa.float64()
                types[name] = pa.list_(item) if is_list(types[name]) else item
            elif not (is_string(types[name]) or types[name] == pa.int64() or name == self._schema.label):
                return None
        with suppress(UnicodeError):  # half of a surrogate pair in a key
            return pa.schema(types)
        return None

    def _read_alike(self, lines: pa.Array) -> dict[str, pa.Array] | None:
        if not self._types or not mask_of(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))).all():
            return None
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
        how = pyarrow.json.ReadOptions(use_threads=False, block_size=text.size + 1)
        with suppress(pa.ArrowException):
            table = pyarrow.json.read_json(text, how, pyarrow.json.ParseOptions(self._types, False, "error"))
            if len(table) == len(lines) and not any(table[name].null_count for name in self._stored):
                return {name: table[name].combine_chunks() for name in self._stored}
        return None


def _record(line: str) -> Record:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        detail = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
        raise BadRowError(f"expected one JSON object per line, found {shown(line)} ({detail})") from None
    if not isinstance(record, dict):
        raise BadRowError(f"expected a JSON object, found {shown(line)}")
    return record


def _first_records(head: bytes, whole: Reading) -> list[Record]:
    records: list[Record] = []
    first_fault = None
    for number, line in enumerate(each.decode().strip() for each in head.split(b"\n")):
        try:
            records += [{key: _sample(value) for key, value in _record(line).items()}] if line else []
        except BadRowError as fault:
            first_fault = first_fault or f"{whole.place(number)}: {fault}"
            if not records and (line.startswith("[") or line.endswith(("{", "["))):
                break  # one large value, of which the last item alone looks like a line
    if first_fault and not records:
        raise InputError(f"{first_fault}; save the rows as JSON Lines, or as one array of objects (--format json)")
    return records


def _sample(value: Any) -> Any:
    """The start of a long text says as much about its column, and is held for longer than its row is."""
    is_long = isinstance(value, str) and len(value) > HEAD_BYTES
    return value[:HEAD_BYTES] if is_long and kind_of_cells([value[:HEAD_BYTES]]) == "text" else value


def _sound_records(runs: Runs) -> Iterator[Record]:
    for _, text in runs:
        for line in text.decode().split("\n"):
            with suppress(BadRowError):
                yield _record(line)


def _items_as_lines(reading: Reading, piece_bytes: int) -> Runs:
    """Find where the items of an array end. Arrow reads no arrays, and Python only whole ones."""
    decode = json.JSONDecoder().raw_decode
    text, at, more = "", 0, " "
    first_row, run = 0, bytearray()
    with open_source(reading.block.source) as file:
        stream = io.TextIOWrapper(file, reading.options.encoding)
        for row in count():
            try:
                if more and len(text) - at < MAX_LINE_LENGTH:  # so the next item is whole, or too long
                    more = stream.read(2 * MAX_LINE_LENGTH)
                    text, at = text[at:] + more, 0
                between = _BETWEEN_ITEMS.match(text, at)
                assert between
                mark, start = "".join(between[1].split()), between.end()
                if mark in (("]",) if row else ("[]", "")) and start == len(text):
                    break
                if mark != ("," if row else "["):
                    raise ValueError(f"found {shown(text[at : start + 9]) if mark else 'the end of the file'}")
                at = decode(text, start)[1]
                run += text[start:at].replace("\n", " ").encode() + b"\n"
            except UnicodeError:
                raise reading.error(f"the text is not {stream.encoding.upper()}; {ENCODING_ADVICE}") from None
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise reading.error(f"the JSON array is damaged or cut short: {cause}", row) from None
            if len(run) >= piece_bytes:
                yield first_row, bytes(run)
                first_row, run = row + 1, bytearray()
    yield first_row, bytes(run)

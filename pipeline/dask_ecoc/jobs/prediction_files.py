"""Results as a Parquet, CSV or JSON Lines file or a folder of parts, and which earlier ones may be replaced."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dask_ecoc.errors import InputError
from dask_ecoc.readers.arrow_types import lengths_of, lists_of, plain
from dask_ecoc.storage import files
from dask_ecoc.storage.documents import Document, DocumentFolder
from dask_ecoc.storage.files import File
from dask_ecoc.storage.outputs import INCOMPLETE, replacing_file, replacing_folder
from dask_ecoc.storage.packing import read_table

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_ODD = r'[^ -~]|[",\\]|^ *[=+\-@]'  # text that JSON or CSV may not take as it is
_DECISION = b"(accepted,(answer,(answer_name,)?)?)?"
_FIRST_LINES = {
    ".csv": re.compile(
        rb"(id,)?" + _DECISION + rb"label_1,(name_1,)?probability_1(,label_\d+,(name_\d+,)?probability_\d+)*\r\n"
    ),
    ".jsonl": re.compile(
        rb'\{("id": ([-\w.]+|"([^"\\]|\\.)*"), )?("accepted": .*)?"labels": \[.*\], "probabilities": \[[^]]*\]\}\n'
    ),
}
_PARQUET_NAMES = re.compile(b"(id,)?" + _DECISION + b"labels,(names,)?probabilities")
_LONGEST_FIRST_LINE = 1 << 20
# By the name of a list: that of one of its items.
_CSV_NAMES = {"labels": "label", "names": "name", "probabilities": "probability"}

SUFFIXES = (".parquet", ".csv", ".jsonl")
MARKER = "_ecoc-predictions.json"  # readers of Parquet folders skip a name that starts with an underscore

_PART_NAME = r"part-\d{6,}\.parquet"


def write_tables(tables: Iterable[pa.Table], file: IO[bytes], suffix: str, top: int = 0) -> None:
    """Write tables as one file, each as it comes. In CSV, each list of answers is spread over `top` columns."""
    tables = iter(tables)
    if (first := next(tables, None)) is None:
        return
    if suffix == ".parquet":
        with pq.ParquetWriter(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
        return
    carried = [name for name in first.column_names if name not in _CSV_NAMES]
    if suffix == ".csv":
        lists = first.column_names[len(carried) :]
        header = [*map(_csv_cell, carried), *(f"{_CSV_NAMES[name]}_{k + 1}" for k in range(top) for name in lists)]
        file.write(f"{','.join(header)}\r\n".encode())
    for table in filter(len, chain([first], tables)):
        lines = _json_lines(table) if suffix == ".jsonl" else _csv_lines(table, carried, top)
        file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer())
        file.flush()


def _json_lines(table: pa.Table) -> pa.Array:
    pieces: list[Any] = []
    for name, column in zip(table.column_names, table.columns):
        key = f"{', ' if pieces else '{'}{json.dumps(name)}: "
        if name in _CSV_NAMES:
            lists = column.combine_chunks()
            items = _items(name, lists.flatten(), json.dumps)
            pieces += [f"{key}[", pc.binary_join(lists_of(lengths_of(lists), items), ", "), "]"]
        elif pa.types.is_nested(column.type):
            pieces += [key, pa.array([json.dumps(each, default=str) for each in _values(column)], pa.string())]
        else:
            pieces += [key, _spelled(as_shown(column), json.dumps)]
    return pc.binary_join_element_wise(*pieces, "}\n", "")


def _csv_lines(table: pa.Table, carried: list[str], top: int) -> pa.Array:
    if "id" in table.column_names and "id" not in carried:
        raise InputError("later rows have ids but the first had none, and CSV has one header; write JSON Lines")
    absent = pa.chunked_array([pa.nulls(len(table), pa.string())])
    cells = [_spelled(as_shown(table[name] if name in table.column_names else absent), _csv_cell) for name in carried]
    if lists := {name: table[name].combine_chunks() for name in _CSV_NAMES if name in table.column_names}:
        items = [_items(name, each.flatten(), _csv_cell) for name, each in lists.items()]
        is_given = (np.arange(top) < lengths_of(lists["labels"])[:, None]).ravel()
        answers = pc.binary_join_element_wise(*items, ",").take(pa.array(is_given.cumsum() - 1, mask=~is_given))
        cells.append(pc.binary_join(lists_of(np.full(len(table), top), answers.fill_null("," * (len(lists) - 1))), ","))
    return pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ","), "\r\n", "")


def _items(name: str, items: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    """Write the items of a list of answers. Arrow gives a float32 its shortest spelling, but a whole one no point."""
    if name != "probabilities":
        return _spelled(items, spell)
    texts = items.cast(pa.string())
    return pc.if_else(pc.equal(pc.binary_length(texts), 1), pc.binary_join_element_wise(texts, ".0", ""), texts)


def _spelled(values: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    """Write values as `spell` does. Arrow writes the plain ones, and Python each of the others once."""
    encoded = values.dictionary_encode(null_encoding="encode")
    texts = encoded.dictionary.cast(pa.string())
    is_odd = pc.or_(pc.match_substring_regex(texts, _ODD), pa.types.is_floating(values.type)).fill_null(True)
    quote = spell("")[:1] if values.type == pa.string() else ""
    odd = pa.array(map(spell, encoded.dictionary.filter(is_odd).to_pylist()), pa.string())
    return pc.replace_with_mask(pc.binary_join_element_wise(quote, texts, quote, ""), is_odd, odd).take(encoded.indices)


def as_shown(column: pa.ChunkedArray) -> pa.Array:
    """Give each float32 its shortest spelling, and as text whatever is no number or boolean."""
    if pa.types.is_floating(column.type):
        short = column.cast(pa.string()).cast(pa.float64())
        column = pc.if_else(pc.is_finite(short), short, None)
    elif not (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
        column = _as_text(column)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _values(column: Any) -> Any:
    try:
        return _for_json(column.to_pylist())
    except (OverflowError, ValueError) as error:  # a date or a time zone that Python does not have
        raise InputError(
            f"a kept {column.type} cannot be written as text ({error}); give --out NAME.parquet"
        ) from error


def _for_json(value: Any) -> Any:
    """Give null for NaN and infinity, and bytes as their text, or in hexadecimal if they are none."""
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_json, value))
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return value.hex()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv_cell(cell: Any) -> str:
    """Put an apostrophe before a cell that a spreadsheet would otherwise run as a formula, and quote it if need be."""
    if not isinstance(cell, str):
        return "" if cell is None else str(cell).lower()
    if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        cell = f"'{cell}"
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def write_predictions(parts: list[File], url: str, top: int, schema: str) -> None:
    """Join the decode stage's files into one, whose format follows from its name."""
    with files.replacing(url) as file:
        write_tables(read_predictions(parts, schema), file, suffix_of(url), top)


def common_schema(schemas: list[str]) -> str:
    """Give the schema of a result whose files have these. A column whose types do not go together is text."""
    each = [pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(schema))) for schema in dict.fromkeys(schemas)]
    types = {}
    for name in each[0].names if each else ():
        fields = [pa.schema([schema.field(name)]) for schema in each if name in schema.names]
        try:
            types[name] = pa.unify_schemas(fields, promote_options="permissive").types[0]
        except pa.ArrowException:
            types[name] = pa.string()
    if types.get("id") == pa.null():
        del types["id"]
    return str(pa.schema(types).serialize().hex().decode())


def read_predictions(parts: list[File], schema: str) -> Iterator[pa.Table]:
    """Read the decode stage's files, one at a time."""
    fields = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(schema)))
    for table in map(read_table, parts):
        columns = {name: table[name] if name in table.column_names else pa.nulls(len(table)) for name in fields.names}
        texts = {field.name: _as_text(columns[field.name]) for field in fields if field.type == pa.string()}
        yield pa.table(columns | texts).cast(fields)


def _as_text(column: Any) -> Any:
    if not pa.types.is_nested(column.type):
        with suppress(pa.ArrowInvalid):  # bytes that are no text
            return column.cast(pa.string()) if column.type != pa.uuid() else plain(column.combine_chunks())
        return pa.array(_values(column), pa.string())
    printed = [json.dumps(each, ensure_ascii=False, default=str) for each in _values(column)]
    return pc.if_else(column.is_valid(), pa.array(printed, pa.string()), None)


def holds_predictions(url: str) -> bool:
    """Whether a file has exactly the columns that `write_predictions` gives it."""
    if not files.is_file(url):
        return False
    with files.opened(url) as file:
        if first_line := _FIRST_LINES.get(suffix_of(url)):
            return bool(first_line.match(file.read(_LONGEST_FIRST_LINE)))
        try:
            schema = pq.read_schema(file)
        except pa.ArrowInvalid:
            return False
    return (
        bool(_PARQUET_NAMES.fullmatch(",".join(schema.names).encode()))
        and schema.field("probabilities").type == pa.list_(pa.float32())
        and not schema.metadata  # pandas and Spark leave some, in a copy that a user has edited
    )


def suffix_of(url: str) -> str:
    return f".{url.rpartition('.')[2].lower()}"


class _Marker(Document):
    format: int = 1
    parts: dict[str, int]  # the size of each, by name


@dataclass(frozen=True)
class Destination:
    """A file of predictions, or a folder of Parquet parts."""

    url: str
    is_folder: bool

    @property
    def folder(self) -> str:
        """The folder that is written to."""
        return self.url if self.is_folder else self.url.rpartition("/")[0]

    def part(self, number: int) -> str:
        return f"{self.url}/part-{number:06d}.parquet"


def destination_of(out: str) -> Destination:
    """Interpret `--out`. Refuses a file of an unknown kind, and a folder that holds anything but predictions."""
    suffix = re.search(r"\.[A-Za-z]\w*$", out)
    filesystem, path = files.locate(out)
    is_stream = not out or (not suffix and filesystem.exists(path) and not filesystem.isdir(path))
    if is_stream or (suffix and suffix[0].lower() not in SUFFIXES):
        raise InputError(
            f"{out}: predictions are written as {', '.join(SUFFIXES)}, or to a folder (end its name with /)"
        )
    url = files.absolute(out)
    if not suffix:
        _earlier_files(url)
    elif filesystem.isdir(path):
        raise InputError(f"{out} is a folder; to write Parquet parts to it, end its name with /")
    return Destination(url, is_folder=not suffix)


@contextmanager
def drafting(destination: Destination) -> Iterator[Destination]:
    """Give the place to write to. What is written there reaches the destination whole, if the block succeeds."""
    if not destination.is_folder:
        with replacing_file(destination.url) as draft:
            yield Destination(draft, is_folder=False)
        return
    names = "|".join([_PART_NAME, re.escape(MARKER), re.escape(INCOMPLETE)])
    with replacing_folder(destination.url, names, lambda: _earlier_files(destination.url)) as draft:
        yield Destination(draft, is_folder=True)
        parts = {name: size for name, size in files.sizes_in(draft).items() if re.fullmatch(_PART_NAME, name)}
        DocumentFolder(draft).write(MARKER, _Marker(parts=dict(sorted(parts.items()))))


def _earlier_files(url: str) -> list[str]:
    """List what an earlier prediction wrote to a folder. Refuses a folder with any other file that is not hidden."""
    sizes = {name: size for name, size in files.sizes_in(url).items() if not name.startswith(".")}
    marker = DocumentFolder(url).read_if_whole(MARKER, _Marker) if MARKER in sizes and INCOMPLETE not in sizes else None
    for name in sorted(sizes.keys() - {MARKER, INCOMPLETE}):
        if marker:
            is_ours = marker.parts.get(name) == sizes[name]
        else:  # half a folder has no marker to go by, nor has one of release 0.1.0
            is_ours = bool(re.fullmatch(_PART_NAME, name)) and holds_predictions(f"{url}/{name}")
        if not is_ours:
            raise InputError(
                f"{files.shown(url)} holds other files, such as {name}; give the predictions a folder of their own"
            )
    return list(sizes)

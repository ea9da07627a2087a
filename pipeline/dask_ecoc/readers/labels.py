"""Labels as exact text, whatever type they came in: one string a row, or with `multi_label` a list of them."""

import ast
import re
import warnings
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.readers.arrow_types import is_list, is_string, lengths_of, lists_of, mask_of, plain
from dask_ecoc.readers.faults import BadRowError, Faults, shown
from dask_ecoc.readers.limits import MAX_LABEL_LENGTH, MAX_LABELS_A_ROW
from dask_ecoc.settings.reading import ReadOptions

LABEL_LISTS = pa.list_(pa.string())

_NUMBER = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_EXACT_INTEGERS = {16: 2**11, 32: 2**24, 64: 2**53}  # by a float's width in bits
_MARKS = ["0", "1", "0.0", "1.0", "0.", "1.", "false", "true", "f", "t", "no", "yes"]  # of indicators, in pairs
_LEAST_INDICATORS = 3

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LITERAL = rf"{_QUOTED}|-?\d+(?:\.\d*)?(?![\w.])|(?i:true|false)\b"
_ITEM = re.compile(rf"(?:np\.\w+\(|u)?({_LITERAL})\)?|(?:null|NULL|None|nan|NA)\b")  # as in np.int64(3)
_PRINTED = re.compile(rf"(?:c\(|[\[({{])\s*(?:(?:{_ITEM.pattern})(?:\s*,\s*|\s+|(?=[\])}}])))*[\])}}]")
_ENCLOSED = re.compile(r"""\[((?:"[^"]*"|[^\[\]]|\[[^\[\]]*\])*+)\]|\{((?:"[^"]*"|[^{}])*+)\}""")
_WRAPPED = re.compile(  # by NumPy, PyTorch or Python; or by Scala
    r"(?:array|tensor|frozenset)\(([\[{].*[\]}])(?:,\s*\w+=[^=]+)*\)|(?:WrappedArray|ArraySeq|List)\((.*)\)", re.DOTALL
)
_ONE_BRACKETED = re.compile(r"(c?\(|[\[{])-?[\d.]+[\])}]")


@dataclass(frozen=True)
class LabelForm:
    """How a column writes its labels, as its first rows show, so that a cell means the same in every row."""

    options: ReadOptions
    enclosed: bool = False  # each cell is a list in brackets, whereas otherwise brackets are part of a label
    indicators: int = 0  # the length of the lists, if they are of 0 and 1

    @classmethod
    def of(cls, first: pa.Array, options: ReadOptions) -> Self:
        form = cls(options)
        first = plain(first)
        if options.splits_labels and is_string(first.type):
            cells = [_unwrapped(cell) for cell in first.drop_null().unique().to_pylist() if cell.strip()]
            separator = options.label_separator or ","
            lists = all(_ENCLOSED.fullmatch(cell) or _PRINTED.fullmatch(cell) for cell in cells)
            splits = separator == "," or any(separator in cell or _PRINTED.fullmatch(cell) for cell in cells)
            form = cls(options, enclosed=lists and splits)
            first = Faults(len(first)).distinct(form.split, first, LABEL_LISTS)
        if not is_list(first.type) or pa.types.is_nested(first.type.value_type):
            return form
        lists = first.drop_null()
        widths, marks = np.unique(lengths_of(lists)), marks_of(lists.flatten())
        if len(widths) != 1 or not len(marks) or (marks < 0).any():
            return form
        has_repeats = widths[0] > 2 or (widths[0] == 2 and (marks[::2] == marks[1::2]).any())  # which labels have not
        return replace(form, indicators=int(widths[0]) * bool(has_repeats))

    def read(self, column: pa.Array, faults: Faults, missing: str) -> pa.Array:
        """Convert labels of any Arrow type. `missing` is the fault of a row without one, where that is a fault."""
        column = plain(column)
        if self.options.splits_labels and is_string(column.type):
            column = faults.distinct(self.split, column, LABEL_LISTS)
        if self.indicators and is_list(column.type):
            lists, fits = column, lengths_of(column) == self.indicators
            marks = np.full((len(column), self.indicators), -1)
            marks[fits] = marks_of(column.filter(fits).flatten()).reshape(-1, self.indicators)
            wrong = (marks < 0).any(axis=1) & mask_of(column.is_valid())
            faults.add(wrong, lambda row: f"{shown(lists[row].as_py())} is not {self.indicators} zeros and ones")
            column = marked(marks == 1, pa.array(range(self.indicators)))
        if self.options.multi_label:
            return label_lists(column, faults)
        labels = label_strings(column, faults, first_label=self.options.first_label)
        check_labels(labels, faults, missing)
        return labels

    def split(self, cell: str) -> list[str]:
        """Split a cell. It needs no separator if it holds one label, or a list as Python, NumPy, R or JSON writes."""
        cell = _unwrapped(cell)
        is_postgres = self.enclosed and cell.startswith("{")  # which quotes any label that has a comma
        separator = self.options.label_separator or ("," if is_postgres else None)
        if cell in ("", "set()", "character(0)"):
            return []
        is_one = _ONE_BRACKETED.fullmatch(cell) and (cell[0] == "(" or not self.enclosed)
        if _PRINTED.fullmatch(cell) and not is_one:
            return [_unquoted(item) for item in _ITEM.findall(cell) if item]
        if re.match(r"""\[?\s*\{\s*(['"])\w+\1\s*:""", cell):
            raise BadRowError(f"{shown(cell)} holds objects; give a list of their names alone")
        if separator is None:
            if found := re.search(r"[,;|\n]", cell):
                raise BadRowError(
                    f"{shown(cell)} may be one label or several; give --label-separator {shown(found[0])} to split "
                    "it, or a separator that no label has to keep it whole"
                )
            return [cell]
        is_enclosed = (self.enclosed or separator in cell) and _ENCLOSED.fullmatch(cell)  # as SQL and Spark print
        mark = r"\s" if separator == " " else re.escape(separator)
        pieces = re.findall(
            rf"(?:\s*({_QUOTED})\s*|(.*?))(?:{mark}|\Z)", cell[1:-1] if is_enclosed else cell, re.DOTALL
        )
        items = (_unquoted(quoted) if is_enclosed or separator in quoted else quoted for quoted, _ in pieces)
        bare = ("" if is_enclosed and each.strip() in ("NULL", "null") else each.strip() for _, each in pieces)
        return list(filter(None, (item or other for item, other in zip(items, bare))))


def _unwrapped(cell: str) -> str:
    """Give a list without the name of its type around it."""
    found = _WRAPPED.fullmatch(cell := cell.strip())
    return (found[1] or f"[{found[2]}]") if found else cell


def _unquoted(item: str) -> str:
    if not item.startswith(("'", '"')):
        return item
    if "\\" not in item:
        return item[1:-1]
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            text: str = ast.literal_eval(item.replace("\\/", "/"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON writes an emoji as two escapes
    except (SyntaxError, ValueError):
        raise BadRowError(f"the label {shown(item)} has a broken escape") from None


def marks_of(column: pa.Array) -> Array:
    """Read indicators as 0 and 1. Anything else is -1."""
    cells = pc.ascii_lower(as_strings(column, "a column of labels"))
    places = pc.index_in(cells, pa.array(_MARKS)).fill_null(-1).to_numpy()
    return np.where(places < 0, -1, places % 2)


def are_marks(column: pa.Array) -> bool:
    """Whether a column has indicators, and nothing else but gaps."""
    marks = marks_of(column)[mask_of(pc.not_equal(as_strings(column, "a column of labels"), ""))]
    return bool(len(marks)) and marks.min() >= 0


def marked(marks: Array, labels: pa.Array) -> pa.Array:
    """List the labels of the columns in which each row is true."""
    return lists_of(np.count_nonzero(marks, axis=1), labels.take(marks.nonzero()[1]))


def class_id(token: bytes) -> str:
    """One spelling for a whole number, so that +1, 1.0 and 1e0 are one class. No float is involved."""
    if len(token) > MAX_LABEL_LENGTH:
        raise BadRowError(_too_long(len(token)))
    if token.isdigit():
        return (token.lstrip(b"0") or b"0").decode()
    if _NUMBER.fullmatch(token) and (number := Decimal(token.decode())) == int(number):
        return str(int(number))
    raise BadRowError(_not_class_id(token))


def as_strings(column: pa.Array, name: str) -> pa.Array:
    try:
        strings = plain(column).cast(pa.string())
        strings.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{name} has type {column.type}, and cannot be read as UTF-8 text") from error
    return strings


def label_strings(column: pa.Array, faults: Faults, *, first_label: bool = False) -> pa.Array:
    """Convert labels of any Arrow type to strings, null where there is none."""
    column = plain(column)
    if is_list(column.type):
        lists, lengths = column, lengths_of(column)
        if not first_label:
            faults.add(lengths > 1, lambda row: several_labels(lists[row].as_py()))
        column = lists.flatten().take(pa.array(np.cumsum(lengths) - lengths, mask=lengths == 0))
    if pa.types.is_floating(column.type):
        numbers = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        fractional = ~np.isnan(numbers) & (numbers != np.floor(numbers))
        rounded = np.abs(numbers) > _EXACT_INTEGERS[column.type.bit_width]
        faults.add(fractional, lambda row: _not_class_id(numbers[row]))
        faults.add(rounded, lambda row: f"label {numbers[row]} is too large for a float to be exact; use integers")
        unusable = np.isnan(numbers) | fractional | rounded
        column = pa.array(np.where(unusable, 0, numbers).astype(np.int64), mask=unusable)
    elif pa.types.is_decimal(column.type):
        column = pa.array(faults.each(lambda number: class_id(f"{number:f}".encode()), column.to_pylist()), pa.string())
    return as_strings(column, "the label column")


def check_labels(labels: pa.Array, faults: Faults, missing: str) -> None:
    """Mark the rows whose label is missing or too long."""
    lengths = pc.utf8_length(labels).fill_null(0).to_numpy()
    faults.add(lengths == 0, lambda _: missing)
    faults.add(lengths > MAX_LABEL_LENGTH, lambda row: _too_long(lengths[row]))


def label_lists(column: pa.Array, faults: Faults) -> pa.Array:
    """Give each row's distinct labels as strings, in order. Null and empty ones are left out."""
    column = plain(column)
    lengths = lengths_of(column) if is_list(column.type) else np.ones(len(column), int)
    items = column.flatten() if is_list(column.type) else column
    item_faults = Faults(len(items))
    strings = label_strings(items, item_faults)
    is_label = mask_of(pc.not_equal(strings, ""))
    check_labels(pc.if_else(is_label, strings, "none"), item_faults, "")
    faults.add_entries(item_faults.bad, offsets_of(lengths), item_faults.cause)

    labels = strings.filter(is_label)
    names = labels.unique().sort()
    is_binary = len(names) == 2 and names.to_pylist() in (["0", "1"], ["false", "true"])
    if is_binary and len(lengths) > 1 and _LEAST_INDICATORS <= lengths.min() == lengths.max():
        raise InputError(
            f"each row's labels are {lengths[0]} zeros and ones, which seem to mark the labels that it has; "
            "list those labels, or their numbers, instead"
        )
    owners = np.arange(len(column)).repeat(lengths)[is_label]
    keys = np.unique(owners * len(names) + pc.index_in(labels, names).to_numpy())
    owners, numbers = np.divmod(keys, max(len(names), 1))
    counts = np.bincount(owners, minlength=len(column))
    faults.add(
        counts > MAX_LABELS_A_ROW, lambda row: f"{counts[row]:,} labels are above the limit of {MAX_LABELS_A_ROW:,}"
    )
    return lists_of(counts, names.take(numbers))


def several_labels(labels: object) -> str:
    return f"several labels, {shown(labels)}; --multi-label learns them all, and --first-label keeps the first"


def _not_class_id(label: object) -> str:
    return f"label {shown(label)} is not a class id, which is a whole number"


def _too_long(length: int) -> str:
    return f"a label of {length} characters is above the limit of {MAX_LABEL_LENGTH}"

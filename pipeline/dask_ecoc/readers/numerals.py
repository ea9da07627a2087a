"""Numbers as people and programs write them: 1.5, 1,5, 1,234.5, 1 234,5, $1.50, (1.5), 15%, [1.5, 2]."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse, islice, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.readers.arrow_types import Kind, lengths_of, mask_of, seconds_of
from dask_ecoc.readers.faults import BadRowError, Faults, shown
from dask_ecoc.settings.reading import Form

_SPACERS = " '\u2019\u00a0\u202f"
_MINUS_SIGN = "\u2212"
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n", "-", "?"}
_CURRENCY = re.compile(r"^([-+(]?)[$€£¥]\s*|\s*[$€£¥]$")
_ACCOUNTING_NEGATIVE = re.compile(r"^\((.+)\)$|^(.+)-$")
_DATE_START = re.compile(r"\s*\d{4}-\d\d-\d\d")
_TELLING_CELLS = 20
# Wider than what is accepted, so that a column of misspelled numbers is refused and not passed over as text.
_NUMBER_LIKE = re.compile(rf"[-+({_MINUS_SIGN}$€£¥ ]*[.,]?\d[\d.,{_SPACERS}]*([eE][-+]?\d+)?[-)%$€£¥ ]*")
_OPENING, _CLOSING = r"(?:[\w.]+\(|c)?[\[({]{1,3}", r"[\])}]{1,3}(?:,\s*\w+=.+\))?"  # tensor([[1]], device='cpu')
_WRAPPER = r"np\.\w+\("  # NumPy prints np.float32(0.5)
_INSIDE = rf"(?:[-+\d.,;:e\s\"'\[\])]|{_WRAPPER}|nan?|null|none|inf)"
_VECTOR_LIKE = re.compile(  # wider than what is accepted too; the start of a long one is enough
    rf"{_OPENING}(?:{_INSIDE}{{200}}|{_INSIDE}*{_CLOSING}(?:/\d+)?$)"
    r"|(?:-?\d++\.\d++(?:e[-+]?\d+)?(?:[\s,;|]++|$)){2}[-+\d.e\s,;|]*+$"
)


def _grammar(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{grouping}{_SPACERS}]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", "," + _SPACERS), ",": str.maketrans(",", ".", "." + _SPACERS)}


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or one of the usual ways of saying that a number is unknown."""
    return cell.strip().lower() in _MISSING


def kind_of_cells(cells: Iterable[str | None]) -> Kind:
    """Say what a column holds. It is numeric if most of it is; its other cells are then faults, not text."""
    present = [cell for cell in (cell.strip().lower() for cell in cells if cell) if cell not in _MISSING]
    if not present:
        return "empty"
    if 2 * sum(bool(_VECTOR_LIKE.match(cell)) and not _readings(cell) for cell in present) >= len(present):
        return "vector"
    numbers = sum(cell in _TRUTH_VALUES or bool(_NUMBER_LIKE.fullmatch(cell)) for cell in present)
    return "number" if 2 * numbers >= len(present) else "text"


def form_of_cells(cells: Iterable[str | None]) -> Form | None:
    """Say whether most of a column's first values are dates, unless it has no value."""
    first = list(islice(filterfalse(is_missing, filter(None, cells)), _TELLING_CELLS))
    dates = sum(bool(_DATE_START.match(cell)) for cell in first)
    return None if not first else "date" if 2 * dates > len(first) else "number"


def evident_mark(cells: Iterable[str], usual: str | None) -> str | None:
    """The decimal mark that some cells prove and none contradicts; `usual` if they prove nothing."""
    readings = (_readings(cell.strip()) for cell in cells if "," in cell or "." in cell)
    proven = {mark for reading in readings if len(reading) == 1 for mark in reading}
    return usual if not proven else proven.pop() if len(proven) == 1 else None


def parse_numbers(cells: pa.Array, mark: str | None, title: str, faults: Faults, dated: bool | None = None) -> Array:
    """Read strings as float64, or NaN where missing. With no decimal `mark`, each cell must leave no doubt by itself.

    `dated` says whether the column holds dates. If that is unknown, it does if all these cells are dates.
    """
    if mark == "." and not dated:
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        with suppress(pa.ArrowInvalid):
            return _without_missing(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    if dated is not False and (seconds := _dates_as_seconds(cells)) is not None:
        return seconds
    parse = _parse_date if dated else lambda cell: parse_number(cell.strip(), mark)
    return faults.distinct(parse, cells, pa.float64(), title).to_numpy(zero_copy_only=False)


def parse_vectors(cells: pa.Array, title: str, faults: Faults) -> pa.Array:
    """Read vectors as Python, NumPy, JSON or a database prints them: [1, 2], [1. 2.], {1,2}, array([1, 2]) or 1 2."""
    cells = _without_missing(pc.utf8_trim_whitespace(cells))
    is_vector = mask_of(pc.match_substring_regex(cells, rf"(?s)^({_OPENING}.*{_CLOSING}|[-+.\d].*)$"))
    faults.add(mask_of(cells.is_valid()) & ~is_vector, lambda row: f"{title}: {shown(cells[row])} is not a vector")
    inside = pc.replace_substring_regex(cells, rf"^{_OPENING}|{_CLOSING}$|{_WRAPPER}|[)\"']", "")
    for separator in ",;|":
        inside = pc.replace_substring(inside, separator, " ")
    lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(inside))
    is_entry = mask_of(pc.not_equal(lists.flatten(), ""))  # an empty vector splits into one empty string
    offsets = offsets_of(is_entry)[offsets_of(lengths_of(lists))]
    own = Faults(int(offsets[-1]))
    numbers = parse_numbers(lists.flatten().filter(is_entry), ".", title, own, dated=False)
    faults.add_entries(own.bad, offsets, own.cause)
    return pa.LargeListArray.from_arrays(offsets, numbers, mask=pa.array(~is_vector))


def _without_missing(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(sorted(_MISSING))), None, cells)


def _dates_as_seconds(cells: pa.Array) -> Array | None:
    """Read a column that holds only ISO 8601 dates or times. One date among numbers is a fault, and gives None."""
    for unit, zone in product(("us", "ns"), (None, "UTC")):  # without and with an offset
        with suppress(pa.ArrowInvalid):
            return seconds_of(_without_missing(cells).cast(pa.timestamp(unit, zone)))
    return None


def _parse_date(cell: str) -> float:
    seconds = _dates_as_seconds(pa.array([cell]))
    if seconds is None:
        raise BadRowError(f"{shown(cell)} is not a date or time in ISO 8601, as the column's other values are")
    return float(seconds[0])


def parse_number(cell: str, mark: str | None) -> float:
    if is_missing(cell):
        return np.nan
    if cell.lower() in _TRUTH_VALUES:
        return _TRUTH_VALUES[cell.lower()]
    readings = _readings(cell)
    if not readings:
        raise BadRowError(f"{shown(cell)} is not a number")
    if mark in readings:
        return readings[mark]
    if mark is not None:
        raise BadRowError(f"{shown(cell)} does not have the decimal mark {mark!r}; see --decimal")
    if len(set(readings.values())) > 1:
        raise BadRowError(f"{shown(cell)} may be a fraction or thousands; give the decimal mark with --decimal")
    return next(iter(readings.values()))


def _readings(cell: str) -> dict[str, float]:
    """The value under each decimal mark with which the cell is a number."""
    cell = _ACCOUNTING_NEGATIVE.sub(r"-\1\2", _CURRENCY.sub(r"\1", cell.replace(_MINUS_SIGN, "-"), count=1))
    cell, divisor = (cell[:-1].rstrip(), 100) if cell.endswith("%") else (cell, 1)
    marks = (mark for mark in ".," if _GRAMMARS[mark].fullmatch(cell))
    return {mark: float(cell.translate(_TO_PYTHON[mark])) / divisor for mark in marks}

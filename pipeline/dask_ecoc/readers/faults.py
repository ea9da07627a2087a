"""Bad rows of one batch, gathered from whole-column checks so that the earliest is the one reported."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array

_SHOWN_LENGTH = 60
_LISTED_NAMES = 12


class BadRowError(Exception):
    """Why one row cannot be read. The reader that catches it knows where the row is."""


class Faults:
    """Which rows are bad. Causes are worded only for the few rows that a user is shown."""

    def __init__(self, rows: int) -> None:
        self.bad = np.zeros(rows, bool)
        self._checks: list[tuple[Array, Callable[[int], str]]] = []
        self._causes: dict[int, str] = {}

    def add(self, mask: Array, cause: Callable[[int], str]) -> None:
        """Mark the rows where `mask` is true; `cause` words the fault of one of them."""
        if mask.any():
            self.bad |= mask
            self._checks.append((mask, cause))

    def add_entries(self, mask: Array, offsets: Array, cause: Callable[[int], str]) -> None:
        """The same for entries of lists that start at `offsets`; `cause` is given the row's first bad entry."""
        if not mask.any():
            return
        entries = np.flatnonzero(mask)
        rows = np.zeros_like(self.bad)
        rows[np.searchsorted(offsets, entries, side="right") - 1] = True
        self.add(rows, lambda row: cause(int(entries[np.searchsorted(entries, offsets[row])])))

    def add_row(self, row: int, cause: str) -> None:
        self.bad[row] = True
        self._causes.setdefault(row, cause)

    def each(self, convert: Callable[[Any], Any], values: Iterable[Any], title: str = "") -> list[Any]:
        """Convert each row's value. None stays, and also stands for a value for which `convert` raises BadRowError."""
        converted = []
        for row, value in enumerate(values):
            try:
                converted.append(None if value is None else convert(value))
            except BadRowError as fault:
                converted.append(None)
                self.add_row(row, f"{title}: {fault}" if title else str(fault))
        return converted

    def distinct(self, convert: Callable[[str], Any], cells: pa.Array, kind: pa.DataType, title: str = "") -> pa.Array:
        """The same for cells of text, which repeat, so that each distinct one is converted once."""
        encoded = cells.fill_null("").dictionary_encode()
        which = encoded.indices.to_numpy()
        own = Faults(len(encoded.dictionary))
        converted = pa.array(own.each(convert, encoded.dictionary.to_pylist(), title), kind)
        self.add(own.bad[which], lambda row: own.cause(which[row]))
        return converted.take(which)

    def cause(self, row: int) -> str:
        return self._causes.get(row) or next(cause(row) for mask, cause in self._checks if mask[row])

    def refuse_any(self) -> None:
        """Raise for the first bad row of those from memory, which Python counts from 0."""
        if self.bad.any():
            row = int(self.bad.argmax())
            raise InputError(f"row {row}: {self.cause(row)}")


def shown(value: object) -> str:
    """A value as messages quote it: short, and without control characters."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return repr(text[:_SHOWN_LENGTH] + "..." * (len(text) > _SHOWN_LENGTH))


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def listed(names: Sequence[str]) -> str:
    more = len(names) - _LISTED_NAMES
    quoted = (shown(name.strip() or "(unnamed)") for name in names[:_LISTED_NAMES])
    return ", ".join(quoted) + f" and {more} more" * (more > 0)

"""Bad rows of one batch, gathered from whole-column checks so that the earliest is the one reported."""

from collections.abc import Callable

import numpy as np

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array

_SHOWN_LENGTH = 60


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
    return f"{number} {one if number == 1 else many or one + 's'}"


def several_labels(labels: object) -> str:
    return f"several labels, {shown(labels)}; --multi-label learns them all, and --first-label keeps the first"

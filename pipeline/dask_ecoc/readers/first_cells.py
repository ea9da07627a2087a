"""What the first rows of a CSV or TSV file say about its columns. They alone decide, so all its blocks agree."""

from collections.abc import Iterator
from functools import cache
from itertools import chain

from dask_ecoc.readers.dialect import Dialect
from dask_ecoc.readers.numerals import evident_mark, holds_dates, kind_of_cells
from dask_ecoc.readers.sources import Kind


class FirstCells:
    """The first cells of each column. Answers are remembered, since finding them can take longer than a small block."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.positions = {name: position for position, name in enumerate(dialect.header)}
        self.kind_of = cache(self._kind_of)
        self.decimal_mark = cache(self._decimal_mark)

    def dated(self, names: tuple[str, ...]) -> dict[str, bool | None]:
        """Say of each column whether it holds dates, or None if it starts empty."""
        return {name: holds_dates(self._cells(name)) for name in names}

    def _cells(self, name: str) -> Iterator[str]:
        position = self.positions[name]
        return (row[position] for row in self.dialect.first_rows if len(row) > position)

    def _kind_of(self, name: str) -> Kind:
        return kind_of_cells(self._cells(name)) if self.dialect.first_rows else "text"

    def _decimal_mark(self, names: tuple[str, ...]) -> str | None:
        cells = list(chain.from_iterable(map(self._cells, names)))
        is_doubtful = self.dialect.delimiter == ";" or any("," in cell for cell in cells)
        return evident_mark(cells, None if is_doubtful else ".")

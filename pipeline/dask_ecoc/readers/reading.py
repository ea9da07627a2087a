"""A block, and what every reader needs while it reads one."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.archives import Entrance
from dask_ecoc.readers.rows import KEPT, Batch, ReadReport
from dask_ecoc.readers.sources import Source, open_source
from dask_ecoc.settings.reading import Format, ReadOptions
from dask_ecoc.storage.files import File

BATCH_BYTES = 2**22  # of input at a time; parsed rows can be a few times larger
_SKIPPED_EXAMPLES = 10
_WITHOUT_LINES = ("parquet", "arrow", "json", "npy")
_MAX_RECOUNTED_BYTES = 2**30  # beyond this, numbering every block's skipped lines would take quadratic time


@dataclass(frozen=True)
class Survey:
    """What a pass over all of a file's text has found for one block, which starts and ends with a row."""

    lines_before: int
    crc_before: int  # the CRC-32 of the text up to the block's start
    crc_after: int  # and up to its end
    text_bytes: int  # of the whole file
    entrances: tuple[Entrance, ...]  # if it is compressed


@dataclass(frozen=True)
class Block:
    """A part of a file that can be read by itself.

    The range counts bytes of decompressed text (the block has the lines that start in it), row groups in Parquet,
    and rows in .npy. A `stop` of None is the end of the file.
    """

    source: Source
    format: Format
    start: int = 0
    stop: int | None = None
    survey: Survey | None = None

    @property
    def ends_text(self) -> bool:
        """Whether this is the last block of a text file."""
        return self.stop in (None, self.survey.text_bytes if self.survey else self.source.size)

    @property
    def kept(self) -> list[File]:
        """The work files that reading it needs."""
        return [each.kept for each in self.survey.entrances if each.kept] if self.survey else []


@dataclass(frozen=True)
class Carried:
    """Columns that are passed on as they are, in place of features. A file need not have them."""

    texts: tuple[str, ...]
    labels: tuple[str, ...]  # that are spelled as labels are

    @property
    def names(self) -> tuple[str, ...]:
        return self.texts + self.labels


@dataclass
class Reading:
    """One pass over a block: numbers its rows, and refuses or skips the bad ones."""

    block: Block
    options: ReadOptions
    report: ReadReport
    labelled: bool
    carried: Carried | None = None
    rows: int = 0
    maybe_numeric: list[str] = field(default_factory=list)  # columns that hold numbers, or nothing in the first rows

    @property
    def lists_labels(self) -> bool:
        """Whether each row gets a list of labels."""
        return self.labelled and self.options.multi_label

    def error(self, cause: str, line: int | None = None) -> InputError:
        """Make the error for a fault that skipping rows cannot mend. Lines count from 0 at the start of the block."""
        return InputError(f"{self.block.source.name if line is None else self.place(line)}: {cause}")

    def warn(self, message: str) -> None:
        warning = f"{self.block.source.name}: {message}"
        if warning not in self.report.warnings:
            self.report.warnings.append(warning)

    def place(self, number: int) -> str:
        """Where a line (counted from 0 in the block) or a row of a file without lines (from 0 in the file) is."""
        name = self.block.source.name
        if self.block.format in _WITHOUT_LINES:
            return f"{name}, row {number + 1}"
        if self.options.skip_bad_rows and not self.block.survey and self.block.start > _MAX_RECOUNTED_BYTES:
            return f"{name}, line {number + 1} of those from byte {self.block.start}"
        return f"{name}, line {self._lines_before + number + 1}"

    @cached_property
    def folder_label(self) -> str | None:
        """The label that a partition gives to rows without their own, in a format that has no columns."""
        wanted = self.options.label_column.strip().casefold()
        labels = [each.value for each in self.block.source.partitions if each.name.strip().casefold() == wanted]
        return labels[-1] if labels else None

    def finish(self, batch: Batch, numbers: Array) -> pa.Table:
        """The batch's good rows; `numbers` are the places of all its rows."""
        bad = np.flatnonzero(batch.faults.bad)
        messages = (f"{self.place(numbers[row])}: {batch.faults.cause(row)}" for row in map(int, bad))
        if len(bad) and not self.options.skip_bad_rows:
            raise InputError(f"{next(messages)} (--skip-bad-rows skips such rows)")
        self.report.skipped_examples += islice(messages, max(_SKIPPED_EXAMPLES - len(self.report.skipped_examples), 0))
        self.report.skipped += len(bad)
        if self.carried:
            batch.carried["line"] = pa.array(numbers, pa.int64())
        if self.options.locates_rows:
            before = 0 if self.block.format in _WITHOUT_LINES else self._lines_before
            batch.carried["file"] = pa.repeat(self.block.source.name, len(numbers))
            batch.carried["line"] = pa.array(before + np.asarray(numbers, np.int64) + 1)
        for name in self.options.columns_to_keep:
            if KEPT + name.strip() not in batch.carried:
                batch.carried[KEPT + name.strip()] = self._only_column(name, batch)
        table = batch.table(self.rows)
        self.rows += len(table)
        return table

    def _only_column(self, name: str, batch: Batch) -> pa.Array:
        """Give a column to keep from a format that has none, but in which `text` can only mean one thing."""
        if name.strip().casefold() != "text" or batch.text is None:
            raise self.error(f"the {self.block.format} format has no columns for --keep-columns to keep")
        return batch.text

    @cached_property
    def _lines_before(self) -> int:
        """Counted only when a message needs it, so that clean blocks never read each other's bytes."""
        if self.block.survey:
            return self.block.survey.lines_before
        if self.block.start == 0:
            return 0
        lines = 1  # the line that holds byte start - 1 is an earlier block's
        remaining = self.block.start - 1
        with open_source(self.block.source) as file:
            while remaining and (piece := file.read(min(remaining, BATCH_BYTES))):
                lines += piece.count(b"\n")
                remaining -= len(piece)
        return lines

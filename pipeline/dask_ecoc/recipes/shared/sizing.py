"""How large the recipes let their tables grow, and what they share in estimating memory and in meeting `max_size`.

docs/sizing.md holds the estimates against runs.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.errors import LimitError
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.checking import shown_size
from dask_ecoc.storage.files import File

SHARD_COPIES = 3  # held while one is decoded
MOST_OWN_ROWS = 2000  # that a class's profile and expert learn from; a larger class gives a sample
BLOCK_VALUES = 6 << 20  # of the rows of one block of classes
LEAST_TABLE_ENTRIES = 1 << 21  # a smaller table of profiles is not worth pruning
MOST_ENTRIES_A_CLASS = (1 << 16) - 1  # so that a place in a profile has 16 bits

_SPARSE_SHARD_BYTES = 32 << 20
_TABLE_ENTRIES = 1 << 26  # shared equally between the classes, but each may have _ENTRIES_A_CLASS
_ENTRIES_A_CLASS = 2048
_WHOLE_ROW = 40  # values; a row this short, such as a name, needs every one of them
_WORDS_SHARE, _MOST_FOR_WORDS = 0.6, 56  # words and their pairs repeat each other less than character n-grams do
_LONG_ROW_SHARE = 0.15
_LABELLED_ROW_SHARE = 0.1
_BLOCK_BYTES_A_VALUE = 44
_RECORD_BYTES = 48_000  # set aside for model.json, less its column names, and for run.json


def entries_a_row(shape: Shape) -> float:
    """The entries that the table of profiles may have for each row of a class, by the rows' mean length."""
    row_values = shape.values / shape.rows
    least = min(max(_WORDS_SHARE * shape.words_a_row, _WHOLE_ROW), _MOST_FOR_WORDS)
    if shape.multi_label:  # each label answers for only a part of its row
        return max(least / 2, _LABELLED_ROW_SHARE * row_values / max(shape.labels_a_row, 1))
    return max(least, _LONG_ROW_SHARE * row_values)


def most_entries_a_class(classes: int) -> int:
    return min(max(_TABLE_ENTRIES // classes, _ENTRIES_A_CLASS), MOST_ENTRIES_A_CLASS)


def sparse_shard_bytes(shape: Shape) -> int:
    """The memory that reading one sparse shard takes."""
    return SHARD_COPIES * min(8 * shape.values, _SPARSE_SHARD_BYTES)


def block_bytes(shape: Shape) -> int:
    """The memory of a task that learns the profiles or the experts of a block of classes."""
    return _BLOCK_BYTES_A_VALUE * min(int(shape.values * shape.labels_a_row), BLOCK_VALUES)


def profile_entries(shape: Shape) -> int:
    """Estimate the entries of the pruned table. Further rows of a class bring ever fewer new features."""
    row_values = shape.values / shape.rows
    memberships = shape.rows * shape.labels_a_row
    a_class = min(
        row_values * (memberships / shape.classes) ** 0.85, shape.features, most_entries_a_class(shape.classes)
    )
    return int(min(shape.classes * a_class, max(entries_a_row(shape) * memberships, LEAST_TABLE_ENTRIES)))


def folder_bytes(data: Data, parts: Iterable[File]) -> int:
    """The most that a model's folder takes, with these parts after its first ones."""
    files = [*data.first_parts.values(), *parts, *filter(None, [data.repeats])]
    return _RECORD_BYTES + data.fact_bytes + sum(file.size for file in files)


def require_size(limit: int, least: int) -> None:
    """Refuse a limit that is below the smallest model of these rows."""
    if limit < least:
        raise LimitError(
            f"no model of these rows fits in a max_size of {shown_size(limit)}; the least is {shown_size(least)}"
        )


@dataclass(frozen=True)
class SizeCost:
    """A model that was cut to fit, beside the one that the same run would have given without a limit."""

    bytes: int
    unlimited_bytes: int
    top1: float | None  # on validation rows, if there are any
    unlimited_top1: float | None

    def report(self, runner: Runner) -> dict[str, Any]:
        """Tell the user, and give the facts to save with the model."""
        sizes = f"max_size cut the model from {shown_size(self.unlimited_bytes)} to {shown_size(self.bytes)}"
        if self.top1 is None or self.unlimited_top1 is None:
            runner.note(f"{sizes}; there are no validation rows to measure the cost on")
        else:
            runner.note(f"{sizes}; top-1 on validation rows went from {self.unlimited_top1:.1%} to {self.top1:.1%}")
        return {"size_cost": asdict(self)}

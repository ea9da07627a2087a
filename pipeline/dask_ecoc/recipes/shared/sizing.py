"""How large the sparse recipes let their tables grow, and what their memory estimates have in common.

docs/sizing.md holds the estimates against runs.
"""

from dask_ecoc.dataset.data import Shape

SHARD_COPIES = 3  # held while one is decoded
MOST_OWN_ROWS = 2000  # that a class's profile and expert learn from; a larger class gives a sample
BLOCK_VALUES = 6 << 20  # of the rows of one block of classes
LEAST_TABLE_ENTRIES = 1 << 21  # a smaller table of profiles is not worth pruning
MOST_ENTRIES_A_CLASS = (1 << 16) - 1  # so that a place in a profile has 16 bits

_SPARSE_SHARD_BYTES = 32 << 20
_TABLE_ENTRIES = 1 << 26  # shared equally between the classes, but each may have _ENTRIES_A_CLASS
_ENTRIES_A_CLASS = 2048
_WHOLE_ROW = 40  # values; a row this short, such as a name, needs every one of them
_LONG_ROW_SHARE = 0.15
_LABELLED_ROW_SHARE = 0.1
_BLOCK_BYTES_A_VALUE = 44


def entries_a_row(shape: Shape) -> float:
    """The entries that the table of profiles may have for each row of a class, by the rows' mean length."""
    row_values = shape.values / shape.rows
    if shape.multi_label:  # each label answers for only a part of its row
        return max(_WHOLE_ROW / 2, _LABELLED_ROW_SHARE * row_values / max(shape.labels_a_row, 1))
    return max(_WHOLE_ROW, _LONG_ROW_SHARE * row_values)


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

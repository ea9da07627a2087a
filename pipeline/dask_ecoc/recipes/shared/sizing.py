"""What the memory estimates of the recipes have in common. docs/sizing.md holds the estimates against runs.

A stage that can be cut into smaller tasks is estimated at its smallest, because it is cut to fit the workers.
"""

from dask_ecoc.dataset.data import Shape

SHARD_COPIES = 3  # held while one is decoded

_SPARSE_SHARD_BYTES = 32 << 20
_LEAST_BLOCK_VALUES, _MOST_BLOCK_VALUES = 1 << 20, 48 << 20
_EXAMPLE_BYTES = 20  # for each value of the rows that a block of classes gathers


def sparse_shard_bytes(shape: Shape) -> int:
    """The memory that reading one sparse shard takes."""
    return SHARD_COPIES * min(8 * shape.values, _SPARSE_SHARD_BYTES)


def block_values(room: int) -> int:
    """Values of the sparse rows that a task may gather for its block of classes."""
    affordable = (room - SHARD_COPIES * _SPARSE_SHARD_BYTES) // _EXAMPLE_BYTES
    return max(min(affordable, _MOST_BLOCK_VALUES), _LEAST_BLOCK_VALUES)


def profile_entries(shape: Shape) -> int:
    """Estimate the pairs of a class and a feature that its rows have. Further rows bring ever fewer new ones."""
    a_class = shape.values / shape.rows * (shape.rows / shape.classes) ** 0.85
    return int(min(shape.classes * min(a_class, shape.features), max(1 << 26, 2048 * shape.classes)))

"""The memory that one task of each stage needs, from the shape of the data."""

WORKER_BYTES = 300 << 20  # an idle worker, with its libraries and kernels loaded
BLOCK_BYTES = 32 << 20  # of class sums that are stored and read together
MOST_FEATURES, PROJECTED_FEATURES = 8192, 4096  # wider dense rows are projected

_SHARD_BYTES = 3 * (64 << 20)  # a shard while it is decoded


def blocks_at_once(room: int, width: int) -> int:
    """Blocks of class sums that fit in a task beside X'X and a shard."""
    return max((room - 4 * width**2 - _SHARD_BYTES) // BLOCK_BYTES, 1)

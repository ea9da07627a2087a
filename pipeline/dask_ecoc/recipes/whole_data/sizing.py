"""The memory of a learner that holds all rows. It is known only once the shards are written."""

from math import ceil

from dask_ecoc.dataset.data import Data
from dask_ecoc.learners import bound_minimiser, hard_margin
from dask_ecoc.learners.discriminants import MOST_DEFAULT_DIMENSIONS, member_bytes
from dask_ecoc.learners.linear import STRIP, padded
from dask_ecoc.settings.learning import Settings

_DENSE_COLUMNS_A_TASK = 16  # of a learner that fits them one by one
_SHARED_ENTRIES = 16 << 20  # weights, or rows' signs, of the columns that share a factorisation


def columns_a_task(data: Data, settings: Settings, columns: int) -> int:
    """Choose how many columns a task fits. For sparse rows they become a block of the scorer, and so are padded."""
    if "fisher" in settings.learner:
        most = max(_SHARED_ENTRIES // max(data.rows, data.features.width) // STRIP, 1) * STRIP
    else:
        most = _DENSE_COLUMNS_A_TASK if data.features.dense else STRIP
    if not settings.partitions:
        return most
    share = ceil(columns / settings.partitions)
    return min(most, share if data.features.dense else padded(share))


def task_bytes(data: Data, settings: Settings, columns: int) -> int:
    """Estimate the memory of the largest task, for a code of so many columns."""
    rows = data.rows
    width = data.features.width
    sparse = not data.features.dense
    stored = sum(shard.size for shard in data.shards)
    if settings.learner == "hard-svm":
        working = hard_margin.working_bytes(rows, width, sparse)
    elif settings.learner == "bound-minimiser":
        working = bound_minimiser.working_bytes(rows, width, sparse)
    elif settings.learner == "kernel-fisher":
        working = (24 if sparse else 8) * rows**2 + member_bytes(rows, rows, True, settings.dimension)
        width = rows
    elif "fisher" in settings.learner:
        working = member_bytes(rows, width, sparse, settings.dimension)
    else:
        working = 2 * stored  # most estimators copy their rows to double precision; the rest is their own affair
    if settings.voting:
        column = 12 * settings.members * (settings.dimension or min(rows, width, 2 * MOST_DEFAULT_DIMENSIONS) // 2)
    else:
        column = (3 if sparse and settings.quantise else 12) * width
    step = min(columns_a_task(data, settings, columns), columns)
    return max(3 * stored + working + 16 * step * (rows + width), column * columns)

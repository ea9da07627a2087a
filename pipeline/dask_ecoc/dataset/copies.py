"""Find the rows that repeat. Each is listed in a bucket by its near hash, so that all its copies meet in one task."""

import numpy as np
import pyarrow as pa

from dask_ecoc.dataset.buckets import read_array, write_buckets
from dask_ecoc.dataset.draws import has_label_lists, hashes
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.features.identity import identities
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import Classes
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage

Listed = list[list[File]]  # by part, then by bucket

_ENTRY = np.dtype([("near", "i8"), ("exact", "i8"), ("label", "i8"), ("draw", "u4"), ("weight", "f4"), ("place", "i4")])


def list_all_rows(runner: Runner, parts: list[RowFile], dense: bool, buckets: int) -> Pending[Listed]:
    return [runner.submit(list_rows, part, dense, buckets).output for part in parts]


@stage("census")
def list_rows(work: Work, part: RowFile, dense: bool, buckets: int) -> list[File]:
    """Deal an entry for each row of positive weight into the buckets. Its place is among those rows.

    Rows with lists of labels all count as of one label, so that their features alone make them copies.
    """
    rows = read_table(part.file) if dense else part.read()
    entries = np.empty(len(rows), _ENTRY)
    if dense:  # their features may be rounded, but their draws are of the exact ones
        entries["exact"] = entries["near"] = part.content_draws(rows)
    else:
        entries["exact"], entries["near"] = identities(rows)
    entries["label"] = 0 if has_label_lists(rows) else label_hashes(rows["label"])
    entries["draw"] = rows["draw"].to_numpy()
    entries["weight"] = rows["weight"].to_numpy()
    entries = entries[entries["weight"] > 0]
    entries["place"] = np.arange(len(entries))
    return write_buckets(work, entries, entries["near"].astype(np.uint64), buckets)


def label_hashes(labels: pa.Array | pa.ChunkedArray) -> Array:
    return hashes(labels.cast(pa.binary())).view(np.int64)


def learned_entries(pieces: list[File], classes: Classes, gate: int) -> tuple[Array, Array]:
    """Read a bucket's entries without those that the gate keeps, and give with them the number of each one's part."""
    by_part = [read_array(piece) for piece in pieces]
    entries = np.concatenate(by_part)
    parts = np.arange(len(by_part), dtype=np.int32).repeat([len(each) for each in by_part])
    if not gate:
        return entries, parts
    learned = (entries["draw"] >= gate) | np.isin(entries["draw"], classes.anchors[classes.anchors < gate])
    return entries[learned], parts[learned]

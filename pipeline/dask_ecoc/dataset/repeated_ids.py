"""Rows that share an id: either the last one corrects the others, or they are all drawn as if they had none.

In the second case the id names a shop, a customer or a class. All its rows would fall on one side of a hold-out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.dataset.draws import ids_of, label_bytes, with_draws
from dask_ecoc.dataset.row_files import RowFile, write_part
from dask_ecoc.dataset.shuffle import bucket_count, read_array, transposed, write_arrays, write_buckets
from dask_ecoc.features.keys import hashes
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage

_LISTED = np.dtype([("id", "<u8"), ("label", "<u8")])  # both are hashes
_REPEATED = np.dtype([("id", "<u8"), ("ends_here", "?")])  # no later part has the id


@dataclass(frozen=True)
class Repeated:
    """The ids of one bucket that occur twice in the input."""

    by_part: list[File | None]
    conflicts: int  # those that come with different labels


def without_repeated_ids(runner: Runner, parts: list[RowFile]) -> list[RowFile]:
    """Clear every id that occurs twice in the input. A part that has no such id stays the same file."""
    parts, conflicts = _rewritten(runner, parts, clear_ids)
    if conflicts:
        runner.note(
            f"{conflicts:,} id{'s come' if conflicts > 1 else ' comes'} with different labels, and each row counts; "
            "if the later ones are corrections, give --latest-by-id (latest_by_id under [input])"
        )
    return parts


def latest_by_id(runner: Runner, parts: list[RowFile]) -> list[RowFile]:
    """Keep the last row of each id, and all rows that have none."""
    return [part for part in _rewritten(runner, parts, drop_replaced)[0] if part.rows]


def _rewritten(
    runner: Runner, parts: list[RowFile], rewrite: Callable[[Work, RowFile, list[File]], RowFile]
) -> tuple[list[RowFile], int]:
    """Rewrite the parts that have a repeated id, and count the ids that come with different labels."""
    places = [place for place, part in enumerate(parts) if part.has_ids]
    if not places:
        return parts, 0
    buckets = bucket_count(sum(part.rows for part in parts))
    listed = [runner.submit(list_ids, parts[place], buckets) for place in places]
    found = runner.result([runner.submit(find_repeated, pieces) for pieces in transposed(listed, buckets)])
    parts = list(parts)
    for place, pieces in zip(places, zip(*(each.by_part for each in found))):
        if repeated := [piece for piece in pieces if piece]:
            parts[place] = runner.submit(rewrite, parts[place], repeated)
    return runner.result(parts), sum(each.conflicts for each in found)


@stage("census")
def list_ids(work: Work, part: RowFile, buckets: int) -> list[File]:
    """Deal a part's ids into buckets, each at most twice: with the least and the greatest hash of its labels."""
    rows = read_table(part.file).select(["id", "label"])
    rows = rows.filter(ids_of(rows).is_valid())
    labels = label_bytes(rows).combine_chunks().dictionary_encode()
    listed = np.empty(len(rows), _LISTED)
    listed["id"] = hashes(ids_of(rows))
    listed["label"] = hashes(labels.dictionary)[labels.indices.to_numpy()]
    listed = listed[np.lexsort([listed["label"], listed["id"]])]
    listed = listed[_is_last(listed["id"]) | _is_last(listed["id"][::-1])[::-1]]
    return write_buckets(work, listed, listed["id"], buckets)


@stage("census")
def find_repeated(work: Work, pieces: list[File]) -> Repeated:
    """Go through one bucket, which is given as a piece from each part, in the order of the input."""
    by_part = [read_array(piece) for piece in pieces]
    listed = np.concatenate(by_part)
    owners = np.arange(len(pieces)).repeat([len(each) for each in by_part])
    _, which, counts = np.unique(listed["id"], return_inverse=True, return_counts=True)
    lasts = np.zeros(len(counts), int)
    np.maximum.at(lasts, which, np.arange(len(listed)))
    entries = np.empty(len(listed), _REPEATED)
    entries["id"], entries["ends_here"] = listed["id"], owners == owners[lasts[which]]
    repeats = counts[which] > 1
    repeated = np.split(entries[repeats], np.searchsorted(owners[repeats], np.arange(1, len(pieces))))
    files = [file if len(ids) else None for file, ids in zip(write_arrays(work, repeated), repeated)]
    return Repeated(files, len(np.unique(which[listed["label"] != listed["label"][lasts[which]]])))


@stage("census")
def clear_ids(work: Work, part: RowFile, repeated: list[File]) -> RowFile:
    """Write a part again without the listed ids, and with the draws that follow from that."""
    rows = read_table(part.file)
    cleared = np.isin(_id_hashes(rows), np.concatenate([read_array(each) for each in repeated])["id"])
    rows = rows.set_column(rows.schema.get_field_index("id"), "id", pc.if_else(cleared, None, rows["id"]))
    draws = np.where(cleared, part.content_draws(rows), rows["draw"])
    return replace(part, file=work.write_table(with_draws(rows, draws)))


@stage("amend")
def drop_replaced(work: Work, part: RowFile, repeated: list[File]) -> RowFile:
    """Write a part again without the rows whose id comes again, in it or in a later one."""
    rows = part.read().drop_columns("draw")
    ids, entries = _id_hashes(rows), np.concatenate([read_array(each) for each in repeated])
    is_latest = _is_last(ids) & np.isin(ids, entries["id"][entries["ends_here"]])
    rest = rows.filter(is_latest | ~np.isin(ids, entries["id"]))
    return write_part(work, rest, narrow=False) if len(rest) else replace(part, rows=0)


def _id_hashes(rows: pa.Table) -> Array:
    return hashes(ids_of(rows).fill_null(b""))


def _is_last(keys: Array) -> Array:
    """Mark the last of each group of equal keys."""
    is_last = np.zeros(len(keys), bool)
    is_last[len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]] = True
    return is_last

"""Compare an input with a version's ledger, row by row, wherever its parts were cut and in whatever order.

Each part deals its rows' hashes into buckets, each bucket is matched with the ledger's, and each part gets its changes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.dataset.draws import content_of, has_label_lists, label_bytes, with_draws
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.dataset.shuffle import bucket_count, read_array, write_arrays, write_buckets
from dask_ecoc.features.keys import hashes
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage

_CHANGE = np.dtype([("place", "<u4"), ("draw", "<u4"), ("added", "?")])

# A version's ledger has one entry for each row. Stores keep it, so neither the fields nor the hashes may change.
LEDGER = np.dtype([("features", "<u8"), ("row", "<u8"), ("draw", "<u4")])  # row: label, features and weight
ENTRY = np.dtype([*LEDGER.descr, ("label", "<u8"), ("plain_draw", "<u4"), ("place", "<u4")])  # plain: without an id

_MANY_COPIES = 4  # of the average row
_FEW_HELD_BACK = 50  # distinct rows
_LEAST_CROWD = 10  # copies of one row


@dataclass(frozen=True)
class Comparison:
    rows: Parsed  # the whole input, with the draws that the ledger has for the rows that it knows
    added: Parsed  # those that the ledger lacks
    removed: int  # rows of the ledger that are changed or gone
    ledger: list[File]  # of this input, by bucket


@dataclass(frozen=True)
class Listed:
    """The hashes of one part's rows."""

    pieces: list[File]  # by bucket
    rows: int
    total: int  # of the hashes


@dataclass(frozen=True)
class Changes:
    """Those rows of one part and one bucket that are added or get another draw."""

    file: File
    added: int
    redrawn: int


@dataclass(frozen=True)
class Matched:
    """The outcome for one bucket."""

    ledger: File
    changes: list[Changes]  # by part
    removed: int


def digest(runner: Runner, rows: Parsed) -> str:
    """Make a checksum of an input's rows that depends neither on their order nor on their ids."""
    listed = _listed(runner, rows, bucket_count(rows.rows))
    return f"{sum(each.total for each in listed) % 2**64:016x}"


def compare(runner: Runner, rows: Parsed, ledger: list[File], share: float) -> Comparison:
    """Compare rows with a ledger, which may be empty. About `share` of them are to be held back."""
    buckets = max(bucket_count(rows.rows), len(ledger))
    listed = _listed(runner, rows, buckets)
    tasks = []
    for bucket in range(buckets):
        old = ledger[bucket % len(ledger)] if ledger else None
        tasks.append(runner.submit(match_bucket, [each.pieces[bucket] for each in listed], old, bucket, buckets, share))
    matched = runner.result(tasks)

    parts = []
    added = []
    for place, part in enumerate(rows.parts):
        changes = [each.changes[place] for each in matched]
        files = [each.file for each in changes]
        if any(each.redrawn for each in changes):
            part = runner.submit(redraw_part, part, files)
        parts.append(part)
        if count := sum(each.added for each in changes):
            added.append(part if count == listed[place].rows else runner.submit(take_added, part, files))
    return Comparison(
        rows=replace(rows, parts=runner.result(parts)),
        added=replace(rows, parts=runner.result(added)),
        removed=sum(each.removed for each in matched),
        ledger=[each.ledger for each in matched],
    )


def _listed(runner: Runner, rows: Parsed, buckets: int) -> list[Listed]:
    return runner.result([runner.submit(list_rows, part, buckets) for part in rows.parts])


@stage("gate")
def list_rows(work: Work, part: RowFile, buckets: int) -> Listed:
    """Deal the hashes of a part's rows into buckets, by their features."""
    entries = entries_of(read_table(part.file))
    return Listed(write_buckets(work, entries, entries["features"], buckets), len(entries), int(entries["row"].sum()))


@stage("gate")
def match_bucket(work: Work, pieces: list[File], old: File | None, bucket: int, buckets: int, share: float) -> Matched:
    """Match one bucket, given as a piece from each part, with the old ledger's bucket that contains it."""
    by_part = [read_array(piece) for piece in pieces]
    entries = np.concatenate(by_part)
    known = read_array(old) if old else np.empty(0, LEDGER)
    known = known[known["features"] % np.uint64(buckets) == bucket]
    found = match(known, entries, share * buckets)

    outcomes = np.empty(len(entries), _CHANGE)
    outcomes["place"] = entries["place"]
    outcomes["draw"] = found.draws
    outcomes["added"] = found.added
    changed = []
    counts = []
    for before, after in zip(by_part, np.split(outcomes, np.cumsum([len(each) for each in by_part])[:-1])):
        redrawn = before["draw"] != after["draw"]
        changed.append(after[redrawn | after["added"]])
        counts.append((int(after["added"].sum()), int(redrawn.sum())))
    changes = [Changes(file, *count) for file, count in zip(write_arrays(work, changed), counts)]
    return Matched(write_arrays(work, [ledger_of(entries, found.draws)])[0], changes, found.removed)


@stage("gate")
def redraw_part(work: Work, part: RowFile, changes: list[File]) -> RowFile:
    """Write a part again, with the draws that matching gave its rows."""
    rows = read_table(part.file)
    changed = np.concatenate([read_array(each) for each in changes])
    draws = rows["draw"].to_numpy().copy()
    draws[changed["place"]] = changed["draw"]
    return replace(part, file=work.write_table(with_draws(rows, draws)))


@stage("gate")
def take_added(work: Work, part: RowFile, changes: list[File]) -> RowFile:
    """Write a part's added rows as a part of their own."""
    changed = np.concatenate([read_array(each) for each in changes])
    rows = read_table(part.file).take(np.sort(changed["place"][changed["added"]]))
    return replace(part, file=work.write_table(rows), rows=len(rows))


class Match(NamedTuple):
    draws: Array  # by entry
    added: Array  # by entry: whether the earlier version lacked it
    removed: int  # rows of the earlier version that are changed or gone


def entries_of(rows: pa.Table) -> Array:
    """Hash the rows of positive weight. An id counts only through the draw, since it is not learned."""
    content = hashes(content_of(rows))
    weights = rows["weight"].to_numpy()
    entries = np.empty(len(rows), ENTRY)
    entries["features"] = hashes(content_of(rows.drop_columns("label")))
    entries["row"] = _mixed(content, weights.view(np.uint32))
    entries["draw"] = rows["draw"].to_numpy()
    entries["label"] = 0 if has_label_lists(rows) else hashes(label_bytes(rows))
    entries["plain_draw"] = (entries["features"] if has_label_lists(rows) else content).astype(np.uint32)
    entries["place"] = np.arange(len(rows))
    return entries[weights > 0]


def ledger_of(entries: Array, draws: Array) -> Array:
    ledger = entries[["features", "row", "draw"]].astype(LEDGER)
    ledger["draw"] = draws
    return ledger


def match(old: Array, new: Array, share: float) -> Match:
    """Pair new entries with those of an old ledger, copy for copy. A row keeps its partner's draw, and so its side.

    That holds when its id or its label has changed too. `share` times the rows here is the size of the whole gate.
    """
    partners = np.full(len(new), -1)
    _pair(partners, _mixed(old["row"], old["draw"]), _mixed(new["row"], new["draw"]))
    same_draw = np.count_nonzero(partners >= 0)
    _pair(partners, old["row"], new["row"])
    added = partners < 0
    same_row = len(new) - np.count_nonzero(added)
    _pair(partners, _mixed(old["features"], old["draw"]), _mixed(new["features"], new["draw"]))
    _pair(partners, old["features"], new["features"])

    renumbered = same_draw < same_row / 2  # new rows may then get the same few ids in every export
    draws = new["plain_draw" if renumbered else "draw"].copy()
    if share:
        _spread_copies(draws, new, share)
    known = partners >= 0
    draws[known] = old["draw"][partners[known]]
    return Match(draws, added, int(len(old) - same_row))


def _pair(partners: Array, old_keys: Array, new_keys: Array) -> None:
    """Give new entries that have no partner yet a free old one of the same key."""
    taken = np.zeros(len(old_keys), bool)
    taken[partners[partners >= 0]] = True
    free = np.flatnonzero(~taken)
    single = np.flatnonzero(partners < 0)
    places = pc.index_in(_numbered(new_keys[single]), pa.array(_numbered(old_keys[free]))).fill_null(-1).to_numpy()
    partners[single[places >= 0]] = free[places[places >= 0]]


def _spread_copies(draws: Array, entries: Array, share: float) -> None:
    """Give each copy of a row a draw of its own, where copies that stay together would empty the gate or crowd it."""
    distinct, which, copies = np.unique(entries["row"], return_inverse=True, return_counts=True)
    spare = len(distinct) - len(np.unique(entries["label"]))  # one row of each class is always learned
    if len(entries) >= _MANY_COPIES * len(distinct) and spare * share < _FEW_HELD_BACK:
        most_together = 1.0
    else:
        most_together = max(_LEAST_CROWD, len(entries) * share / 2)
    spread = (copies[which] > most_together) & (draws == entries["plain_draw"])
    draws[spread] = _numbered(entries["row"])[spread].astype(np.uint32)


def _numbered(keys: Array) -> Array:
    """Make equal keys differ, by hashing each with the count of its copies before it."""
    ordered = np.sort(keys)
    copied = ordered[1:][ordered[1:] == ordered[:-1]]  # most keys have no copy, and need no stable sort, which is slow
    places = np.flatnonzero(pc.is_in(keys, pa.array(copied)).to_numpy(zero_copy_only=False))
    places = places[np.argsort(keys[places], kind="stable")]
    earlier_copies = np.zeros(len(keys), np.uint64)
    earlier_copies[places] = np.arange(len(places)) - np.searchsorted(keys[places], keys[places])
    return _mixed(keys, earlier_copies)


def _mixed(keys: Array, numbers: Array) -> Array:
    """Hash each key with a number, as SplitMix64 does its seed with a counter."""
    mixed = keys + (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))

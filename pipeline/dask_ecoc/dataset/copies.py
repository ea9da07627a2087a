"""Find the rows that repeat. Texts are compared in buckets by label, and then all copies of a row meet in one task."""

from math import ceil

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.draws import ANCHOR_DRAW, has_label_lists, label_bytes
from dask_ecoc.dataset.families import families
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.dataset.shuffle import bucket_count, read_array, split_by, transposed, write_buckets
from dask_ecoc.features.identity import NO_WORD, identities
from dask_ecoc.features.keys import label_hashes, mixed_keys, numbered
from dask_ecoc.kernels.arrays import Array, offsets_of, sparse
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_fields, read_fields, read_table
from dask_ecoc.storage.work import Work, stage

Listed = list[list[File]]  # by part, then by bucket

_HASHES = [("near", "i8"), ("exact", "i8"), ("label", "i8"), ("whole", "i8")]  # the last is of all that a row has
_ENTRY = np.dtype([*_HASHES, ("draw", "u4"), ("weight", "f4"), ("part", "i4"), ("place", "i4")])
_WORDS = 32  # of each text
_COMPARED_ROWS = 1 << 18  # in one task
_USUAL_BUCKETS = 64  # more would make too many pieces


def compared_buckets(rows: int) -> int:
    return max(min(ceil(rows / _COMPARED_ROWS), _USUAL_BUCKETS), bucket_count(rows))


def gather_copies(
    runner: Runner, by_bucket: list[list[Pending[File]]], table: ClassTable, gate: int
) -> list[list[Pending[File]]]:
    """Deal the entries of the listed rows that are learned into other buckets, each of which has whole families."""
    buckets = bucket_count(table.rows)
    return transposed([runner.submit(join_families, pieces, table, gate, buckets) for pieces in by_bucket], buckets)


@stage("census")
def list_rows(work: Work, part: RowFile, table: ClassTable, dense: bool, buckets: int) -> list[File]:
    """Deal a part's entries and words into buckets. Those of a class go to one, unless they are too many."""
    entries, words = entries_of(part, dense, _WORDS * part.layout.text)
    words[entries["draw"] == ANCHOR_DRAW] = NO_WORD  # a description would keep its family from being held out
    keys = entries["exact"]
    if buckets > 1 and part.layout.text and not table.multi_label:
        classes = table.read()
        sizes = classes.counts[classes.by_hash.find(entries["label"])]
        keys = np.where(sizes <= _COMPARED_ROWS, entries["label"], keys)
    pieces = []
    for own in split_by(keys % buckets, buckets):
        is_word = words[own] != NO_WORD
        pieces.append({"entries": entries[own], "lengths": is_word.sum(axis=1), "words": words[own][is_word]})
    return work.write_pieces(list(map(pack_fields, pieces)))


def entries_of(part: RowFile, dense: bool, most_words: int = 0) -> tuple[Array, Array]:
    """Make an entry for each row of positive weight, and a sample of its words. Its place is among those rows."""
    rows = read_table(part.file) if dense else part.read()
    entries, words = np.zeros(len(rows), _ENTRY), np.empty((len(rows), 0), np.int32)
    if dense or (has_label_lists(rows) and not part.layout.text):  # draws are of the features before any rounding
        entries["exact"] = part.content_draws(rows)
    else:
        entries["exact"], words = identities(rows, most_words)
    entries["label"] = label_hashes(label_bytes(rows))
    entries["draw"] = rows["draw"].to_numpy()
    entries["weight"] = rows["weight"].to_numpy()
    for each in entries["exact"], entries["label"], entries["draw"], entries["weight"].view(np.int32):
        entries["whole"] = mixed_keys(entries["whole"] ^ each)
    is_learned = entries["weight"] > 0
    entries["place"] = is_learned.cumsum() - 1
    return entries[is_learned], words[is_learned]


@stage("census")
def join_families(work: Work, pieces: list[File], table: ClassTable, gate: int, buckets: int) -> list[File]:
    """Give a bucket's entries their near hashes, and deal them by those, without the rows that the gate keeps.

    Their order follows from the rows alone, and not from how those were stored. Rows with lists of labels then all
    count as of one label, so that their features alone make them copies.
    """
    by_part = [read_fields(piece) for piece in pieces]
    entries, lengths, words = (np.concatenate([each[name] for each in by_part]) for name in by_part[0])
    entries["part"] = np.arange(len(by_part)).repeat([len(each["entries"]) for each in by_part])
    order = np.argsort(entries["whole"])
    if gate:
        anchors, draws = read_array(table.anchors), entries["draw"][order]
        order = order[(draws >= gate) | np.isin(draws, anchors[anchors < gate])]
    entries = entries.take(order)

    text_of = numbered(entries["exact"] ^ entries["label"])[1]
    texts = np.unique(text_of, return_index=True)[1]
    samples = sparse(offsets_of(lengths), words, np.ones(len(words), np.float32), NO_WORD)[order[texts]]
    entries["near"] = entries["exact"][texts[families(samples, entries["label"][texts])][text_of]]
    if table.multi_label:
        entries["label"] = 0
    return write_buckets(work, entries, entries["near"].astype(np.uint64), buckets)


def read_entries(pieces: list[File]) -> Array:
    return np.concatenate([read_array(piece) for piece in pieces])

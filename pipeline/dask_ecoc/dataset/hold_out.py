"""Choose the training rows that are held out, so that a draft is judged on new rows and on seen ones apart.

Rows with one near hash are a family, unless their labels are scattered. Where copies are many, a family is held out
whole, and one of its rows then stands for it as a new row. A few more rows are held out while a copy stays in training,
and these are the seen rows. Where copies are few, all rows are held out singly: with a name that many places share, an
exact match can be wrong, and the ranker must learn how often.

Every family and single row has the same chance, so that the held-out rows are to the draft what new rows are to the
model. A class's anchor stays in training, and its other rows make up for that. But a class with nothing beside its
anchor's family can be held out whole. Its row then stands for the new rows that are of unknown classes, of which a
sample has about as many as it has such classes (Good and Turing).

If some classes are known by a description alone, a few described ones give all their rows, so that the ranker sees
such classes win.

With lists of labels, most rows are the anchor of some rare label. Sparing them would leave only rows of common labels
to judge by, so they are held out like any other, and the draft lacks a few labels' rows.

Every learned row also gets a random shuffle key here. All later orders and samples of rows follow from those keys.
"""

from dataclasses import dataclass

import numpy as np

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.copies import read_entries
from dask_ecoc.dataset.draws import ANCHOR_DRAW, DRAWS
from dask_ecoc.dataset.shuffle import read_array, split_by, write_arrays
from dask_ecoc.features.keys import ABSENT, Vocabulary, numbered
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import Classes
from dask_ecoc.model.kinds import load_as
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

# A row's side. One that is held out as new has the size of its family instead, which is 1 or more.
SPARE, SEEN, TRAINING, LEFT_OUT = 0, -1, -2, -3  # a spare row is held out with its family, and judges nothing

MANY_COPIES = 0.25  # of the rows. Fewer are a part of the sample, and are held out singly like any other row

_PLACED = np.dtype([("place", "i4"), ("side", "i4"), ("key", "i8"), ("is_unknown", "?")])
_LARGEST_FAMILY = 0.02  # of all rows; the draft would miss a larger one too much
_SMALL_FAMILY = 8
_LEAST_AGREEING = 0.2  # of a family; with fewer of one label, a copy does not give the answer away
_SEEN_A_NEW_ROW = 0.25
_MOST_SHARE = 0.5
_MOST_UNKNOWN = 0.75  # of the new rows; an input that would have more is a catalogue, and no sample
_SPARE_A_CLASS = 2  # added rows that a class may give beyond its share
_MOST_WHOLE_SHARE = 0.05  # of the held-out rows, that are of classes which give all theirs
_LARGEST_WHOLE_CLASS = 20


@dataclass(frozen=True)
class HoldOut:
    """Which rows are kept from training."""

    parts: int
    seed: int
    gate: int  # draws below this are left out altogether, to judge new versions
    generous: bool  # the held-out rows are learned in the end, so more can be afforded
    is_open: bool  # new rows may be of unknown classes, and the draft may lack some
    zero_shot: int = 0  # classes that have only a description


@dataclass(frozen=True)
class Held:
    """The sides and shuffle keys of one bucket's rows."""

    by_part: list[File]
    rows: int  # that are learned, at once or in the end
    new: int = 0
    seen: int = 0
    spare: int = 0
    repeats: int = 0  # rows of the whole bucket that are near copies of another of their class, less one of each


def validation_share(rows: float, generous: bool) -> float:
    return min(16_000 / rows, max(0.1, min(0.25, 500 / rows))) if generous else min(2_000 / rows, 0.05)


def validation_rows(rows: int) -> int:
    """Count the rows that a recipe which learns them in the end is judged on."""
    return round(rows * validation_share(rows, generous=True))


@stage("census")
def hold_out_none(work: Work, pieces: list[File], how: HoldOut, earlier: int = 0) -> Held:
    """Keep all the rows of one bucket for training, but for those of the `earlier` parts."""
    entries, rng = _bucket(pieces, how)
    entries = entries[entries["part"] >= earlier]
    return Held(_write_sides(work, entries, np.full(len(entries), TRAINING), False, how, rng), len(entries))


@stage("census")
def hold_out(work: Work, pieces: list[File], table: ClassTable, how: HoldOut, buckets: int) -> Held:
    """Choose the held-out rows of one bucket."""
    classes = table.read()
    entries, rng = _bucket(pieces, how)
    pairs, pair_of = numbered(entries["near"] ^ entries["label"])
    repeats = len(entries) - len(pairs)
    unit_of = _units(entries["near"], pair_of) if repeats >= MANY_COPIES * len(entries) else np.arange(len(entries))
    sizes = np.bincount(unit_of)

    present = 1 - how.gate / DRAWS
    share = min(validation_share(max(len(sizes), 1) * buckets / present, how.generous) / present, _MOST_SHARE)
    chances = np.where(sizes <= max(_SMALL_FAMILY, _LARGEST_FAMILY * table.rows * how.generous), share, 0)
    anchors = np.array([ANCHOR_DRAW], np.uint32) if table.multi_label else read_array(table.anchors)
    anchored = _one_of_each(np.flatnonzero(Vocabulary(anchors).find(entries["draw"]) != ABSENT), pair_of, rng)
    is_unknown = np.zeros(len(entries), bool)
    if not table.multi_label:
        numbers = classes.by_hash.find(entries["label"])
        beside = 1 - np.minimum(np.bincount(pair_of)[pair_of], sizes[unit_of]) / classes.counts[numbers]  # of its class
        is_unknown = (beside == 0) & _is_sample(beside == 0, unit_of) & how.is_open
        has_own_anchor = (beside > 0) & (classes.own_rows == classes.counts)[numbers]
        chances /= np.bincount(unit_of, np.where(has_own_anchor, beside, 1)) / sizes
    is_held = rng.random(len(sizes)) < chances
    if how.zero_shot and how.generous and not table.multi_label:
        is_held[unit_of[np.isin(numbers, _whole_classes(classes, table, how))]] = True
    is_held[unit_of[anchored[~is_unknown[anchored]]]] = False
    sides = np.where(is_held[unit_of], SPARE, TRAINING).astype(np.int32)
    new = _one_of_each(np.flatnonzero(sides == SPARE), unit_of, rng)
    sides[new] = sizes[unit_of[new]]

    copies = np.flatnonzero((sides == TRAINING) & (sizes[unit_of] > 1))  # stray labels too, which real rows will have
    staying = _one_of_each(copies, unit_of, rng), anchored
    copies = np.setdiff1d(copies, np.concatenate(staying))
    natural = validation_share(table.rows, how.generous) * len(entries)
    wanted = max(_SEEN_A_NEW_ROW * len(new), natural * (1 - len(new) / max(share * len(sizes), len(new), 1)))
    sides[rng.permutation(copies)[: int(min(wanted, share * len(copies)))]] = SEEN

    seen, spare = (int(np.count_nonzero(sides == side)) for side in (SEEN, SPARE))
    by_part = _write_sides(work, entries, sides, is_unknown, how, rng)
    return Held(by_part, len(entries), len(new), seen, spare, repeats)


@stage("census")
def hold_out_added(
    work: Work, pieces: list[File], table: ClassTable, old: ClassTable, how: HoldOut, earlier: int
) -> Held:
    """Choose the added rows of one bucket by which a warm start can judge the model so far, of the `earlier` parts.

    They are no near copies of its rows. A class gives little more than its share of the earlier rows, so that a batch
    of a few classes does not speak for all, and so do the unknown classes together. Rows with lists of labels all have
    one chance.
    """
    classes = table.read()
    entries, rng = _bucket(pieces, how)
    pairs, is_added = entries["near"] ^ entries["label"], entries["part"] >= earlier
    new = _one_of_each(np.flatnonzero(~np.isin(pairs[is_added], pairs[~is_added])), pairs[is_added], rng)
    entries = entries[is_added]
    wanted = validation_rows(table.rows)
    is_unknown = np.zeros(len(entries), bool)
    chances = np.full(len(entries), wanted / table.rows)
    if not table.multi_label:
        numbers = classes.by_hash.find(entries["label"])
        before = load_as(Classes, old.part).counts
        gains = np.maximum(classes.counts[: old.count] - before, 1)
        by_class = np.minimum((wanted * before / old.rows + _SPARE_A_CLASS) / gains, wanted / (table.rows - old.rows))
        is_unknown = numbers >= old.count
        chances = np.where(is_unknown, 0, by_class.take(numbers, mode="clip"))
        lone = np.count_nonzero(before == 1) / old.rows
        if how.is_open and lone <= _MOST_UNKNOWN:
            chances[is_unknown] = lone / (1 - lone) * chances[new].sum() / max(is_unknown[new].sum(), 1)
    new = new[rng.random(len(new)) < chances[new]]
    sides = np.full(len(entries), TRAINING, np.int32)
    sides[new] = 1
    return Held(_write_sides(work, entries, sides, is_unknown, how, rng), len(entries), len(new))


def _bucket(pieces: list[File], how: HoldOut) -> tuple[Array, np.random.Generator]:
    """Give the entries, and a generator that no other bucket shares."""
    entries = read_entries(pieces)
    return entries, np.random.default_rng([how.seed, *entries["whole"][:1].astype(np.uint64).tolist()])


def _is_sample(is_alone: Array, unit_of: Array) -> bool:
    """Whether few enough of the families and single rows are all that their class has."""
    return bool(len(np.unique(unit_of[is_alone])) <= _MOST_UNKNOWN * (unit_of.max(initial=0) + 1))


def _whole_classes(classes: Classes, table: ClassTable, how: HoldOut) -> Array:
    """Choose small described classes to give all their rows, alike in every bucket."""
    sizes = classes.own_rows
    fitting = np.flatnonzero((sizes > 0) & (sizes <= _LARGEST_WHOLE_CLASS) & (sizes < classes.counts))
    order = np.random.default_rng(how.seed).permutation(fitting)
    anyway = np.count_nonzero(sizes[fitting] == 1) / table.rows  # such a class gives all its rows whenever it gives one
    wanted = (min(_MOST_WHOLE_SHARE, how.zero_shot / table.count) - anyway) * validation_rows(table.rows)
    return np.asarray(order[np.cumsum(sizes[order]) <= wanted])


def _write_sides(
    work: Work, entries: Array, sides: Array, is_unknown: Array | bool, how: HoldOut, rng: np.random.Generator
) -> list[File]:
    placed = np.empty(len(entries), _PLACED)
    placed["place"], placed["side"], placed["is_unknown"] = entries["place"], sides, is_unknown
    placed["key"] = rng.integers(1 << 63, size=len(entries))
    return write_arrays(work, (placed[own] for own in split_by(entries["part"], how.parts)))


def read_sides(pieces: list[File], rows: int) -> tuple[Array, Array, Array]:
    """Give the side and shuffle key of each row of a part, and whether the draft lacks its class if it is held out."""
    whole = np.zeros(rows, _PLACED)
    whole["side"] = LEFT_OUT
    for placed in map(read_array, pieces):
        whole[placed["place"]] = placed
    return whole["side"].copy(), whole["key"].copy(), whole["is_unknown"].copy()


def _units(near: Array, pair_of: Array) -> Array:
    """Number what is held out together: a family, or else a single row."""
    texts, text_of = numbered(near)
    agreeing = np.bincount(pair_of)[pair_of] / np.bincount(text_of)[text_of]
    is_family = np.bincount(text_of, agreeing >= _LEAST_AGREEING) > 0
    return numbered(np.where(is_family[text_of], text_of, len(texts) + np.arange(len(near))))[1]


def _one_of_each(rows: Array, keys: Array, rng: np.random.Generator) -> Array:
    """Choose at random one of `rows` for each of their keys."""
    shuffled = rng.permutation(rows)
    return np.asarray(shuffled[np.unique(keys[shuffled], return_index=True)[1]])

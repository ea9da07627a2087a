"""A class's expert: a linear model of its own rows against the rows that it is a rival for.

It is a squared-hinge SVM with the bias fixed at -1, solved by dual coordinate descent. Only the features of the class's
profile get weights, so each row shrinks to a few entries and a class is solved in cache. The rest of a row is treated
as features that no other row has, which is nearly true of it.

An example is such a cut row. It is a small part of the whole, so a row can go to its own class and to all its rivals.
An entry is 32 bits: the feature's place in the class's profile, above its value as a 16-bit fraction.

Further rows are learned by going on from the weights so far, which holds the earlier rows' dual variables fixed.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from dask_ecoc.dataset.shards import Rows
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.kernels.arrays import Array, Csr, Scalar, csr, offsets_of, places_by_key
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.heaps import NO_CLASS
from dask_ecoc.kernels.simd import prefetch, prefetch_row
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.label_sets import LabelSets
from dask_ecoc.recipes.grouped.masking import mask_single_rows
from dask_ecoc.recipes.shared.class_blocks import VALUE_STEPS, joined_fields
from dask_ecoc.recipes.shared.profiles import ProfileBlock, write_block
from dask_ecoc.similarity.profiles import EXPERT, Profiles, set_slots
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_PLACE_SHIFT, _VALUE_MASK = np.uint32(16), np.uint32(0xFFFF)
_GONE = 0xFFFF  # the place of a feature that a profile has lost
_AHEAD = 4
_PASSES = 3
_COST = 1.0
_BIAS = -1.0
_STEP = np.float32(1 / VALUE_STEPS)
_SIGN, _DAMPING, _REACH, _DUAL = range(4)  # columns of an example's state; its reach is 1 / its curvature


class Examples(NamedTuple):
    """The examples of a block of classes."""

    owners: Array  # by example: its class's place in the block
    signs: Array  # by example: the row's weight, negated if the class is its rival
    lengths: Array  # by example
    entries: Array


class Pairs(NamedTuple):
    """Which rows each class learns from: those of class c are `rows[bounds[c] : bounds[c + 1]]`."""

    bounds: Array
    rows: Array
    signs: Array  # like `rows`

    @classmethod
    def of(cls, own: LabelSets, rivals: Array, weights: Array, class_count: int, most_rivals: int) -> "Pairs":
        """Pair each row with its `own` classes and with its `rivals`. Any rival may be NO_CLASS.

        A class takes the first `most_rivals` rows that it is a rival for. Shards are shuffled, so that is fair.
        """
        room = np.full(class_count, most_rivals, np.int32)
        classes, rows = np.empty((2, len(own.classes) + rivals.size), np.int32)
        signs = np.empty(len(rows), np.float32)
        count = _list_pairs(own.starts, own.classes, rivals, weights, room, classes, rows, signs)
        places, bounds = places_by_key(classes[:count], class_count)
        return cls(bounds, rows.view(np.uint32)[places], signs[places])


@kernel
def _list_pairs(
    starts: Array, own: Array, rivals: Array, weights: Array, room: Array, classes: Array, rows: Array, signs: Array
) -> int:
    """Fill the last three arrays row by row, and count the pairs. `room` counts down each class's rival rows."""
    count = 0
    for row in range(len(rivals)):
        for each in own[starts[row] : starts[row + 1]]:
            classes[count], rows[count], signs[count] = each, row, weights[row]
            count += 1
        for each in rivals[row]:
            if each != NO_CLASS and room[each] > 0:
                room[each] -= 1
                classes[count], rows[count], signs[count] = each, row, -weights[row]
                count += 1
    return count


@kernel
def _cut(table: tuple[Array, Array, int], rows: Csr, pairs: Pairs, slots: Array, lengths: Array, entries: Array) -> int:
    """Fill `lengths` and `entries` for each pair of a block's class and a row, and return the count of the entries.

    The block's places in `slots` follow the `earlier` ones of other blocks, so that those need not be cleared.
    """
    starts, features, earlier = table
    row_starts, row_features, row_values = rows
    bounds, chosen, _ = pairs
    last = len(chosen) - 1
    end = np.uint64(0)
    for c in range(len(bounds) - 1):
        if bounds[c] == bounds[c + 1]:
            continue
        first = np.uint32(earlier + starts[c] + 1)
        count = np.uint32(starts[c + 1] - starts[c])
        for offset, feature in enumerate(features[starts[c] : starts[c + 1]]):
            slots[feature] = first + offset
        for n in range(bounds[c], bounds[c + 1]):
            prefetch(row_starts, chosen[min(n + 2 * _AHEAD, last)])
            prefetch_row(rows, chosen[min(n + _AHEAD, last)])
            begin = end
            for p in range(row_starts[chosen[n]], row_starts[chosen[n] + 1]):
                place = np.uint32(slots[row_features[p]] - first)
                entries[end] = place << _PLACE_SHIFT | np.uint32(np.int32(row_values[p] * np.float32(VALUE_STEPS)))
                end += np.uint64(place < count)  # no branch: it could not be predicted
            lengths[n - bounds[0]] = end - begin
    return int(end)


def cut_rows(rows: Rows, pairs: Pairs, blocks: Iterable[Profiles]) -> list[Examples]:
    """Cut rows to the profiles of the classes that they are paired with, block by block."""
    row_lengths = np.diff(rows.features.indptr)
    scratch = slots = np.empty(0, np.uint32)
    earlier = 0
    cut = []
    for block in blocks:
        bounds = pairs.bounds[block.classes[0] : block.classes[-1] + 2]
        some = slice(bounds[0], bounds[-1])
        room = 1 + row_lengths[pairs.rows[some]].sum(dtype=np.int64)
        if room > len(scratch):
            scratch = np.empty(2 * room, np.uint32)  # only the pages that are written take memory
        lengths = np.empty(bounds[-1] - bounds[0], np.uint16)
        if len(slots) < (width := max(block.width, rows.features.shape[1])):
            slots = np.zeros(width, np.uint32)
        table = block.starts, block.features, earlier
        earlier += len(block.features)
        count = _cut(table, csr(rows.features), pairs._replace(bounds=bounds), slots, lengths, scratch)
        owners = np.repeat(np.arange(len(block.classes), dtype=np.int32), np.diff(bounds))
        cut.append(Examples(owners, pairs.signs[some], lengths, scratch[:count].copy()))
    return cut


@kernel
def _new_places(old: tuple[Array, Array], new: tuple[Array, Array], slots: Array, places: Array) -> None:
    """For each entry of the old profiles, find its place in its class's new profile, or else `_GONE`."""
    old_starts, old_features = old
    starts, features = new
    for c in range(len(starts) - 1):
        set_slots(features, starts[c], starts[c + 1], slots)
        for p in range(old_starts[c], old_starts[c + 1]):
            place = np.int64(slots[old_features[p]]) - starts[c] - 1
            places[p] = place if place >= 0 else _GONE


@kernel
def _recut(examples: Examples, offsets: Array, chosen: Array, starts: Array, places: Array, recut: Examples) -> int:
    end = np.uint64(0)
    for n, example in enumerate(chosen):
        own = places[starts[examples.owners[example]] :]
        begin = end
        for p in range(offsets[example], offsets[example + 1]):
            place = own[examples.entries[p] >> _PLACE_SHIFT]
            recut.entries[end] = np.uint32(place) << _PLACE_SHIFT | examples.entries[p] & _VALUE_MASK
            end += np.uint64(place != _GONE)
        recut.lengths[n] = end - begin
    return int(end)


def recut(pieces: Iterable[Examples], old: Profiles, new: Profiles, wanted: Array) -> Iterator[Examples]:
    """Take the examples of the classes that `wanted` marks, and cut them from their old profiles to their new ones."""
    places = np.empty(len(old.features), np.uint16)
    _new_places((old.starts, old.features), (new.starts, new.features), np.zeros(new.width, np.uint32), places)
    for piece in pieces:
        chosen = np.flatnonzero(wanted[piece.owners])
        lengths = piece.lengths[chosen]
        room = np.empty(1 + lengths.sum(dtype=np.int64), np.uint32)
        cut = Examples(piece.owners[chosen], piece.signs[chosen], lengths, room)
        count = _recut(piece, offsets_of(piece.lengths).view(np.uint64), chosen, old.starts, places, cut)
        yield cut._replace(entries=room[:count])


@leaf_kernel
def _steps(entry: Scalar) -> Scalar:
    return np.float32(np.int32(entry & _VALUE_MASK))


@leaf_kernel
def _prepare(entries: Array, first: Scalar, last: Scalar, signed_weight: Scalar, state: Array) -> None:
    matched = np.float32(0)
    for p in range(first, last):
        matched += _steps(entries[p]) * _steps(entries[p])
    slack = 1 / (2 * _COST * abs(signed_weight) + 1e-12)
    state[_SIGN] = 1 if signed_weight > 0 else -1
    state[_DUAL] = 0
    state[_DAMPING] = slack + 1 - matched * _STEP * _STEP
    state[_REACH] = 1 / (slack + 1)


@leaf_kernel
def _improve(entries: Array, first: Scalar, last: Scalar, state: Array, weights: Array) -> None:
    """Take one example's step of dual coordinate descent."""
    dot = np.float32(0)
    for p in range(first, last):
        dot += weights[entries[p] >> _PLACE_SHIFT] * _steps(entries[p])
    margin = state[_SIGN] * (dot * _STEP + np.float32(_BIAS))
    change = max(-state[_DUAL], (np.float32(1) - margin - state[_DAMPING] * state[_DUAL]) * state[_REACH])
    if change != 0:
        state[_DUAL] += change
        step = change * state[_SIGN] * _STEP
        for p in range(first, last):
            weights[entries[p] >> _PLACE_SHIFT] += step * _steps(entries[p])


@kernel
def _train(examples: Examples, offsets: Array, order: Array, bounds: Array, starts: Array, weights: Array) -> None:
    """Solve each class's SVM in its span of `weights`. Class c learns from `order[bounds[c] : bounds[c + 1]]`."""
    entries = examples.entries
    most = 0
    for c in range(len(bounds) - 1):
        most = max(most, bounds[c + 1] - bounds[c])
    state = np.empty((most, 4), np.float32)
    for c in range(len(bounds) - 1):
        own = order[bounds[c] : bounds[c + 1]]
        expert = weights[starts[c] : starts[c + 1]]
        for i, example in enumerate(own):
            _prepare(entries, offsets[example], offsets[example + 1], examples.signs[example], state[i])
        for _ in range(_PASSES):
            for i, example in enumerate(own):
                _improve(entries, offsets[example], offsets[example + 1], state[i], expert)


def train_experts(profiles: Profiles, examples: Examples, afresh: Array) -> Array:
    """Learn a weight for each entry of `profiles`, going on from the one it has unless `afresh` marks its class."""
    weights = profiles.entry_values(EXPERT)
    weights[np.repeat(afresh, np.diff(profiles.starts))] = 0
    offsets = offsets_of(examples.lengths).view(np.uint64)
    _train(examples, offsets, *places_by_key(examples.owners, len(profiles.classes)), profiles.starts, weights)
    return weights


@kernel
def _count_own_rows(examples: Examples, offsets: Array, starts: Array, counts: Array) -> None:
    for example, sign in enumerate(examples.signs):
        if sign > 0:
            own = counts[starts[examples.owners[example]] :]
            for entry in examples.entries[offsets[example] : offsets[example + 1]]:
                own[entry >> _PLACE_SHIFT] += 1


def _add_experts(profiles: Profiles, examples: Examples, afresh: Array, featuriser: File) -> None:
    """Train the experts, and then mask what only one of a class's rows has, in place."""
    profiles.set_column(EXPERT, train_experts(profiles, examples, afresh))
    counts = np.zeros(len(profiles.features), np.uint16)
    _count_own_rows(examples, offsets_of(examples.lengths), profiles.starts, counts)
    mask_single_rows(profiles, counts, load_as(SparseFeaturiser, featuriser))


def _has_own_rows(examples: Examples, profiles: Profiles) -> Array:
    return np.bincount(examples.owners[examples.signs > 0], minlength=len(profiles.classes)) > 0


@stage("experts")
def expert_block(work: Work, block: ProfileBlock, pieces: list[File], featuriser: File) -> ProfileBlock:
    """Train the experts of a block of classes on its examples from each shard, and give its profiles with them.

    A class with rows of its own among the examples starts afresh. Any other only learns to refuse more rows.
    """
    profiles, masses = block.read_with_masses()
    examples = Examples(**joined_fields(pieces))
    _add_experts(profiles, examples, _has_own_rows(examples, profiles), featuriser)
    return write_block(work, profiles, masses)


@stage("experts")
def retrain_experts(
    work: Work, grown: ProfileBlock, pieces: list[File], old: ProfileBlock, old_pieces: list[File], featuriser: File
) -> ProfileBlock:
    """Train afresh, on the old examples and the new, the experts of the classes that have gained rows.

    An expert that only went on from its weights would overrate its class, since no earlier rival could answer.
    """
    profiles, masses = grown.read_with_masses()
    added = Examples(**joined_fields(pieces))
    gained = _has_own_rows(added, profiles)
    earlier = (Examples(**read_fields(piece)) for piece in old_pieces)
    kept = chain(recut(earlier, old.read(), profiles, gained), recut([added], profiles, profiles, gained))
    examples = Examples(*map(np.concatenate, zip(*kept)))
    _add_experts(profiles, examples, gained, featuriser)
    return write_block(work, profiles, masses)

"""Soft decoding of a code made of segments, in each of which a group of classes shares a word.

A class's score is the mean, over the segments, of its group's log probability. Only the members of each segment's best
groups are scored, besides the classes that an earlier part has listed. For rows with several labels, it is the mean
of its groups' log odds.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dask_ecoc.codes.decoder import CodeDecoder
from dask_ecoc.codes.hadamard import Plan, score_words, signs
from dask_ecoc.kernels.arrays import Array, Scalar, Scratch, places_by_key, writable
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.heaps import NO_CLASS, NO_SCORE, replace_worst
from dask_ecoc.kernels.simd import LANES, largest, load, maximum, prefetch, splat, store, total
from dask_ecoc.parts import Batch, shared_property

UNUSED = -1e9  # the offset of a word that no group has

_WIDEST_BEAM = 6
_BEAMS = 16  # of all segments together
_FETCHED = 128  # members of a group that are fetched ahead
_RUN = 4 * LANES  # words


@leaf_kernel
def exponentiate(z: Array, offsets: Array, out: Array) -> tuple[float, float]:
    """Write exp(z + offsets - their maximum), taken as (1 + t/256)^256. Return the sum and that maximum."""
    peak = splat(UNUSED)
    for i in range(0, len(z), LANES):
        peak = maximum(peak, load(z, i) + load(offsets, i))
    shift, sums = splat(1 - largest(peak) / 256), splat(0)
    for i in range(0, len(z), LANES):
        t = maximum(splat(0.875), (load(z, i) + load(offsets, i)) * splat(1 / 256) + shift)
        for _ in range(8):
            t = t * t
        store(out, i, t)
        sums = sums + t
    return total(sums), largest(peak)


class _Groups(NamedTuple):
    """Groups are numbered across the segments: segment * words + message."""

    of_class: Array  # classes by segments
    starts: Array  # by group: where its members begin
    members: Array
    of_member: Array  # `of_class[members]`, so that a group's are read in one sweep
    offsets: Array  # segments by words
    biases: Array  # likewise, if scores are log odds; otherwise empty
    smallest: int  # members of a group that has any
    largest: int


@leaf_kernel
def _total(z: Array, groups: Array, place: int) -> Scalar:
    total = np.float32(0)
    for segment in range(groups.shape[1]):
        total += z[groups[place, segment]]
    return total


@leaf_kernel
def _best_groups(z: Array, offsets: Array, first: int, groups: Array, scores: Array) -> None:
    """Find one segment's best groups. Most runs of words have none, which their maximum shows at once."""
    scores[:] = NO_SCORE
    for start in range(0, len(z), _RUN):
        stop = min(start + _RUN, len(z))
        peak = splat(NO_SCORE)
        for word in range(start, stop, LANES):
            peak = maximum(peak, load(z, word) + load(offsets, word))
        if largest(peak) > scores[0]:
            for word in range(np.uint64(start), np.uint64(stop)):
                if z[word] + offsets[word] > scores[0]:
                    replace_worst(groups, scores, first + np.int64(word), z[word] + offsets[word])


@leaf_kernel
def _prefetch_members(groups: _Groups, best: Array) -> None:
    segments = groups.of_member.shape[1]
    for group in best:
        start = np.int64(groups.starts[group])
        stop = min(np.int64(groups.starts[group + 1]), start + _FETCHED)
        for place in range(start * segments, stop * segments, 32):
            prefetch(groups.of_member, place)
        for place in range(start, stop, 16):
            prefetch(groups.members, place)


@leaf_kernel
def _total_members(z: Array, of_member: Array, totals: Array) -> None:
    """Sum the scores of each member's groups. A loop over so few segments would cost more than its additions."""
    segments = of_member.shape[1]
    totals[:] = 0
    for s in range(0, segments - 3, 4):
        s0, s1, s2, s3 = np.uint64(s), np.uint64(s + 1), np.uint64(s + 2), np.uint64(s + 3)
        for i in range(len(totals)):
            totals[i] += z[of_member[i, s0]] + z[of_member[i, s1]] + z[of_member[i, s2]] + z[of_member[i, s3]]
    for segment in range(np.uint64(segments - segments % 4), np.uint64(segments)):
        for i in range(len(totals)):
            totals[i] += z[of_member[i, segment]]


@leaf_kernel
def _offer(members: Array, totals: Array, is_listed: Array, classes: Array, scores: Array) -> None:
    """Put members in a heap. One that has dropped out of it can never return, since its total stays the same."""
    for i in range(len(members)):
        if totals[i] > scores[0] and not is_listed[members[i]]:
            if scores[0] > NO_SCORE:
                is_listed[classes[0]] = False
            is_listed[members[i]] = True
            replace_worst(classes, scores, members[i], totals[i])


@kernel
def _decode(
    plan: Plan,
    groups: _Groups,
    searched: Array,
    beam: int,
    outputs: Array,
    listed: Array,
    is_listed: Array,
    classes: Array,
    scores: Array,
) -> None:
    """Fill `classes` and `scores`. `is_listed` marks the classes to pass over, and is left as it is.

    `searched` is like the groups' offsets, for those that have other members.
    """
    segments, words = groups.offsets.shape
    z, scratch = np.empty(segments * words, np.float32), np.empty(words, np.float32)
    best, best_scores = np.empty((segments, beam), np.int32), np.empty(beam, np.float32)
    totals = np.empty(groups.largest, np.float32)
    for row in range(len(outputs)):
        normaliser, count = 0.0, 0
        for known in listed[row]:
            prefetch(groups.of_class, known * segments)
        for segment in range(segments):
            own = z[segment * words : (segment + 1) * words]
            score_words(plan, outputs[row, segment], own)
            for word in range(groups.biases.shape[1]):
                own[word] += groups.biases[segment, word]
            _best_groups(own, searched[segment], segment * words, best[segment], best_scores)
            _prefetch_members(groups, best[segment])
            if not groups.biases.size:
                mass, peak = exponentiate(own, groups.offsets[segment], scratch)
                normaliser += np.log(mass) + peak
        for known in listed[row]:
            if known != NO_CLASS:
                classes[row, count] = known
                scores[row, count] = _total(z, groups.of_class, known)
                is_listed[known] = True
                count += 1
        more_classes = classes[row, count:]
        more_scores = scores[row, count:]
        more_scores[:] = NO_SCORE
        for rank in range(beam - 1 if len(more_scores) else -1, -1, -1):  # a heap's last entries are among its best
            for segment in range(segments):
                start = groups.starts[best[segment, rank]]
                stop = groups.starts[best[segment, rank] + 1]
                _total_members(z, groups.of_member[start:stop], totals[: stop - start])
                _offer(groups.members[start:stop], totals, is_listed, more_classes, more_scores)
        for place in range(scores.shape[1]):
            scores[row, place] = (scores[row, place] - normaliser) / segments
            is_listed[classes[row, place]] = False


def beam_of(segments: int) -> int:
    return int(np.clip(_BEAMS // segments, 1, _WIDEST_BEAM))


def word_offsets(messages: Array, bits: int) -> Array:
    """What to add to each word's score so that only those with members can win."""
    return np.where(np.bincount(messages, minlength=1 << bits) > 0, 0, UNUSED).astype(np.float32)


@dataclass(eq=False)
class GroupDecoder(CodeDecoder):
    kind = "group-decoder"
    version = 2
    bits: int
    masks: Array  # by column of one segment; all segments have the same code
    messages: Array  # classes by segments
    beam: int  # groups of each segment whose members are scored

    @cached_property
    def plan(self) -> Plan:
        return Plan.of(self.masks, 1 << self.bits)

    def words_of(self, classes: Array) -> Array:
        return np.hstack([signs(segment, self.masks) for segment in self.messages[classes].T])

    def column_outputs(self, outputs: Array) -> Array:
        segments = np.hsplit(outputs, self.messages.shape[1])
        return np.hstack([each[:, : len(self.masks)] for each in segments])

    @property
    def _biases(self) -> Array:
        return np.empty((0, 0), np.float32)

    @shared_property
    def _groups(self) -> _Groups:
        segments = self.messages.shape[1]
        of_class = (self.messages + (np.arange(segments) << self.bits)).astype(
            np.uint16 if segments << self.bits <= 1 << 16 else np.uint32
        )
        places, starts = places_by_key(of_class.ravel(), segments << self.bits)
        members = places // np.uint32(segments)
        offsets = np.stack([word_offsets(each, self.bits) for each in self.messages.T])
        sizes = np.diff(starts)
        extremes = int(sizes[sizes > 0].min()), int(sizes.max())
        of_member = of_class.take(members, axis=0)
        return _Groups(of_class, starts.astype(np.uint32), members, of_member, offsets, self._biases, *extremes)

    @cached_property
    def _is_listed(self) -> Scratch:
        return Scratch()

    def apply(self, batch: Batch) -> None:
        count = len(batch.outputs)
        class_count, segments = self.messages.shape
        listed = batch.classes if len(batch.classes) else np.empty((count, 0), np.int32)
        searched, smallest = self._groups.offsets, self._groups.smallest
        is_listed = self._is_listed.array(class_count, np.bool_)
        if batch.allowed is not None:
            sizes = np.stack([np.bincount(each[batch.allowed], minlength=1 << self.bits) for each in self.messages.T])
            searched, smallest = np.where(sizes, 0, UNUSED).astype(np.float32), int(sizes[sizes > 0].min())
            is_listed, class_count = ~batch.allowed, int(sizes[0].sum())
        size = min(listed.shape[1] + batch.shortlist, class_count)
        beam = min(max(self.beam, -(-size // smallest)), 1 << self.bits)  # enough to fill the list
        batch.classes, batch.scores = np.empty((count, size), np.int32), np.empty((count, size), np.float32)
        outputs = writable(batch.outputs, np.float32).reshape(count, segments, -1)
        _decode(self.plan, self._groups, searched, beam, outputs, listed, is_listed, batch.classes, batch.scores)


@dataclass(eq=False)
class LabelDecoder(GroupDecoder):
    """The same code for rows with several labels, whose words have biases and do not compete."""

    kind = "label-decoder"
    version = 1
    biases: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))  # segments by words, once trained

    @property
    def _biases(self) -> Array:
        return np.array(self.biases)

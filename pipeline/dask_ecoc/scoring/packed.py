"""The narrow forms in which a model stores its two large tables. Each is unpacked in memory when it is first needed.

A command that answers a few rows should not wait for that. So if a table's first batch is small, only what those rows
need is unpacked, which gives the same answers.

Descriptions and precedents are tables of profiles too, and are stored in the same form.
"""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dask_ecoc.kernels.arrays import Array, Scalar, aligned_zeros, offsets_of
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.heaps import NO_CLASS
from dask_ecoc.parts import SHORTLIST, Batch, Part, Signals, shared_property
from dask_ecoc.scoring.linear import LinearScorer
from dask_ecoc.scoring.signals import CHANNELS, ProfileSignals
from dask_ecoc.similarity.index import Index
from dask_ecoc.similarity.matching import MATCHES
from dask_ecoc.similarity.profiles import CENTROID, EXPERT, PEAK, Profiles
from dask_ecoc.storage.packing import concatenated

ENTRY_BYTES = 4  # of a profile's entry, and again for each gap that 16 bits cannot hold
CLASS_BYTES = 18
ZERO_SHOT = "class.rowless"  # the signal that a class is known by its descriptions alone

_FAR = 0xFFFF
_FEW_ROWS = 64
_WEIGHT_STEP = 18  # 8-bit weights are rounded to the multiples of this from -7 to 7 times
_UNPACKING = threading.Lock()  # so that threads which start together do not each unpack a table
# The 8-bit values that a profile's codes stand for. They rise as squares, since most values are small.
_RISING = np.maximum(np.rint(127 * (np.arange(32) / 31) ** 2), np.arange(32)).astype(np.int8)  # 5 bits
_SIGNED = np.r_[_RISING, -_RISING]  # 6 bits

_DESCRIPTION_MATCHES = [(channel, name) for channel in range(CHANNELS) for name in ("centroid", "covered")]
_DESCRIPTION_SIGNALS = (*(f"description.channel{channel}.{name}" for channel, name in _DESCRIPTION_MATCHES), ZERO_SHOT)
_DESCRIPTION_COLUMNS = [len(MATCHES) * channel + MATCHES.index(name) for channel, name in _DESCRIPTION_MATCHES]

_VOTERS = 48  # precedents that vote
_VOTER_BUDGET = 8000  # postings read for a row
_PRECEDENT_SIGNALS = ("precedents.share", "precedents.log_share", "precedents.log_votes", "precedents.nearest")


def _nearest_codes(levels: Array) -> Array:
    """For each 8-bit value, by its bits, the code of the nearest level."""
    values = np.arange(256).astype(np.int8).astype(int)
    return np.abs(values[:, None] - levels).argmin(axis=1).astype(np.uint64)


_RISING_CODES, _SIGNED_CODES = _nearest_codes(_RISING), _nearest_codes(_SIGNED)


def _is_first_and_small(part: Part, batch: Batch) -> bool:
    is_first = not vars(part).get("_has_served")
    vars(part)["_has_served"] = True
    return is_first and batch.features.shape[0] <= _FEW_ROWS


@kernel
def _pack_weights(weights: Array, pairs: Array) -> None:
    for i in range(len(pairs)):
        low = np.int32(np.rint(np.float32(weights[2 * i]) * np.float32(1 / _WEIGHT_STEP)))
        high = np.int32(np.rint(np.float32(weights[2 * i + 1]) * np.float32(1 / _WEIGHT_STEP)))
        pairs[i] = (high + 8) << 4 | (low + 8)


@kernel
def _unpack_weights(pairs: Array, weights: Array) -> None:
    for i in range(len(pairs)):
        weights[2 * i] = ((pairs[i] & 15) - 8) * _WEIGHT_STEP
        weights[2 * i + 1] = ((pairs[i] >> 4) - 8) * _WEIGHT_STEP


@dataclass(eq=False)
class PackedScorer(Part):
    """Linear columns without biases, at four bits a weight."""

    kind = "packed-scorer"
    pairs: Array  # features by half the columns: an even column's weight plus 8 in the low bits, the next's above
    scales: Array  # by feature

    @classmethod
    def of(cls, scorer: LinearScorer, features: int) -> Self:
        """Pack the commonest features' weights, from a scorer that has one block of 8-bit weights."""
        (weights,) = scorer.weights[:, :features]
        pairs = np.empty((len(weights), weights.shape[1] // 2), np.uint8)
        _pack_weights(weights.reshape(-1), pairs.reshape(-1))
        return cls(pairs, scorer.scales[0, :features])

    @shared_property
    def _scorer(self) -> LinearScorer:
        return self._unpacked(None)

    def _unpacked(self, features: Array | None) -> LinearScorer:
        """Unpack the weights of all features, or else of some."""
        weights = aligned_zeros((1, len(self.pairs), 2 * self.pairs.shape[1]), np.int8)
        if features is None:
            _unpack_weights(self.pairs.reshape(-1), weights.reshape(-1))
        else:
            for feature in set(features[features < len(self.pairs)].tolist()):
                _unpack_weights(self.pairs[feature], weights[0, feature])
        return LinearScorer(weights, self.scales[None], np.zeros(weights.shape[2], np.float32))

    @property
    def row_bytes(self) -> int:
        return 16 * self.pairs.shape[1]

    def apply(self, batch: Batch) -> None:
        with _UNPACKING:
            scorer = self._unpacked(batch.features.indices) if _is_first_and_small(self, batch) else self._scorer
        scorer.apply(batch)


@kernel
def _sort_keys(starts: Array, features: Array, bits: Array, keys: Array) -> None:
    """Make each entry one number: its class, its feature in 24 bits, and the 16 bits of its values' codes."""
    for c in range(len(starts) - 1):
        for p in range(starts[c], starts[c + 1]):
            codes = (
                _RISING_CODES[bits[p, CENTROID]]
                | _RISING_CODES[bits[p, PEAK]] << np.uint64(5)
                | _SIGNED_CODES[bits[p, EXPERT]] << np.uint64(10)
            )
            keys[p] = np.uint64(c) << np.uint64(40) | np.uint64(features[p]) << np.uint64(16) | codes


@kernel
def _pack_entries(starts: Array, keys: Array, gaps: Array, codes: Array, far: Array) -> int:
    """Write sorted keys as gaps and codes, and return the count of the features that went to `far`."""
    count = 0
    for c in range(len(starts) - 1):
        previous = 0
        for p in range(starts[c], starts[c + 1]):
            feature = keys[p] >> 16 & 0xFFFFFF
            gaps[p] = min(feature - previous, _FAR)
            codes[p] = keys[p] & 0xFFFF
            far[count] = feature
            count += feature - previous >= _FAR
            previous = feature
    return count


@leaf_kernel
def _unpack_values(code: Scalar, values: Array) -> None:
    values[CENTROID] = _RISING[code & 31]
    values[PEAK] = _RISING[code >> 5 & 31]
    values[EXPERT] = _SIGNED[code >> 10]


@kernel
def _unpack_entries(starts: Array, gaps: Array, codes: Array, far: Array, features: Array, values: Array) -> None:
    count = 0
    for c in range(len(starts) - 1):
        feature = 0
        for p in range(np.uint64(starts[c]), np.uint64(starts[c + 1])):
            feature += gaps[p]
            if gaps[p] == _FAR:
                feature = far[count]
                count += 1
            features[p] = feature
            _unpack_values(codes[p], values[p])


@kernel
def _unpack_some(
    packed: tuple[Array, Array, Array, Array], of_class: Array, of_feature: Array, unpacked: tuple[Array, Array, Array]
) -> None:
    """Unpack the entries whose class and feature are both marked. `unpacked` is offsets, features and values."""
    starts, gaps, codes, far = packed
    new_starts, features, values = unpacked
    count = end = 0
    for c in range(len(starts) - 1):
        own = gaps[starts[c] : starts[c + 1]]
        if of_class[c]:
            feature = np.uint32(0)
            for p in range(len(own)):
                feature = np.uint32(feature + own[p])
                if own[p] == _FAR:
                    feature = far[count]
                    count += 1
                if of_feature[feature]:
                    features[end] = feature
                    _unpack_values(codes[starts[c] + p], values[end])
                    end += 1
        else:
            for p in range(len(own)):
                count += own[p] == _FAR
        new_starts[c + 1] = end


@dataclass(eq=False)
class PackedProfiles(Part):
    """The profiles, at four bytes an entry. It lists candidates by an index that it builds from them.

    A class's entries are in the order of their features, and each holds the gap from the one before.
    """

    kind = "packed-profiles"
    width: int
    sizes: Array  # by class: rows learned
    lengths: Array  # by class: entries
    scales: Array  # classes by 3
    gaps: Array  # by entry; _FAR says that the feature is the next of `far`
    codes: Array  # by entry: from the lowest bits up, 5 for the centroid, 5 for the peak and 6 for the expert
    far: Array

    @classmethod
    def of(cls, profiles: Profiles) -> Self:
        """Pack 8-bit profiles."""
        count = len(profiles.features)
        keys = np.empty(count, np.uint64)
        _sort_keys(profiles.starts, profiles.features, profiles.values.view(np.uint8), keys)
        keys.sort()
        gaps, codes = np.empty((2, count), np.uint16)
        far = np.empty(count + 1, np.uint32)
        far = far[: _pack_entries(profiles.starts, keys.view(np.int64), gaps, codes, far)]
        sizes = np.minimum(profiles.sizes, np.iinfo(np.uint32).max).astype(np.uint32)
        return cls(profiles.width, sizes, np.diff(profiles.starts).astype(np.uint16), profiles.scales, gaps, codes, far)

    @classmethod
    def joined(cls, blocks: Iterable["PackedProfiles"]) -> Self:
        """Join consecutive blocks of classes."""
        return cls(**concatenated(block.fields() for block in blocks))

    @property
    def entry_bytes(self) -> int:
        return ENTRY_BYTES * (len(self.gaps) + len(self.far))

    def unpacked(self) -> ProfileSignals:
        starts = offsets_of(self.lengths)
        features = np.empty(len(self.gaps), np.uint32)
        values = np.empty((len(self.gaps), 3), np.int8)
        _unpack_entries(starts, self.gaps, self.codes, self.far, features, values)
        classes = np.arange(len(self.sizes), dtype=np.int32)
        return ProfileSignals(self.width, classes, self.sizes, starts, features, values, self.scales)

    def unpacked_for(self, classes: Array | slice, features: Array | slice) -> ProfileSignals:
        """Unpack only the entries of some classes and features."""
        of_class, of_feature = np.zeros(len(self.sizes), bool), np.zeros(self.width, bool)
        of_class[classes] = True
        of_feature[features] = True
        starts = np.zeros(len(self.sizes) + 1, np.int64)
        room = np.empty(len(self.gaps), np.uint32), np.empty((len(self.gaps), 3), np.int8)
        _unpack_some((offsets_of(self.lengths), self.gaps, self.codes, self.far), of_class, of_feature, (starts, *room))
        kept, values = (each[: starts[-1]] for each in room)
        numbers = np.arange(len(self.sizes), dtype=np.int32)
        return ProfileSignals(self.width, numbers, self.sizes, starts, kept, values, self.scales)

    @shared_property
    def _tables(self) -> tuple[ProfileSignals, Index]:
        profiles = self.unpacked()
        return profiles, Index.of(profiles)

    def apply(self, batch: Batch) -> None:
        if _is_first_and_small(self, batch):
            features = batch.features.indices
            Index.of(self.unpacked_for(slice(None), features[features < self.width])).apply(batch)
            batch.profiles = self
            return
        with _UNPACKING:
            profiles, index = self._tables
        index.apply(batch)
        batch.profiles = profiles


@dataclass(eq=False)
class PackedSignals(Part):
    """Gives the signals of the packed profiles, which come earlier in a model, once the shortlist is final."""

    kind = "packed-signals"

    row_bytes = ProfileSignals.row_bytes

    def apply(self, batch: Batch) -> None:
        assert batch.profiles is not None
        if isinstance(batch.profiles, PackedProfiles):
            batch.profiles = batch.profiles.unpacked_for(batch.classes, slice(None))
        batch.profiles.apply(batch)


@dataclass(eq=False)
class Descriptions(PackedProfiles):
    """Matches a row with what the class file says of each listed class, apart from that class's rows.

    It follows the signals of the classes' whole profiles.
    """

    kind = "descriptions"

    @property
    def row_bytes(self) -> int:
        return 4 * (4 * len(MATCHES) + len(_DESCRIPTION_SIGNALS)) * 2 * SHORTLIST

    @shared_property
    def _profiles(self) -> ProfileSignals:
        """The table, with one more profile. That is empty, and serves the classes that warm starts have added."""
        lengths, sizes = np.pad(self.lengths, (0, 1)), np.pad(self.sizes, (0, 1))
        return replace(self, lengths=lengths, sizes=sizes, scales=np.pad(self.scales, ((0, 1), (0, 0)))).unpacked()

    def apply(self, batch: Batch) -> None:
        assert isinstance(batch.profiles, ProfileSignals)
        own = np.minimum(batch.classes, np.int32(len(self.sizes)))
        matches = self._profiles.matches(batch, own)[:, :, _DESCRIPTION_COLUMNS]
        is_zero_shot = batch.profiles.sizes[batch.classes] <= self._profiles.sizes[own]
        values = np.concatenate([matches, is_zero_shot[:, :, None]], axis=2, dtype=np.float32)
        batch.signals.append(Signals(_DESCRIPTION_SIGNALS, (0,) * len(_DESCRIPTION_SIGNALS), values))


@kernel
def _count_votes(
    nearest: Array, likeness: Array, voters: tuple[Array, ...], listed: Array, places: Array, tallies: Array
) -> None:
    """Fill `tallies`, rows by listed labels by 2, with each label's votes and the likeness of its nearest voter.

    `places` has a zero for each label, and is left so.
    """
    starts, labels, sizes = voters
    for row in range(len(listed)):
        for place in range(listed.shape[1]):
            places[listed[row, place]] = place + 1
        for n in range(nearest.shape[1]):
            other = nearest[row, n]
            if other == NO_CLASS:
                continue
            for label in labels[starts[other] : starts[other + 1]]:
                at = places[label] - 1
                if at >= 0:
                    tallies[row, at, 0] += likeness[row, n] ** 4 / np.float32(sizes[other])
                    tallies[row, at, 1] = max(tallies[row, at, 1], likeness[row, n])
        for place in range(listed.shape[1]):
            places[listed[row, place]] = 0


@dataclass(eq=False)
class Precedents(PackedProfiles):
    """Keeps groups of training rows with their labels, and tells the ranker which labels a row's nearest ones have.

    Labels that come together do so in patterns that no linear model of one label can see, and similar rows show them.
    Each group, or precedent, has a profile: the heaviest features of its rows' mean.
    It votes by the fourth power of its likeness, and its rows share that vote.
    """

    kind = "precedents"
    label_counts: Array  # by precedent
    labels: Array  # each as often as the precedent's rows have it

    @shared_property
    def _search(self) -> tuple[Index, Array, Array]:
        return Index.of(self.unpacked()), offsets_of(self.label_counts), np.array(self.labels, np.int32)

    def apply(self, batch: Batch) -> None:
        with _UNPACKING:
            index, starts, labels = self._search
        nearest, likeness = index.search(batch.features, _VOTERS, _VOTER_BUDGET)
        places = np.zeros(max(labels.max(initial=0), batch.classes.max()) + 1, np.int32)
        tallies = np.zeros((*batch.classes.shape, 2), np.float32)
        _count_votes(nearest, likeness, (starts, labels, self.sizes), batch.classes, places, tallies)
        votes, best = tallies[:, :, 0], tallies[:, :, 1]
        shares = votes / (np.sum(likeness**4, axis=1, keepdims=True) + np.float32(1e-9))
        values = np.stack([shares, np.log(shares + np.float32(0.02)), np.log(votes + np.float32(1e-4)), best], axis=2)
        batch.signals.append(Signals(_PRECEDENT_SIGNALS, (0,) * len(_PRECEDENT_SIGNALS), values))

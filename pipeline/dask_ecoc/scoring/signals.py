"""The parts that give the ranker its signals: how well a row matches each listed class's profile, channel by channel.

A channel is a kind of feature, and kinds mean different things. Shared pairs of letters survive a misspelling that
ruins every longer n-gram, and a shared category says less than a shared word. The ranker learns how far to trust each.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from dask_ecoc.features.keys import GRAM, KIND_MASK, NUMERIC, PAIR, SHORT_GRAM, WORD
from dask_ecoc.features.style import TextStyle
from dask_ecoc.kernels.arrays import Array, Csr, Scratch, csr, sparse
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.parts import SHORTLIST, Batch, Part, Signals
from dask_ecoc.similarity.matching import COVERED, MATCHES, match
from dask_ecoc.similarity.profiles import CENTROID, EXPERT, PEAK, Profiles

CHANNELS = 4
CODE_SCORE = "code.score"

_FREQUENCY_BANDS = (1 << 10, 1 << 15)  # columns; for sparse features, of which nothing else is known
_MATCH_NAMES = tuple(f"channel{channel}.{name}" for channel in range(CHANNELS) for name in MATCHES)
_MATCH_START = (3, 0, 2, 3, 0, 0) * CHANNELS
_CONTEXT_NAMES = (CODE_SCORE, "class.size", "row.length", "peak.a_covered", "centroid.a_peak", "expert.a_peak")
_CONTEXT_START = (0.6, 0, 0, 0, 0, 0)
_LEAST_DIVISOR = np.float32(0.05)


@kernel
def _split(rows: Csr, channels: Array, split: Csr) -> None:
    starts, features, values = rows
    new_starts, new_features, new_values = split
    cursors = np.empty(CHANNELS, np.int64)
    for row in range(len(starts) - 1):
        cursors[:] = 0
        for p in range(starts[row], starts[row + 1]):
            cursors[channels[features[p]]] += 1
        for channel in range(CHANNELS):
            first = new_starts[CHANNELS * row + channel]
            new_starts[CHANNELS * row + channel + 1] = first + cursors[channel]
            cursors[channel] = first
        for p in range(starts[row], starts[row + 1]):
            channel = channels[features[p]]
            new_features[cursors[channel]] = features[p]
            new_values[cursors[channel]] = values[p]
            cursors[channel] += 1


@dataclass(eq=False)
class Channels(Part):
    """Splits each row into one row for each channel."""

    kind = "channels"
    of_feature: Array  # uint8

    @classmethod
    def of(cls, keys: Array, text: bool, style: TextStyle) -> Self:
        """Word pairs are weighed apart where they are most of a row, if no other features need the last channel."""
        kinds = keys & KIND_MASK
        channels = np.full(KIND_MASK + 1, CHANNELS - 1, np.uint8)
        pairs_apart = (style.documents or style.unspaced) and bool(np.all(kinds >= WORD))
        channels[[SHORT_GRAM, GRAM, WORD, PAIR]] = 0, 1, 2, 2 + pairs_apart
        bands = np.searchsorted(_FREQUENCY_BANDS, np.arange(len(keys)), "right").astype(np.uint8)
        return cls(channels[kinds] if text else np.where(kinds < NUMERIC, bands, channels[kinds]))

    def apply(self, batch: Batch) -> None:
        rows, width = batch.features.shape
        entries = int(batch.features.indptr[-1])
        split = np.zeros(CHANNELS * rows + 1, np.int32), np.empty(entries, np.int32), np.empty(entries, np.float32)
        _split(csr(batch.features), self.of_feature, split)
        batch.by_channel = sparse(*split, width)


@kernel
def _fill_context(matches: Array, listed: tuple[Array, Array], sizes: Array, starts: Array, context: Array) -> None:
    """Write the signals of _CONTEXT_NAMES. The ratios are of all channels, and a small network would not find them."""
    classes, scores = listed
    for row in range(len(context)):
        length = np.log1p(np.float32(starts[row + 1] - starts[row]))
        for i in range(context.shape[1]):
            centroid = peak = expert = covered = np.float32(0)
            for first in range(0, matches.shape[2], len(MATCHES)):
                centroid += matches[row, i, first + CENTROID]
                peak += matches[row, i, first + PEAK]
                expert += matches[row, i, first + EXPERT]
                covered += matches[row, i, first + COVERED]
            own = context[row, i]
            own[0], own[1], own[2] = scores[row, i], sizes[classes[row, i]], length
            own[3] = peak / (covered + _LEAST_DIVISOR)
            own[4] = centroid / (peak + _LEAST_DIVISOR)
            own[5] = expert / (peak + _LEAST_DIVISOR)


@dataclass(eq=False)
class ProfileSignals(Profiles, Part):
    """The table of all profiles, as a part of a model."""

    kind = "profiles"

    @property
    def row_bytes(self) -> int:
        return 4 * (len(_MATCH_NAMES) + len(_CONTEXT_NAMES)) * 2 * SHORTLIST

    @cached_property
    def _slots(self) -> Scratch:
        return Scratch()

    @cached_property
    def _log_sizes(self) -> Array:
        """A held-out row never belongs to a class of one row. The ranker must not learn that such classes lose."""
        return np.log(np.maximum(self.sizes, 2), dtype=np.float32)

    def matches(self, batch: Batch, classes: Array) -> Array:
        return match(self, batch.by_channel, classes, self._slots)

    def apply(self, batch: Batch) -> None:
        matches = self.matches(batch, batch.classes)
        context = np.empty((*batch.classes.shape, len(_CONTEXT_NAMES)), np.float32)
        _fill_context(matches, (batch.classes, batch.scores), self._log_sizes, batch.features.indptr, context)
        batch.profiles = self
        batch.signals.append(Signals(_MATCH_NAMES, _MATCH_START, matches))
        batch.signals.append(Signals(_CONTEXT_NAMES, _CONTEXT_START, context))


def _usual_sums() -> dict[str, list[str]]:
    matches = {name: [f"channel{n}.{name}" for n in range(CHANNELS)] for name in ("expert", "centroid")}
    return {f"behind.{name}": terms for name, terms in ({"code": [CODE_SCORE]} | matches).items()}


@dataclass(eq=False)
class Margins(Part):
    """Gives sums of earlier signals, each less the greatest such sum of its row.

    A softmax makes that comparison by itself. Log odds that are fitted one label at a time do not.
    """

    kind = "standings"
    sums: dict[str, list[str]] = field(default_factory=_usual_sums)  # by the name of the new signal

    def apply(self, batch: Batch) -> None:
        sums = np.zeros((*batch.classes.shape, len(self.sums)), np.float32)
        for place, terms in enumerate(self.sums.values()):
            for block in batch.signals:
                for column in np.flatnonzero([name in terms for name in block.names]):
                    sums[:, :, place] += block.values[:, :, column]
        batch.signals.append(Signals(tuple(self.sums), (0,) * len(self.sums), sums - sums.max(axis=1, keepdims=True)))

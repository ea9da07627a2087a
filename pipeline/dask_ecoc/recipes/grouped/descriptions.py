"""The part that matches a row with what the class file says of each listed class, apart from that class's rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dask_ecoc.parts import SHORTLIST, Batch, Signals
from dask_ecoc.recipes.grouped.packed import PackedProfiles
from dask_ecoc.recipes.grouped.signals import ProfileSignals
from dask_ecoc.similarity.matching import MATCHES

ROWLESS = "class.rowless"

_TEXT_CHANNELS = 3
_USED = [(channel, name) for channel in range(_TEXT_CHANNELS) for name in ("centroid", "covered")]
_NAMES = (*(f"description.channel{channel}.{name}" for channel, name in _USED), ROWLESS)
_COLUMNS = [len(MATCHES) * channel + MATCHES.index(name) for channel, name in _USED]


@dataclass(eq=False)
class Descriptions(PackedProfiles):
    """Profiles of the rows that came from the class file. It follows the signals of the classes' whole profiles."""

    kind = "descriptions"

    @property
    def row_bytes(self) -> int:
        return 4 * (4 * len(MATCHES) + len(_NAMES)) * 2 * SHORTLIST

    @cached_property
    def _profiles(self) -> ProfileSignals:
        """The table, with one more profile. That is empty, and serves the classes that warm starts have added."""
        lengths, sizes = np.pad(self.lengths, (0, 1)), np.pad(self.sizes, (0, 1))
        return replace(self, lengths=lengths, sizes=sizes, scales=np.pad(self.scales, ((0, 1), (0, 0)))).unpacked()

    def apply(self, batch: Batch) -> None:
        assert isinstance(batch.profiles, ProfileSignals)
        own = np.minimum(batch.classes, np.int32(len(self.sizes)))
        matches = self._profiles.matches(batch, own)[:, :, _COLUMNS]
        is_rowless = batch.profiles.sizes[batch.classes] <= self._profiles.sizes[own]
        values = np.concatenate([matches, is_rowless[:, :, None]], axis=2, dtype=np.float32)
        batch.signals.append(Signals(_NAMES, (0,) * len(_NAMES), values))

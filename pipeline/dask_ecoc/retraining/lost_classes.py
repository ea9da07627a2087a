"""Count the classes that the current version has and a new one lacks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dask_ecoc.jobs.saved_model import SavedModel
from dask_ecoc.model import folder
from dask_ecoc.model.classes import UNKNOWN
from dask_ecoc.storage.work import Work, stage

_EXAMPLES = 5
_TINY_CLASS = 2  # rows; such classes come and go as a window of recent rows moves on
_MOST_LOST_WITH_TINY = 0.1  # of the classes, unless the margin is wider


@dataclass(frozen=True)
class Loss:
    classes: int  # all that are lost; the next five fields leave out the retired ones
    unintended: int
    share_of_classes: float
    share_without_tiny: float
    share_of_rows: float  # of the current version's training rows
    largest: list[str]
    not_gone: list[str]  # a few retired labels that the new version still has

    def objection(self, margin: float) -> str | None:
        """Say why the loss is too large, if it is."""
        within_margin = max(self.share_without_tiny, self.share_of_rows) <= margin
        if within_margin and self.share_of_classes <= max(margin, _MOST_LOST_WITH_TINY):
            return None
        return (
            f"it has lost {self.unintended:,} of the current version's classes ({self.share_of_classes:.1%} of them, "
            f"with {self.share_of_rows:.1%} of its rows), such as {', '.join(map(repr, self.largest))}. "
            "To retire classes on purpose, list their labels in `retired` under [store]"
        )


@stage("gate")
def find_lost_classes(work: Work, current: SavedModel, new: SavedModel, retired: list[str]) -> Loss:
    before = folder.read_classes(current.url)
    after = folder.read_classes(new.url)
    labels = pa.array(retired, pa.string())
    lost = np.flatnonzero(after.numbers(before.strings) == UNKNOWN)
    unintended = np.setdiff1d(lost, before.numbers(labels))
    sizes = before.counts[unintended]
    return Loss(
        classes=len(lost),
        unintended=len(unintended),
        share_of_classes=len(unintended) / len(before),
        share_without_tiny=int(np.count_nonzero(sizes > _TINY_CLASS)) / len(before),
        share_of_rows=float(sizes.sum() / before.counts.sum()),
        largest=before.strings.take(unintended[np.argsort(-sizes, kind="stable")[:_EXAMPLES]]).to_pylist(),
        not_gone=labels.filter(after.numbers(labels) != UNKNOWN)[:_EXAMPLES].to_pylist(),
    )

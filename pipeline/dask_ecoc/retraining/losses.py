"""What a new version has lost against the current one: classes that it lacks, and rows that it gets wrong."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.jobs.evaluate.metrics import row_f1
from dask_ecoc.jobs.saved_model import SavedModel, model_classes, model_parts
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import UNKNOWN
from dask_ecoc.model.label_sets import hits_of
from dask_ecoc.model.ranking import rank, rank_likely
from dask_ecoc.retraining.versions import Shortfalls
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage

_EXAMPLES = 5
_TINY_CLASS = 2  # rows; such classes come and go as a window of recent rows moves on
_MOST_LOST_WITH_TINY = 0.1  # of the classes, unless the margin is wider


@dataclass(frozen=True)
class Loss:
    classes: int  # all that are lost; the next three fields leave out the retired ones
    unintended: int
    shares: dict[str, float]  # of the current version's "classes", "classes without tiny" and training "rows"
    largest: list[str]
    gains: dict[str, float]  # the new classes, in the same measures
    not_gone: list[str]  # a few retired labels that the new version still has

    def net_shares(self) -> dict[str, float]:
        return {name: share - self.gains[name] for name, share in self.shares.items()}

    def objection(self, margin: float, shortfalls: Shortfalls) -> str | None:
        """Say why the loss is too large, alone or with those of the versions before, if it is."""
        for name, share in self.shares.items():
            limit = max(margin, _MOST_LOST_WITH_TINY) if name == "classes" else margin
            before = shortfalls.get(name, 0)
            if share and share + before > limit:
                earlier = f", and the versions before it have already lost {before:.1%}" if share <= limit else ""
                return (
                    f"it has lost {self.unintended:,} of the current version's classes "
                    f"({self.shares['classes']:.1%} of them, with {self.shares['rows']:.1%} of its rows), "
                    f"such as {', '.join(map(repr, self.largest))}{earlier}. "
                    "List classes that have new labels in a `rename` table under [input], "
                    "and those that end in `retired` under [store]"
                )
        return None


@stage("gate")
def find_lost_classes(work: Work, current: SavedModel, new: SavedModel, retired: list[str]) -> Loss:
    before, after = model_classes(current), model_classes(new)
    labels = pa.array(retired, pa.string())
    lost = np.flatnonzero((after.numbers(before.strings) == UNKNOWN) & (before.counts > 0))  # or else it was merged
    unintended = np.setdiff1d(lost, before.numbers(labels))
    sizes = before.counts[unintended]
    return Loss(
        classes=len(lost),
        unintended=len(unintended),
        shares=_shares(sizes, before.counts),
        largest=before.strings.take(unintended[np.argsort(-sizes, kind="stable")[:_EXAMPLES]]).to_pylist(),
        gains=_shares(after.counts[before.numbers(after.strings) == UNKNOWN], before.counts),
        not_gone=labels.filter(after.numbers(labels) != UNKNOWN)[:_EXAMPLES].to_pylist(),
    )


def _shares(sizes: Array, all_sizes: Array) -> dict[str, float]:
    classes = int(np.count_nonzero(all_sizes))
    return {
        "classes": len(sizes) / classes,
        "classes without tiny": int(np.count_nonzero(sizes > _TINY_CLASS)) / classes,
        "rows": float(sizes.sum() / all_sizes.sum()),
    }


def disagreements(runner: Runner, old: SavedModel, new: SavedModel, rows: Parsed, measure: str) -> tuple[int, int]:
    """Count the rows on which `old` does better, and those on which `new` does, by "top1" or by "row_f1"."""
    before, after = ([runner.submit(measure_rows, model, part, measure) for part in rows.parts] for model in (old, new))
    return runner.result(runner.submit(count_disagreements, before, after))


@stage("gate")
def measure_rows(work: Work, model: SavedModel, part: RowFile, measure: str) -> File:
    parts = model_parts(model)
    rows = read_table(part.file)
    truth = parts.classes.truth(rows["label"])
    if measure == "top1" or parts.threshold is None:
        return work.write_fields(merits=hits_of(truth, rank(parts, rows, top=1).classes)[:, 0])
    return work.write_fields(merits=row_f1(truth, rank_likely(parts, rows, parts.threshold), parts.threshold))


@stage("gate")
def count_disagreements(work: Work, before: list[File], after: list[File]) -> tuple[int, int]:
    old, new = (np.concatenate([read_fields(file)["merits"] for file in files]) for files in (before, after))
    return int(np.count_nonzero(old > new)), int(np.count_nonzero(new > old))

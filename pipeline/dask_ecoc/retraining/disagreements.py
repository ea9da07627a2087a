"""Count the rows on which one of two models is right and the other wrong."""

import numpy as np

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.jobs.saved_model import SavedModel, model_parts
from dask_ecoc.model.model import rank
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage


def disagreements(runner: Runner, old: SavedModel, new: SavedModel, rows: Parsed) -> tuple[int, int]:
    """Count the rows that only `old` gets right, and those that only `new` does."""
    before, after = ([runner.submit(mark_right, model, part).output for part in rows.parts] for model in (old, new))
    return runner.result(runner.submit(count_disagreements, before, after))


@stage("gate")
def mark_right(work: Work, model: SavedModel, part: RowFile) -> File:
    """Mark the rows whose first answer is right."""
    parts = model_parts(model)
    rows = read_table(part.file)
    return work.write_fields(right=rank(parts, rows, top=1).classes[:, 0] == parts.classes.numbers(rows["label"]))


@stage("gate")
def count_disagreements(work: Work, before: list[File], after: list[File]) -> tuple[int, int]:
    old, new = (np.concatenate([read_fields(file)["right"] for file in files]) for files in (before, after))
    return int(np.count_nonzero(old & ~new)), int(np.count_nonzero(new & ~old))

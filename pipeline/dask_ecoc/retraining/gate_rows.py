"""Gate: pick the rows that neither of two versions was trained or calibrated on."""

import numpy as np

from dask_ecoc.dataset.census import weighted_rows
from dask_ecoc.dataset.draws import DRAWS
from dask_ecoc.dataset.parse import RowFile, store_rows
from dask_ecoc.jobs.saved_model import SavedModel
from dask_ecoc.model import folder
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage


@stage("gate")
def used_draws(work: Work, models: list[SavedModel], validation: list[RowFile], share: float) -> File:
    """Draws within the gate's share that were used after all: as a class's one sure row, or for calibration."""
    used = [read_table(part.file)["draw"].to_numpy() for part in validation]
    used += [folder.read_classes(model.url).spared for model in models]
    draws = np.concatenate(used)
    return work.write_fields(draws=np.unique(draws[draws < int(share * DRAWS)]))


@stage("gate")
def pick_rows(work: Work, parts: list[RowFile], used: File, share: float) -> list[RowFile]:
    barred = read_fields(used)["draws"]
    picked = []
    for part in parts:
        rows = weighted_rows(part)
        draws = rows["draw"].to_numpy()
        picked.append(rows.filter((draws < int(share * DRAWS)) & ~np.isin(draws, barred)).drop_columns("draw"))
    return store_rows(work, picked)

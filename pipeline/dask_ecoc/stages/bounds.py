"""Bounds: measure each part of a labelled input under a saved model, and bound the model's error."""

import numpy as np

from dask_ecoc.advice.decoding_bounds import DecodedColumns
from dask_ecoc.bounds import Bound
from dask_ecoc.stages.decode import SavedModel, model_parts
from dask_ecoc.stages.parse import RowFile
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage


@stage("bounds")
def measure_part(work: Work, model: SavedModel, part: RowFile) -> File | None:
    """None if no decoding bound applies to the model."""
    decoded = DecodedColumns.of(model_parts(model))
    if decoded is None:
        return None
    values, longest = decoded.measure(read_table(part.file))
    return work.write_fields(values=values, longest=longest)


@stage("bounds")
def decoding_bounds(work: Work, model: SavedModel, measured: list[File]) -> list[Bound]:
    decoded = DecodedColumns.of(model_parts(model))
    if decoded is None:
        return []
    fields = [read_fields(file) for file in measured]
    return [decoded.bound(np.concatenate([each["values"] for each in fields]), max(each["longest"] for each in fields))]

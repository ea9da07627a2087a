"""How many of the labels of some rows a model lacks, which is how a change of spelling shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from dask_ecoc.model.classes import UNKNOWN, Classes


@dataclass(frozen=True)
class UnknownLabels:
    count: int
    among: int
    example: str | None

    @classmethod
    def of(cls, column: pa.ChunkedArray, classes: Classes) -> Self:
        """Look through the `label` column of rows."""
        labels = column.combine_chunks()
        labels = labels.flatten() if pa.types.is_list(labels.type) else labels
        unknown = labels.filter(classes.numbers(labels) == UNKNOWN)
        return cls(len(unknown), len(labels), unknown[0].as_py() if len(unknown) else None)

    @classmethod
    def total(cls, pieces: Sequence["UnknownLabels"]) -> Self:
        example = next((each.example for each in pieces if each.count), None)
        return cls(sum(each.count for each in pieces), sum(each.among for each in pieces), example)

"""A trained model under a rename table, so that it can be measured on rows that have the new labels."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import Classes, Labels, are_integers
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import Batch, Part
from dask_ecoc.readers.rename_table import renamed
from dask_ecoc.storage.packing import pack_strings


def renamed_classes(classes: Classes, table: pa.Table) -> Classes:
    """Rename the classes, which keep their numbers. Of those that merge, the first gets the rows of all."""
    labels = renamed(classes.strings, table)
    heirs = _heirs(labels)
    text, starts = pack_strings(labels)
    counts, own = (np.bincount(heirs, each, len(heirs)).astype(np.int64) for each in (classes.counts, classes.own_rows))
    changed = replace(classes, text=text, starts=starts, integers=classes.integers and are_integers(labels))
    return replace(changed, counts=counts, described=counts - own, spared=heirs[classes.spared])


def renamed_model(parts: ModelParts, table: pa.Table) -> ModelParts:
    classes = renamed_classes(parts.classes, table)
    return replace(parts, classes=classes, merger=Merger(_heirs(classes.strings), isinstance(classes, Labels)))


def _heirs(labels: pa.Array) -> Array:
    return np.array(pc.index_in(labels, labels), np.int32)


@dataclass(eq=False)
class Merger(Part):
    """Makes one answer of the classes that have the same label. It is never saved."""

    heirs: Array  # by class: the first one of its label
    multi_label: bool  # the labels do not exclude each other, so their probabilities do not add up

    def apply(self, batch: Batch) -> None:
        """The places that come free go last, with no probability, and a class that no row has."""
        vacant = np.flatnonzero(self.heirs != np.arange(len(self.heirs)))
        if not len(vacant):
            return
        heirs = self.heirs[batch.classes]
        keys = heirs + len(self.heirs) * np.arange(len(heirs))[:, None]
        _, firsts, which = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        merged = np.zeros(heirs.size, np.float32)
        (np.maximum if self.multi_label else np.add).at(merged, firsts[which], batch.probabilities.ravel())
        is_free = (firsts[which] != np.arange(heirs.size)).reshape(heirs.shape)
        probabilities = np.minimum(merged, 1).reshape(heirs.shape)
        order = np.lexsort([-probabilities, is_free])
        batch.classes = np.take_along_axis(np.where(is_free, np.int32(vacant[0]), heirs), order, axis=1)
        batch.probabilities = np.take_along_axis(probabilities, order, axis=1)

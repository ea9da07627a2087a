"""The classes that a class file adds to those of `y`, as labels of the same kind."""

import numpy as np

from dask_ecoc.dataset.descriptions import ClassFile, describable_labels
from dask_ecoc.errors import InputError
from dask_ecoc.estimator.targets import are_strings, joined
from dask_ecoc.features.census import Layout
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.readers.rows import exact_integers, label_texts


def with_listed_classes(labels: Array, class_file: ClassFile, layout: Layout) -> Array:
    """Add the classes that will be learned from their descriptions alone to the sorted `labels`."""
    known = set(label_texts(labels).to_pylist()) if len(labels) else set()
    added = [label for label in describable_labels(class_file) if label not in known] if layout.text else []
    if not added:
        if not len(labels):
            raise InputError("there are no rows to train on, and the class file gives no class a name or a text")
        return labels
    if are_strings(labels) if len(labels) else not class_file.integer_labels:
        return np.unique(np.concatenate([labels.astype(object), np.array(added, object)]))
    if labels.dtype.kind == "b" or not all(map(_is_integer, added)):
        odd = next((label for label in added if not _is_integer(label)), added[0])
        raise InputError(
            f"the class file has the label {odd!r}, which is of another kind than those of y; make y strings"
        )
    return np.unique(joined([labels, exact_integers(list(map(int, added)))]))


def _is_integer(label: str) -> bool:
    return label.removeprefix("-").isdecimal() and str(int(label)) == label

"""Seeded random inputs for comparing kernels with their slow twins."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from dask_ecoc.kernels.arrays import unit_rows
from dask_ecoc.similarity.profiles import Profiles


def random_rows(rng, rows, width, density=0.2):
    """Positive rows of unit length with ascending features. The first is empty."""
    values = (0.1 + rng.random((rows, width))) * (rng.random((rows, width)) < density)
    values[0] = 0
    return unit_rows(sp.csr_array(values.astype(np.float32)))


def profiles_of(rows, owners, count, *, weights=None, most=10_000, quantise=False):
    weights = np.ones(len(owners), np.float32) if weights is None else weights
    sizes = np.bincount(owners, minlength=count)
    return Profiles.of(rows, owners, weights, np.arange(count, dtype=np.int32), sizes, most, quantise)


def blocks_of(profiles, bounds):
    """Cut a table of profiles between classes."""
    for first, stop in pairwise(bounds):
        starts = profiles.starts[first : stop + 1]
        classes, entries = slice(first, stop), slice(starts[0], starts[-1])
        by_class = {name: getattr(profiles, name)[classes] for name in ("classes", "sizes", "scales")}
        by_entry = {name: getattr(profiles, name)[entries] for name in ("features", "values")}
        yield Profiles(width=profiles.width, starts=starts - starts[0], **by_class, **by_entry)

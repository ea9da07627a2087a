"""A class's expert: a linear model of its own rows against the rows that it is a rival for.

It is a squared-hinge SVM with the bias fixed at -1, solved by dual coordinate descent. Only the features of the class's
profile get weights, so each row shrinks to a few entries and a class is solved in cache. The rest of a row is treated
as features that no other row has, which is nearly true of it.
"""

import numpy as np

from dask_ecoc.kernels.arrays import Array, Csr, Sparse, csr, places_by_key
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.kernels.simd import prefetch
from dask_ecoc.recipes.shared.examples import Rivals, gather_examples
from dask_ecoc.recipes.shared.profiles import read_profiles, write_profiles
from dask_ecoc.similarity.profiles import EXPERT, Profiles, prefetch_row, set_slots
from dask_ecoc.storage.files import File
from dask_ecoc.storage.work import Work, stage

_PASSES = 4
_COST = 1.0
_BIAS = -1.0
_AHEAD = 4
_SIGN, _DAMPING, _CURVATURE, _DUAL = range(4)


@leaf_kernel
def _solve(examples: Csr, state: Array, weights: Array) -> None:
    starts, places, values = examples
    for _ in range(_PASSES):
        for i in range(len(state)):
            score = np.float32(_BIAS)
            sign = state[i, _SIGN]
            dual = state[i, _DUAL]
            for p in range(starts[i], starts[i + 1]):
                score += weights[places[p]] * values[p]
            change = max(-dual, (np.float32(1) - sign * score - state[i, _DAMPING] * dual) / state[i, _CURVATURE])
            if change != 0:
                state[i, _DUAL] = dual + change
                for p in range(starts[i], starts[i + 1]):
                    weights[places[p]] += change * sign * values[p]


@kernel
def _train(
    table: tuple[Array, Array],
    rows: Csr,
    chosen: Array,
    signs: Array,
    bounds: Array,
    slots: Array,
    largest: tuple[int, int],
    weights: Array,
) -> None:
    """Solve each class's SVM into its span of `weights`.

    Class c learns from rows `chosen[bounds[c] : bounds[c + 1]]`; `signs` holds their signed importance.

    `largest` is the most rows, and the most entries, that any class has.
    """
    starts, features = table
    row_starts, row_features, row_values = rows
    most, room = largest
    last = len(chosen) - 1
    ends = np.zeros(most + 1, np.uint32)
    places = np.empty(room + 1, np.uint32)
    values = np.empty(room + 1, np.float32)
    state = np.empty((most, 4), np.float32)
    for c in range(len(bounds) - 1):
        set_slots(features, starts[c], starts[c + 1], slots)
        first = np.uint64(starts[c] + 1)
        count = np.uint64(starts[c + 1] - starts[c])
        end = np.uint64(0)
        for i, n in enumerate(range(bounds[c], bounds[c + 1])):
            prefetch(row_starts, chosen[min(n + 2 * _AHEAD, last)])
            prefetch_row(rows, chosen[min(n + _AHEAD, last)])
            for p in range(row_starts[chosen[n]], row_starts[chosen[n] + 1]):
                place = np.uint64(slots[row_features[p]]) - first
                places[end] = place
                values[end] = row_values[p]
                end += np.uint64(place < count)  # no branch: it could not be predicted
            ends[i + 1] = end
            matched = np.float32(0)
            for p in range(ends[i], ends[i + 1]):
                matched += values[p] * values[p]
            slack = 1 / (2 * _COST * abs(signs[n]) + 1e-12)
            state[i, _SIGN] = np.sign(signs[n])
            state[i, _DUAL] = 0
            state[i, _DAMPING] = slack + 1 - matched
            state[i, _CURVATURE] = slack + 1
        _solve((ends, places, values), state[: bounds[c + 1] - bounds[c]], weights[starts[c] : starts[c + 1]])


def train_experts(profiles: Profiles, rows: Sparse, owners: Array, chosen: Array, signs: Array) -> Array:
    """Learn a weight for each entry of `profiles`, from rows of unit length.

    Example i is row `chosen[i]` for the class at place `owners[i]`. `signs[i]` is its weight, negated for a rival.
    """
    weights, slots = np.zeros(len(profiles.features), np.float32), np.zeros(rows.shape[1], np.uint32)
    if len(owners):
        order, bounds = places_by_key(owners, len(profiles.classes))
        largest = int(np.diff(bounds).max()), int(np.bincount(owners, np.diff(rows.indptr)[chosen]).max())
        examples = chosen[order].astype(np.uint32), signs[order], bounds
        _train((profiles.starts, profiles.features), csr(rows), *examples, slots, largest, weights)
    return weights


@stage("experts")
def expert_block(work: Work, block: File, rivals: list[Rivals], class_count: int) -> File:
    """Train the experts of a block of classes, and give its profiles again with them."""
    profiles = read_profiles(block)
    profiles.set_column(EXPERT, train_experts(profiles, *gather_examples(rivals, profiles.classes, class_count)))
    return write_profiles(work, profiles)

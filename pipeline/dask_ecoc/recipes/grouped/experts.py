"""A class's expert: a linear model of its own rows against the rows that it is a rival for.

It is a squared-hinge SVM with the bias fixed at -1, solved by dual coordinate descent. Only the features of the class's
profile get weights, so each row shrinks to a few entries and a class is solved in cache. The rest of a row is treated
as features that no other row has, which is nearly true of it.

Further rows are learned by going on from the weights so far, which holds the earlier rows' dual variables fixed.
"""

from collections.abc import Iterator

import numpy as np

from dask_ecoc.kernels.arrays import Array, Scalar, offsets_of, places_by_key
from dask_ecoc.kernels.compiling import kernel, leaf_kernel
from dask_ecoc.recipes.grouped.examples import PLACE_SHIFT, VALUE_MASK, Examples, recut
from dask_ecoc.recipes.shared.class_blocks import VALUE_STEPS
from dask_ecoc.recipes.shared.profiles import ProfileBlock, write_block
from dask_ecoc.similarity.profiles import EXPERT, Profiles
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work, stage

_PASSES = 3
_COST = 1.0
_BIAS = -1.0
_STEP = np.float32(1 / VALUE_STEPS)
_SIGN, _DAMPING, _REACH, _DUAL = range(4)  # columns of an example's state; its reach is 1 / its curvature


@leaf_kernel
def _steps(entry: Scalar) -> Scalar:
    return np.float32(np.int32(entry & VALUE_MASK))


@leaf_kernel
def _prepare(entries: Array, first: Scalar, last: Scalar, signed_weight: Scalar, state: Array) -> None:
    matched = np.float32(0)
    for p in range(first, last):
        matched += _steps(entries[p]) * _steps(entries[p])
    slack = 1 / (2 * _COST * abs(signed_weight) + 1e-12)
    state[_SIGN] = 1 if signed_weight > 0 else -1
    state[_DUAL] = 0
    state[_DAMPING] = slack + 1 - matched * _STEP * _STEP
    state[_REACH] = 1 / (slack + 1)


@leaf_kernel
def _improve(entries: Array, first: Scalar, last: Scalar, state: Array, weights: Array) -> None:
    """Take one example's step of dual coordinate descent."""
    dot = np.float32(0)
    for p in range(first, last):
        dot += weights[entries[p] >> PLACE_SHIFT] * _steps(entries[p])
    margin = state[_SIGN] * (dot * _STEP + np.float32(_BIAS))
    change = max(-state[_DUAL], (np.float32(1) - margin - state[_DAMPING] * state[_DUAL]) * state[_REACH])
    if change != 0:
        state[_DUAL] += change
        step = change * state[_SIGN] * _STEP
        for p in range(first, last):
            weights[entries[p] >> PLACE_SHIFT] += step * _steps(entries[p])


@kernel
def _train(examples: Examples, offsets: Array, order: Array, bounds: Array, starts: Array, weights: Array) -> None:
    """Solve each class's SVM in its span of `weights`. Class c learns from `order[bounds[c] : bounds[c + 1]]`."""
    entries = examples.entries
    state = np.empty((np.max(bounds[1:] - bounds[:-1]), 4), np.float32)
    for c in range(len(bounds) - 1):
        own = order[bounds[c] : bounds[c + 1]]
        expert = weights[starts[c] : starts[c + 1]]
        for i, example in enumerate(own):
            _prepare(entries, offsets[example], offsets[example + 1], examples.signs[example], state[i])
        for _ in range(_PASSES):
            for i, example in enumerate(own):
                _improve(entries, offsets[example], offsets[example + 1], state[i], expert)


def train_experts(profiles: Profiles, examples: Examples, afresh: Array) -> Array:
    """Learn a weight for each entry of `profiles`, going on from the one it has unless `afresh` marks its class."""
    weights = profiles.entry_values(EXPERT)
    weights[np.repeat(afresh, np.diff(profiles.starts))] = 0
    offsets = offsets_of(examples.lengths).view(np.uint64)
    _train(examples, offsets, *places_by_key(examples.owners, len(profiles.classes)), profiles.starts, weights)
    return weights


def _has_own_rows(examples: Examples, profiles: Profiles) -> Array:
    return np.bincount(examples.owners[examples.signs > 0], minlength=len(profiles.classes)) > 0


def _read(pieces: list[File]) -> Iterator[Examples]:
    return (Examples(**read_fields(piece)) for piece in pieces)


@stage("experts")
def expert_block(work: Work, block: ProfileBlock, pieces: list[File]) -> ProfileBlock:
    """Train the experts of a block of classes on its examples from each shard, and give its profiles with them.

    A class with rows of its own among the examples starts afresh. Any other only learns to refuse more rows.
    """
    profiles, masses = block.read_with_masses()
    examples = Examples.joined(_read(pieces))
    profiles.set_column(EXPERT, train_experts(profiles, examples, afresh=_has_own_rows(examples, profiles)))
    return write_block(work, profiles, masses)


@stage("experts")
def retrain_experts(
    work: Work, grown: ProfileBlock, pieces: list[File], old: ProfileBlock, old_pieces: list[File]
) -> ProfileBlock:
    """Train afresh, on the old examples and the new, the experts of the classes that have gained rows.

    An expert that only went on from its weights would overrate its class, since no earlier rival could answer.
    """
    profiles, masses = grown.read_with_masses()
    added = Examples.joined(_read(pieces))
    gained = _has_own_rows(added, profiles)
    examples = Examples.joined(
        [*recut(_read(old_pieces), old.read(), profiles, gained), *recut([added], profiles, profiles, gained)]
    )
    profiles.set_column(EXPERT, train_experts(profiles, examples, afresh=gained))
    return write_block(work, profiles, masses)

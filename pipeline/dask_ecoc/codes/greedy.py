"""Give similar classes close words and dissimilar ones distant words: McVay's greedy algorithm, and its score."""

from typing import NamedTuple

import numpy as np

from dask_ecoc.codes.hadamard import Plan, score_words
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.kernels.compiling import kernel
from dask_ecoc.kernels.simd import LANES, prefetch

_RANDOM_TRIALS = 30
_AHEAD = 32


class Similarity(NamedTuple):
    """A sparse, signed, symmetric matrix, with each pair listed once."""

    pairs: Array  # int32, entries by 2
    values: Array  # float32


def agreements(bits: int, masks: Array) -> Array:
    """Give, by message, the columns less twice its word's weight. Two words agree by that of their messages' XOR."""
    z = np.empty(max(1 << bits, LANES), np.float32)
    score_words(Plan.of(masks, 1 << bits), np.ones(len(masks), np.float32), z)
    return z[: 1 << bits].astype(np.int16 if len(masks) < 1 << 15 else np.int32)


@kernel
def _match(order: Array, pairs: Array, values: Array, half: Array, steps: Array, messages: Array, taken: Array) -> None:
    """Visit the pairs in `order`, and give each pair of unplaced classes two free words that differ by a step.

    `steps` and the cursors are by sign: negative, then positive.
    """
    cursors, placed = np.zeros(2, np.int64), np.zeros(len(messages), np.bool_)
    for n, entry in enumerate(order):
        prefetch(pairs, 2 * order[min(n + _AHEAD, len(order) - 1)])
        i, j = pairs[entry, 0], pairs[entry, 1]
        if placed[i] or placed[j] or values[entry] == 0:
            continue
        sign = int(values[entry] > 0)
        while cursors[sign] < len(half) and (taken[half[cursors[sign]]] or taken[half[cursors[sign]] ^ steps[sign]]):
            cursors[sign] += 1
        if cursors[sign] < len(half):
            messages[i] = half[cursors[sign]]
            messages[j] = half[cursors[sign]] ^ steps[sign]
            placed[i] = placed[j] = taken[messages[i]] = taken[messages[j]] = True


def greedy_messages(similarity: Similarity, count: int, bits: int, masks: Array, rng: np.random.Generator) -> Array:
    """Choose a distinct message for each of `count` classes, so that similar classes get close words."""
    agreement = agreements(bits, masks)[1:]
    steps = 1 + np.array([agreement.argmin(), agreement.argmax()])
    in_both = np.all(np.bitwise_count(steps[:, None] & masks) & 1, axis=0)
    half = np.flatnonzero(np.bitwise_count(np.arange(1 << bits) & masks[in_both.argmax()]) & 1 == 0)
    keys = (~np.abs(similarity.values).view(np.uint32)).astype(np.uint64)  # one plain sort: by falling size, then place
    keys <<= np.uint64(32)
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    messages = np.full(count, -1, np.int32)
    taken = np.zeros(1 << bits, bool)
    _match(keys.astype(np.uint32), *similarity, half, steps, messages, taken)
    left = messages < 0
    messages[left] = rng.permutation(np.flatnonzero(~taken))[: np.count_nonzero(left)]
    return messages


def random_messages(count: int, bits: int, rng: np.random.Generator) -> Array:
    return rng.permutation(1 << bits)[:count].astype(np.int32)


@kernel
def similarity_score(similarity: Similarity, messages: Array, agreement: Array) -> float:
    """The sum over pairs of their similarity times the agreement of their words."""
    total = 0.0
    for entry, value in enumerate(similarity.values):
        total += value * agreement[messages[similarity.pairs[entry, 0]] ^ messages[similarity.pairs[entry, 1]]]
    return total


def against_random(
    similarity: Similarity, messages: Array, bits: int, masks: Array, rng: np.random.Generator
) -> dict[str, float]:
    """An assignment's score, the mean and deviation of random assignments' scores, and its z."""
    agreement = agreements(bits, masks)
    trials = [
        similarity_score(similarity, random_messages(len(messages), bits, rng), agreement)
        for _ in range(_RANDOM_TRIALS)
    ]
    score = similarity_score(similarity, messages, agreement)
    mean = float(np.mean(trials))
    deviation = float(np.std(trials, ddof=1))
    z = (score - mean) / deviation if deviation > 1e-9 * abs(mean) else 0.0
    return {"score": score, "random_mean": mean, "random_deviation": deviation, "z": z}

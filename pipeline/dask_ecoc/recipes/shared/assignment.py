"""Give classes, or groups of them, the words of a code, and score how well the words follow their similarity."""

from dataclasses import dataclass

import numpy as np

from dask_ecoc.codes.greedy import Similarity, against_random, greedy_messages, random_messages
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.storage.files import File


@dataclass(frozen=True)
class Code:
    """A code whose words have been assigned."""

    decoder: File  # a part
    columns: int
    score: dict[str, float] | None = None  # of the assignment, against random ones


def assign_messages(
    similarity: Similarity, count: int, bits: int, masks: Array, how: str, rng: np.random.Generator
) -> tuple[Array, dict[str, float]]:
    """Choose `count` distinct messages, greedily or at random, and give them with their score."""
    if how == "greedy":
        messages = greedy_messages(similarity, count, bits, masks, rng)
    else:
        messages = random_messages(count, bits, rng)
    return messages, against_random(similarity, messages, bits, masks, rng)

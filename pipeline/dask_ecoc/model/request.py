"""What can be asked of a model, and its answers by class number. The command, Python and the server all ask so."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.acceptance import Policy, decide
from dask_ecoc.model.ranking import Ranking, rank, rank_likely
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import SHORTLIST


class Answers(NamedTuple):
    ranking: Ranking
    is_given: Array  # like its classes: those that are likely enough
    firsts: Array  # the probabilities of first answers, if they can be compared with the model's record
    accepted: Array | None = None  # by row, with a policy
    chosen: pa.Array = None  # likewise: the accepted label, an ancestor, or null


@dataclass(frozen=True)
class Request:
    """What each row's result is to hold."""

    top: int
    min_probability: float = 0
    names: bool = False
    policy: Policy | None = None
    allowed: Array | None = None  # by class
    all_likely: bool = False  # every label that reaches `min_probability` is wanted, and `top` is only the limit

    def answers(self, parts: ModelParts, rows: pa.Table, threads: int | None) -> Answers:
        """A row whose best label is too unlikely is given none. With several labels, each is left out by itself."""
        if self.all_likely:
            ranking = rank_likely(parts, rows, self.min_probability, threads, self.allowed)
        else:
            ranking = rank(parts, rows, max(self.top, SHORTLIST) if self.policy else self.top, threads, self.allowed)
        classes, probabilities, *oddities = ranking
        decision = decide(parts, classes, probabilities, self.policy) if self.policy else ()
        if self.policy:
            ranking = Ranking(classes[:, : self.top], probabilities[:, : self.top], *oddities)
        is_given = ranking.probabilities >= self.min_probability
        if self.min_probability and parts.threshold is None:
            is_given[:] = is_given[:, :1]
        is_comparable = self.allowed is None or parts.threshold is None  # or else a row's best label may be left out
        return Answers(ranking, is_given, probabilities[:, 0] if is_comparable else np.empty(0), *decision)

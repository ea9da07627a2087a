"""The compressive Fisher discriminant, and the ensemble of them (Kaban 2018)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import Tags, check_random_state
from sklearn.utils.parallel import Parallel, delayed

from dask_ecoc.kernels.arrays import Array, Matrix
from dask_ecoc.learners.binary import BinaryClassifier, whole_number
from dask_ecoc.learners.discriminants import Member, default_dimension, fit_members, member_bytes, member_projections
from dask_ecoc.projection import Projection


@dataclass(eq=False, repr=False, kw_only=True)
class CompressiveFisher(BinaryClassifier):
    """Fisher's discriminant in one random projection, with its threshold halfway between the class means.

    `dimension` is that of the projection: by default half the rank of the pooled covariance, and at most 1,024.
    `projection` is "gaussian", "sign", "achlioptas" or "very-sparse". After fitting, `coef_` (1 by features) and
    `intercept_` give the rule on the original features, and `dimension_` is the dimension that was used.
    """

    dimension: int | None = None
    projection: str = "gaussian"
    random_state: Any = None

    def _fit(self, rows: Matrix, signs: Array) -> None:
        self._average(_fit_members(rows, signs[:, None], self._projections(rows, 1)))

    def _projections(self, rows: Matrix, count: int) -> list[Projection]:
        seed = int(check_random_state(self.random_state).randint(2**31))
        given = self.dimension
        self.dimension_ = default_dimension(rows, seed) if given is None else whole_number("dimension", given)
        return member_projections(self.projection, rows.shape[1], self.dimension_, seed, range(count))

    def _average(self, members: list[Member]) -> None:
        self.coef_ = np.transpose(sum(member.projection.lift(member.weights) for member in members)) / len(members)
        self.intercept_ = np.mean([member.biases for member in members], axis=0)

    def _working_bytes(self, rows: int, features: int, sparse: bool) -> int:
        dimension = None if self.dimension is None else whole_number("dimension", self.dimension)
        return member_bytes(rows, features, sparse, dimension)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # one projection of a few features loses much of them
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class FisherEnsemble(CompressiveFisher):
    """Compressive Fisher discriminants in independent projections, for data with more features than rows.

    The `members` are averaged into one linear rule, `coef_` and `intercept_`. With `voting` they are kept, and the
    output is the mean of their signs. `n_jobs` members are fitted at once, on a cluster under joblib's Dask backend.
    The other options are those of `CompressiveFisher`.
    """

    members: int = 100
    voting: bool = False
    n_jobs: int | None = None

    def _fit(self, rows: Matrix, signs: Array) -> None:
        projections = self._projections(rows, whole_number("members", self.members))
        jobs = min(effective_n_jobs(self.n_jobs), len(projections))
        batches = Parallel(n_jobs=self.n_jobs, prefer="threads")(
            delayed(_fit_members)(rows, signs[:, None], projections[job::jobs]) for job in range(jobs)
        )
        members = sorted((member for batch in batches for member in batch), key=lambda each: each.projection.seed)
        self._voters = members if self.voting else []
        if self.voting:
            for stale in ("coef_", "intercept_"):
                self.__dict__.pop(stale, None)
        else:
            self._average(members)

    def _outputs(self, rows: Matrix) -> Array:
        if not self._voters:
            return super()._outputs(rows)
        return np.mean([np.sign(member.outputs(rows)[:, 0]) for member in self._voters], axis=0)

    def _working_bytes(self, rows: int, features: int, sparse: bool) -> int:
        return effective_n_jobs(self.n_jobs) * super()._working_bytes(rows, features, sparse)


def _fit_members(rows: Matrix, signs: Array, projections: list[Projection]) -> list[Member]:
    return list(fit_members(rows, signs, projections))

"""Accept answers, or leave them for review, so that the accepted ones are right as often as the user asks."""

from dataclasses import dataclass
from math import ceil
from numbers import Real
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import UnknownLabels
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.track_record import STEPS, TrackRecord, claims, probability_of
from dask_ecoc.readers.faults import shown

UNANSWERED = -1

_NEVER = STEPS
_LEAST_USUAL_ERRORS = 20
_FAR_FEWER_ERRORS = 1 / 3


class Outcome(NamedTuple):
    """The shares of some rows that get an answer, and of those answers that are right."""

    share: float
    accuracy: float | None


@dataclass(frozen=True)
class Policy:
    """The least steps of probability at which a first answer is accepted, and at which an ancestor stands in."""

    target: float
    accepted: int = _NEVER
    ancestor: int = _NEVER

    def depths(self, steps: Array) -> Array:
        """Choose the depth at which each row is answered, from the steps of its claims."""
        is_sure = steps >= np.array([self.accepted, *[self.ancestor] * (steps.shape[1] - 1)])
        return np.where(is_sure.any(axis=1), is_sure.argmax(axis=1), UNANSWERED)

    def counts(self, record: TrackRecord, with_ancestors: bool) -> tuple[int, int]:
        """Count a record's rows that get an answer, and those whose answer is right."""
        depths = self.depths(record.steps)
        rows = record.rows * (depths != UNANSWERED if with_ancestors else depths == 0)
        return int(rows.sum()), int(rows[record.right[np.arange(len(rows)), depths]].sum())

    def outcome(self, record: TrackRecord, with_ancestors: bool) -> Outcome:
        answered, right = self.counts(record, with_ancestors)
        return Outcome(answered / int(record.rows.sum()), right / answered if answered else None)

    @property
    def min_probability(self) -> float | None:
        return None if self.accepted == _NEVER else probability_of(self.accepted)


def check_target(target: float) -> None:
    if not isinstance(target, Real) or not 0 < float(target) < 1:
        raise InputError(f"the target precision must be a number between 0 and 1, such as 0.95, not {target!r}")


def checked_policy(record: TrackRecord | None, target: float) -> tuple[Policy, str | None]:
    """Give the policy for a user's target, and the reason if it accepts nothing."""
    check_target(target)
    if record is None:
        raise InputError(
            "a target precision cannot be judged, since the model has no record of rows that it did not learn; "
            "give labelled rows as validation"
        )
    policy = policy_for(record, target)
    return policy, _shortfall(record, policy)


def doubts_about(given: TrackRecord, own: TrackRecord | None, unknown: UnknownLabels) -> list[str]:
    """Say why the record of a user's validation rows may mislead. `own` is the model's."""
    doubts = []
    if unknown.count:
        doubts.append(
            f"{unknown.count:,} of {unknown.among:,} validation labels are unknown to the model, such as "
            f"{shown(unknown.example)}; they count as errors"
        )
    if own is not None:
        rows = int(given.rows.sum())
        errors, usual = (int(each.rows[~each.right[:, 0]].sum()) / int(each.rows.sum()) for each in (given, own))
        if usual * rows >= _LEAST_USUAL_ERRORS and errors < _FAR_FEWER_ERRORS * usual:
            doubts.append(
                f"the model errs on {errors:.1%} of the validation rows, against {usual:.1%} of those that training "
                "set aside; if it has learned them, too many rows are accepted"
            )
    return doubts


def decide(parts: ModelParts, classes: Array, probabilities: Array, policy: Policy) -> tuple[Array, pa.Array]:
    """Tell which rows' first answers are accepted. Also give each row's answer: that, an ancestor, or null."""
    depths = policy.depths(claims(classes, probabilities, parts.ancestors))
    accepted = depths == 0
    if parts.ancestors is None or parts.taxonomy is None:
        return accepted, parts.classes.labels.take(pa.array(classes[:, 0], mask=~accepted))
    nodes = parts.ancestors[classes[:, 0], np.maximum(depths - 1, 0)]
    places = np.where(accepted, classes[:, 0], len(parts.classes) + nodes)
    return accepted, parts.answer_labels.take(pa.array(places, mask=depths == UNANSWERED))


def policy_for(record: TrackRecord, target: float) -> Policy:
    """Take the lowest thresholds at which the record meets the target, and chance cannot leave it far short."""

    def meets(answered: Array, right: Array) -> Array:
        least = _least_accuracy(answered, right, record.margin)
        return np.asarray((right >= target * answered) & (least >= _floor(record, target)))

    meeting = np.flatnonzero(meets(*_from_each_step(record))[1:]) + 1
    policy = Policy(target, _first_used(meeting, record.steps[:, 0]))
    if record.steps.shape[1] == 1:
        return policy
    tried = np.unique(record.steps[:, 1:])
    tried = tried[tried > 0].astype(int)
    counts = np.array([Policy(target, policy.accepted, step).counts(record, with_ancestors=True) for step in tried])
    meeting = tried[meets(*counts.reshape(-1, 2).T)]
    return Policy(target, policy.accepted, int(meeting.min(initial=_NEVER)))


def _floor(record: TrackRecord, target: float) -> float:
    """The least accuracy that chance may leave. Near 1, the whole tolerance would allow many more errors."""
    return target - min(record.tolerance, (1 - target) / 10)


def _shortfall(record: TrackRecord, policy: Policy) -> str | None:
    """Say why a policy accepts nothing, if it does not."""
    if policy.accepted != _NEVER:
        return None
    rows = int(record.rows.sum())
    needed = ceil(record.margin**2 / (1 / _floor(record, policy.target) - 1))
    answered, right = _from_each_step(record)
    shown = float(_least_accuracy(answered, right, record.margin).max())
    target = f"a precision of {100 * policy.target:g}%"
    if rows < needed or np.any((right >= policy.target * answered) & (answered >= needed / 2)):
        return (
            f"no row is accepted: {rows:,} rows are too few to judge {target}, and show at most {shown:.1%}; "
            "give more labelled rows as validation"
        )
    return f"no row is accepted: {target} cannot be met; on {rows:,} rows, the surest answers reach {shown:.1%}"


def _from_each_step(record: TrackRecord) -> tuple[Array, Array]:
    """Count the first answers that reach each step, and the right ones among them."""
    answered, right = (
        np.bincount(record.steps[:, 0], rows, STEPS)[::-1].cumsum()[::-1]
        for rows in (record.rows, record.rows * record.right[:, 0])
    )
    return answered, right


def _first_used(meeting: Array, steps: Array) -> int:
    """Take the lowest step that meets the target, of those that the record has. Lower ones are untried."""
    return int(np.intersect1d(meeting, steps).min(initial=_NEVER))


def _least_accuracy(answered: Array, right: Array, margin: float) -> Array:
    """Give the lower end of Wilson's interval."""
    square = margin**2
    spread = margin * np.sqrt(right * (answered - right) / np.maximum(answered, 1) + square / 4)
    return np.asarray((right + square / 2 - spread) / (answered + square))

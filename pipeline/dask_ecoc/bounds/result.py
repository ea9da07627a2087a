"""A number together with how far it can be trusted."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Kind(StrEnum):
    """What stands behind a number."""

    GUARANTEE = "guarantee"
    """Every constant is known, and every input is observed or was declared in advance."""
    ORACLE = "needs population quantities"
    """True of the distribution's own quantities. Estimates of them void it."""
    SHAPE = "unknown constant"
    """Shows a trend. Its level means nothing."""
    ESTIMATE = "estimate"
    """Computed from a sample's stand-in for something that a theorem needs. It may err either way."""


@dataclass(frozen=True, kw_only=True)
class Bound:
    """The value of one bound, which holds with probability `confidence` (None: not known) if `assumes` is so.

    It is `vacuous` when it says no more than was known without it, such as that an error rate is at most 1.
    """

    name: str
    value: float
    kind: Kind
    confidence: float | None
    assumes: str
    vacuous: bool

    def as_estimate(self, reason: str) -> "Bound":
        """The same number with no claim attached, for when an input was estimated and not known."""
        return replace(self, kind=Kind.ESTIMATE, confidence=None, assumes=reason)

    def __str__(self) -> str:
        notes = [str(self.kind)]
        if self.confidence is not None:
            notes.append(f"confidence {self.confidence:.4g}")
        if self.vacuous:
            notes.append("vacuous")
        return f"{self.name}: {self.value:.6g} ({', '.join(notes)}). Assumes {self.assumes}."


def upper_bound(
    name: str, value: float, kind: Kind, confidence: float | None, assumes: str, *, trivial: float = 1.0
) -> Bound:
    """An upper bound on something that is known anyway not to exceed `trivial`."""
    claims_nothing = kind in (Kind.SHAPE, Kind.ESTIMATE)
    confidence = None if confidence is None or claims_nothing else max(0.0, float(confidence))
    vacuous = bool(value >= trivial or confidence == 0)
    return Bound(name=name, value=float(value), kind=kind, confidence=confidence, assumes=assumes, vacuous=vacuous)


def lower_bound(name: str, value: float, kind: Kind, confidence: float, assumes: str) -> Bound:
    """A lower bound on something that is known anyway not to be negative."""
    return Bound(name=name, value=value, kind=kind, confidence=confidence, assumes=assumes, vacuous=value == 0)

"""Geometry of the page's charts. The template draws them as SVG, so the page needs no script."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

WIDTH, HEIGHT = 480, 260
LEFT, RIGHT, TOP, BOTTOM = 46, 462, 12, 216  # of the plotted area

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    style: str = "line"  # or "dots" or "guide"


@dataclass(frozen=True)
class Chart:
    across: Axis
    up: Axis
    series: list[Series]

    def x(self, value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * self.across.share(value), 1)

    def y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * self.up.share(value), 1)


def round_step(span: float) -> float:
    """1, 2 or 5 times a power of ten, so that `span` takes at most five steps."""
    power = 10.0 ** floor(log10(span / 5))
    return next(factor * power for factor in (1, 2, 5, 10) if 5 * factor * power >= span * (1 - 1e-9))


def percent_axis(title: str, most: float = 1.0) -> Axis:
    step = round_step(max(most, 0.05))
    ticks = [step * n for n in range(max(ceil(most / step - 1e-9), 1) + 1)]
    return Axis(title, 0, ticks[-1], [(tick, f"{tick:.0%}") for tick in ticks])


def count_axis(title: str, count: int) -> Axis:
    """Make an axis for things numbered from 1."""
    step = 1 if count <= 10 else int(round_step(count))
    return Axis(title, 0.5, count + 0.5, [(tick, f"{tick:,}") for tick in range(step, count + 1, step)])


def named_axis(title: str, names: Sequence[str]) -> Axis:
    """Make an axis for things at 0, 1, 2 and so on. At most seven are named."""
    return Axis(title, -0.5, len(names) - 0.5, list(enumerate(names))[:: ceil(len(names) / 7)])

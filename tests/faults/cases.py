"""The runs that meet faults: one for each way of learning, each of which has stages of its own."""

from dataclasses import dataclass

import numpy as np

from tests.catalogue import catalogue, write_tsv


@dataclass(frozen=True)
class Case:
    """A store is made from `old.tsv`. Then a run is due, on `new.tsv` alone or, for a warm start, on both."""

    classes: int
    stage: str  # one that shows that the run took the intended path
    model: tuple[tuple[str, object], ...] = ()
    dense: bool = False
    start: str = "full"

    @property
    def inputs(self):
        return ["old.tsv", "new.tsv"] if self.start == "warm" else ["new.tsv"]

    def write_inputs(self, folder):
        for seed, (name, classes) in enumerate({"old.tsv": self.classes, "new.tsv": self.classes + 2}.items()):
            if self.dense:
                _write_numbers(folder / name, *_clouds(classes, 30, seed))
            else:
                write_tsv(folder / name, catalogue(classes, max(4, 200 // classes), seed))

    def questions(self):
        if self.dense:
            return _clouds(self.classes + 2, 1, seed=9)[1]
        return [text for _, text in catalogue(self.classes + 2, 1, seed=9)]


_BCH = ("recipe", "bch")
CASES = {
    "grouped": Case(300, "rivals"),
    "grouped-warm": Case(300, "rivals", start="warm"),
    "bch": Case(40, "train", (_BCH, ("columns", 31))),
    "bch-warm": Case(40, "train", (_BCH, ("columns", 31)), start="warm"),
    "dense": Case(20, "experts", dense=True),
    "whole-data": Case(10, "train", (_BCH, ("columns", 15), ("learner", "fisher")), dense=True),
    "compressed": Case(20, "compress", (("compress", 32),)),
}


def _clouds(classes, rows_a_class, seed):
    """Labels and dense rows. Each class is stretched along an axis of its own."""
    random, labels = np.random.default_rng([1, seed]), np.arange(classes * rows_a_class) % classes
    centres, axes = np.random.default_rng(0).normal(size=(classes, 2, 12)).transpose(1, 0, 2)
    along = 2 * axes[labels] * random.normal(size=(len(labels), 1))
    return labels, (centres[labels] + along + random.normal(size=along.shape)).round(3)


def _write_numbers(path, labels, rows):
    lines = [["label", *(f"x{column}" for column in range(rows.shape[1]))]]
    lines += [[f"c{label}", *map(str, row)] for label, row in zip(labels, rows)]
    path.write_text("".join("\t".join(line) + "\n" for line in lines))

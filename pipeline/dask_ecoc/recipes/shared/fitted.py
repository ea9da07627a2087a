"""What a recipe gives back, and what a warm start needs of it."""

from dataclasses import dataclass, field, replace
from typing import Any

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import Data
from dask_ecoc.dataset.hold_out import MANY_COPIES
from dask_ecoc.dataset.shards import Shard
from dask_ecoc.recipes.shared.profiles import ProfileBlock
from dask_ecoc.storage.files import File

PartFiles = dict[str, File]  # by the names that their recipe gives them, in the order in which a model applies them


@dataclass(frozen=True)
class Rivalled:
    """A learned shard. The file has its rows' `rivals`, and the `floors`: scores that a further rival must beat."""

    shard: Shard
    file: File


@dataclass(frozen=True)
class Judged:
    """Validation rows that a model has listed, with the signals of their candidates."""

    file: File
    rows: int  # the first so many count
    seen: bool  # training has a copy of each
    classes: ClassTable  # as they were then


@dataclass(frozen=True)
class Checkpoint:
    """Work files from which training can go on, besides the model's own parts."""

    data: Data  # `shards` are all that were learned from
    weights: list[File]  # by segment or block of columns; of dense rows, the sums by block of classes
    profiles: list[ProfileBlock] = field(default_factory=list)
    rivals: list[Rivalled] = field(default_factory=list)
    judged: list[Judged] = field(default_factory=list)  # what the ranker was fitted to, newest first
    largest_group: int = 0  # the size that no group may outgrow
    moments: list[File] = field(default_factory=list)  # X'X of the dense rows, but for those in `data.held_out`
    choices: dict[str, Any] = field(default_factory=dict)  # that the last full run made on validation rows

    def widened(self, width: int) -> "Checkpoint":
        """The same rows, read as having `width` features."""
        data = replace(self.data, shards=[replace(shard, width=width) for shard in self.data.shards])
        rivals = [replace(each, shard=replace(each.shard, width=width)) for each in self.rivals]
        return replace(self, data=data, rivals=rivals)


@dataclass(frozen=True)
class Trial:
    """Validation shards, the parts that they can go through without having been learned from, and their answers."""

    parts: PartFiles = field(default_factory=dict)
    shards: list[Shard] = field(default_factory=list)
    answers: File | None = None  # "classes" and "probabilities" of all their rows, each by a fit that did not see it
    copies: float = 0  # as in `Data`

    def caveat(self) -> str | None:
        """Say what repeated rows mean for the figures that the shards give."""
        if self.copies < MANY_COPIES or not self.shards:
            return None
        copies = f"{self.copies:.0%} of the rows are copies or near copies of another of their class"
        if all(each.seen for each in self.shards):
            return f"{copies}, and none could be held out with all its copies; the validation figures flatter new rows"
        return f"{copies}; the validation figures are for new rows, and those for seen rows are given apart"


@dataclass(frozen=True)
class Fitted:
    """What a recipe has learned: the parts that follow the featuriser.

    The training job puts the data's first parts before them, to make a whole model.
    """

    parts: PartFiles
    facts: dict[str, Any]  # saved with the model; the same whenever the model is
    checkpoint: Checkpoint | None = None
    trial: Trial = field(default_factory=Trial)
    embedded: list[list[File]] = field(default_factory=list)  # the encoder's vectors, for later versions of a store


class ColdStart(Exception):
    """A warm start is not possible. The message says why."""

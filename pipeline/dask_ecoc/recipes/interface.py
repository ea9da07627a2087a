"""What a recipe is. A new one is a folder with a subclass of `Recipe`, and a line in `choose`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf

from dask_ecoc.dataset.data import Data, Shape
from dask_ecoc.recipes.shared.fitted import Checkpoint, ColdStart, Fitted
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings


@dataclass(frozen=True)
class Recipe(ABC):
    """One way of learning a model from shards, with the user's settings."""

    settings: Settings

    remembers_repeats = False  # its model answers a repeated training row by the labels that the row had
    takes_vectors = False  # it learns from embeddings that rows have beside their text
    takes_short_rows = False  # the more of a sparse row is unknown, the shorter it may be; biases need unit rows

    @property
    @abstractmethod
    def title(self) -> str:
        """What messages call it."""

    @abstractmethod
    def takes(self) -> set[str]:
        """Name the settings that have an effect here. Any other that the user gave is refused or noted."""

    @abstractmethod
    def memory(self, shape: Shape) -> dict[str, Need]:
        """Estimate, by stage, the memory that one task needs."""

    @abstractmethod
    def fit(self, runner: Runner, data: Data) -> Fitted:
        """Learn the parts that follow the featuriser."""

    def warm(self, runner: Runner, old: Fitted, checkpoint: Checkpoint, added: Data) -> Fitted:
        """Go on from an earlier model with added rows, or raise ColdStart. It is called if `fit` left a checkpoint."""
        raise ColdStart("this kind of model is always trained afresh")

    @property
    def dense(self) -> bool:
        """Whether it learns from dense shards, and not from sparse ones."""
        return False

    @property
    def learns_held_out(self) -> bool:
        """Whether it learns from the held-out rows in the end, and so can afford more of them."""
        return False

    @property
    def drafts_without_classes(self) -> bool:
        """Whether its draft can do without a class, and the model learn that from the held-out rows."""
        return False

    @property
    def judges_by_added_rows(self) -> bool:
        """Whether a warm start holds out some added rows, to see how the model so far does on them."""
        return False

    @property
    def most_features(self) -> float:
        """The widest dense rows that it takes."""
        return inf

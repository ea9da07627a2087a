"""A whole model's parts, by the role that each plays."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import pyarrow as pa

from dask_ecoc.features.featuriser import Featuriser
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.calibrator import Calibrator, LabelCalibrator
from dask_ecoc.model.classes import Classes, are_integers
from dask_ecoc.model.migrations import restore_part
from dask_ecoc.model.taxonomy import Taxonomy
from dask_ecoc.model.track_record import TrackRecord
from dask_ecoc.parts import Part

_Part = TypeVar("_Part", bound=Part)


@dataclass(frozen=True)
class ModelParts:
    """The parts of one model. Iterating gives them in the order in which rows go through them."""

    classes: Classes
    featuriser: Featuriser
    scorers: tuple[Part, ...]  # from features to a shortlist of classes, with its scores and signals
    rankers: tuple[Part, ...]  # put the shortlist in a better order
    calibrator: Calibrator | LabelCalibrator
    memory: Part | None = None  # answers the rows that training had several times
    taxonomy: Taxonomy | None = None
    encoder: Part | None = None
    fallback: Part | None = None  # answers the rows that lack an embedding
    track_record: TrackRecord | None = None
    merger: Part | None = None  # of classes, while the model is measured under a rename table

    @classmethod
    def of(cls, parts: Iterable[Part]) -> Self:
        """Sort the list of parts that a model file holds into their roles."""
        listed: list[Any] = list(parts)
        scorers, rankers = (tuple(part for part in listed if part.role == role) for role in ("scorer", "ranker"))
        others = {part.role: part for part in listed if part.role not in ("scorer", "ranker")}
        return cls(scorers=scorers, rankers=rankers, track_record=others.pop("record", None), **others)

    def __iter__(self) -> Iterator[Part]:
        return iter(self._in_order)

    @cached_property
    def _in_order(self) -> list[Part]:
        parts = [self.classes, self.taxonomy, self.encoder, self.featuriser, *self.after_featuriser, self.track_record]
        return [part for part in parts if part is not None]

    @property
    def after_featuriser(self) -> list[Part]:
        """The parts that take a feature matrix to probabilities."""
        parts = [*self.scorers, *self.rankers, self.calibrator, self.fallback, self.memory, self.merger]
        return [part for part in parts if part is not None]

    @property
    def threshold(self) -> float | None:
        """The probability from which a label is best given. None unless a row may have several labels."""
        return self.calibrator.threshold if isinstance(self.calibrator, LabelCalibrator) else None

    @cached_property
    def class_paths(self) -> Array | None:
        """Classes by levels: the nodes above each, from the top down. None unless a class file gave parents."""
        paths = self.taxonomy.paths(self.classes.strings) if self.taxonomy else None
        return paths if paths is not None and paths.shape[1] > 1 else None

    @cached_property
    def ancestors(self) -> Array | None:
        """As `Taxonomy.ancestors` gives them."""
        return self.taxonomy.ancestors(self.classes) if self.taxonomy else None

    @cached_property
    def answer_labels(self) -> pa.Array:
        """The classes' labels and then those of the taxonomy's entries, as integers only if all of them are."""
        nodes = self.taxonomy.labels if self.taxonomy else pa.array([], pa.string())
        strings = pa.concat_arrays([self.classes.strings, nodes])
        return strings.cast(pa.int64()) if self.classes.integers and are_integers(nodes) else strings

    @cached_property
    def class_names(self) -> pa.Array:
        """By class: the name that a class file gave it, or null."""
        return self.names_of(self.classes.strings)

    def names_of(self, labels: pa.Array) -> pa.Array:
        return self.taxonomy.names(labels.cast(pa.string())) if self.taxonomy else pa.nulls(len(labels), pa.string())

    def find(self, kind: type[_Part]) -> _Part | None:
        """The first part of a class, if there is one."""
        return next((part for part in self if isinstance(part, kind)), None)

    def to_bytes(self) -> bytes:
        """Pickle the parts by kind and version, as a model folder names them, so that later releases can read them."""
        return pickle.dumps([(part.kind, part.version, part.fields()) for part in self])

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        saved = pickle.loads(content)
        return cls.of(restore_part(kind, version, fields) for kind, version, fields in saved)

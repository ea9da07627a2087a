"""The settings of one training run: its inputs, its output and where it runs."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from dask_ecoc.settings.checking import Frozen
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions


class ClusterSettings(Frozen):
    """Where tasks run. None of this changes the model."""

    workers: PositiveInt | None = Field(
        default=None, description="Local workers: threads for a small input, or else processes. By default, one a core."
    )
    memory_limit: str | None = Field(default=None, description="Memory of each local worker, such as 4GB.")
    scheduler: str | None = Field(default=None, description="Address of an existing Dask scheduler.")

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.scheduler and (self.workers or self.memory_limit):
            raise ValueError("workers and memory_limit describe a local cluster, so they cannot go with scheduler")
        return self


class Job(Frozen):
    """One training run: the top level of a manifest."""

    train: tuple[str, ...] = ()
    out: str = Field(min_length=1)
    test: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()
    work: str | None = None
    keep_work: bool = False
    input: ReadOptions = ReadOptions()
    model: Settings = Settings()
    cluster: ClusterSettings = ClusterSettings()

    @model_validator(mode="after")
    def _something_to_learn(self) -> Self:
        if not self.train and not self.model.classes:
            raise ValueError("train is missing: give training rows, or classes to learn from their descriptions alone")
        return self

    @property
    def inputs(self) -> dict[str, tuple[str, ...]]:
        """The labelled inputs, the class file and the rename table, by their role, as far as they were given."""
        tables = {"classes": self.model.classes, "rename": self.input.rename}
        roles = {"train": self.train, "validation": self.validation, "test": self.test}
        roles |= {role: (path,) for role, path in tables.items() if path}
        return {role: paths for role, paths in roles.items() if paths}

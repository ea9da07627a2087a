"""The settings that decide what is learned."""

import pickle
import re
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from dask_ecoc.settings.checking import Frozen, Size
from dask_ecoc.settings.limits import LEAST_ROWS, MAX_COLUMNS


class Settings(Frozen):
    """What is learned. A default of None is chosen from the data."""

    recipe: Literal["grouped", "bch"] = Field(
        default="grouped", description="'bch' is the published method, with one code."
    )
    seed: int = Field(default=0, ge=0, description="The same seed and input give the same model.")
    classes: str | None = Field(
        default=None, min_length=1, description="Table of the classes: label, and any of name, text and parent."
    )
    encoder: str | None = Field(
        default=None,
        min_length=1,
        description="Pretrained sentence encoder: a name on the Hugging Face hub, or a folder.",
    )
    passes: PositiveInt | None = Field(default=None, description="Passes over the rows when training columns.")
    rate: float | None = Field(default=None, gt=0, le=1000, description="Step size when training columns.")
    assignment: Literal["greedy", "random", "tree"] | None = Field(
        default=None, description="How classes or groups get their words. 'tree' needs the grouped recipe."
    )
    quantise: bool = Field(default=True, description="Store weights in 8 bits or fewer.")
    clean: bool = Field(default=True, description="Take codes like -9999 as missing, and tame wild numbers.")
    keep_rows: bool = Field(
        default=False, description="Let the model keep single training rows, not means of three. It reveals them."
    )
    max_size: Size | None = Field(
        default=None, description="Greatest size of the model's folder, such as 50MB. It costs some accuracy."
    )
    compress: PositiveInt | Literal["auto"] | None = Field(
        default=None, description="Project features at random to this many dimensions, or 'auto'."
    )
    projection: Literal["gaussian", "sign", "achlioptas", "very-sparse"] = Field(
        default="gaussian", description="Entries of the random projection, with --compress or a Fisher learner."
    )
    segments: int | None = Field(
        default=None, ge=1, le=64, description="grouped: number of groupings, each with its columns."
    )
    partitions: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="Pieces that each step is cut into; more keep more workers busy.",
    )
    class_balance: float = Field(
        default=0,
        ge=0,
        le=1,
        description="grouped: from 0, every row matters alike, to 1, every class matters alike.",
    )
    code: Literal["bch", "random", "simplex", "one-vs-all", "all-pairs"] = Field(
        default="bch", description="bch: the code."
    )
    columns: int | None = Field(
        default=None, ge=1, le=MAX_COLUMNS, description="bch: greatest length of a BCH or random code."
    )
    similarity: str | None = Field(default=None, description="bch: CSV of class pairs (label, label, optional weight).")
    learner: Literal["sgd", "vw", "hard-svm", "fisher", "kernel-fisher", "fisher-ensemble", "bound-minimiser"] = Field(
        default="sgd", description="bch: what learns each column."
    )
    loss: Literal["squared", "logistic", "hinge"] = Field(default="squared", description="bch: loss of sgd and vw.")
    decoding: Literal["soft", "hard"] = Field(
        default="soft", description="bch: decode the outputs, or only their signs."
    )
    members: int = Field(default=100, ge=1, le=100_000, description="fisher-ensemble: number of projections.")
    voting: bool = Field(default=False, description="fisher-ensemble: count the members' signs, and do not average.")
    dimension: int | None = Field(
        default=None, ge=2, description="Fisher learners: that of each projection. bound-minimiser: that of its loss."
    )
    estimator: Any = Field(default=None, exclude=True)  # a scikit-learn classifier as the column learner; Python only

    @property
    def least_rows(self) -> int:
        """The fewest training rows for which a vector that the model keeps may stand, unless its class has fewer."""
        return 1 if self.keep_rows else LEAST_ROWS

    @property
    def given(self) -> set[str]:
        """The names of the settings that the user gave, even if at their defaults."""
        return {name for name in self.model_fields_set if getattr(self, name) is not None}

    @field_validator("estimator")
    @classmethod
    def _fit_for_tasks(cls, estimator: Any) -> Any:
        if estimator is not None and (isinstance(estimator, type) or not hasattr(estimator, "get_params")):
            raise ValueError(f"estimator must be an instance of a scikit-learn classifier, not {estimator!r}")
        try:
            pickle.dumps(estimator)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ValueError(f"estimator must be picklable, so it can hold no lambda or local class: {error}") from None
        return estimator

    @model_validator(mode="after")
    def _no_contradiction(self) -> Self:
        """Refuse values that exclude each other. Which settings apply at all is for each recipe to say."""
        if self.estimator is not None and self.learner != "sgd":
            raise ValueError("estimator takes the place of learner, so give only one of them")
        if self.assignment == "tree" and self.recipe != "grouped":
            raise ValueError("assignment 'tree' applies to the grouped recipe only")
        return self


def is_hub_name(name: str) -> bool:
    """Whether an encoder's name has the form `owner/model`, or just `model`, with or without `@revision`."""
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*(@\w[\w./-]*)?", name, re.ASCII))

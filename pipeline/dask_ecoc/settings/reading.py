"""What a user can say about input files. Light to import, because the command line builds its flags from it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

from pydantic import Field, InstanceOf, field_validator, model_validator

from dask_ecoc.settings.checking import Frozen

Format: TypeAlias = Literal[
    "csv", "tsv", "jsonl", "json", "parquet", "arrow", "npy", "npz", "libsvm", "xmc", "xmc-pair", "vw", "fasttext"
]

Form: TypeAlias = Literal["number", "date"] | int  # of a numeric column; an integer is the length of its vectors

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Purpose:
    """What a job or a model asks of a reading, besides what the user can say."""

    requires_id: bool = True  # whether an id column that is named must be there
    kept_columns: tuple[str, ...] = ()  # to carry along
    keeps_types: bool = False  # the id is carried along too
    locates_rows: bool = False  # each row gets its file and line
    text_suffices: bool = False  # a model that names no columns has learned none beside `text`
    describes_classes: bool = False  # the rows have no features, and need not have the kept columns
    forms: tuple[tuple[str, Form], ...] = ()  # of the numeric columns in training, by name
    absent_keys: bool = True  # whether a feature's key may be left out, to mean null
    literal: bool = False  # as in models up to 0.2.0, 3.0 and 3 are two categories, and so are Unicode forms
    prints_floats: bool = False  # as those models read JSON files, the number 3.0 is the text "3.0"
    inherited: tuple[str, ...] = ()  # the options that come from training, and not from the user


class ReadOptions(Frozen):
    """How to read input. Column names match whatever their letter case and padding."""

    format: Format | None = Field(
        default=None, description="File format. By default, told from the name and first lines."
    )
    encoding: str = Field(default="utf-8", description="Encoding of text files, such as cp1252 or utf-16.")
    delimiter: str | None = Field(
        default=None, description="CSV separator, or 'tab'. By default, the one in the header."
    )
    quotes: Literal["csv", "text"] | None = Field(
        default=None, description="Whether quote marks enclose fields, as in CSV, or are ordinary text, as in most TSV."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="Decimal mark, where numbers like 1,234 leave doubt."
    )
    label_column: str = Field(default="label", description="Column that holds the class. 'labels' is found too.")
    text_columns: tuple[str, ...] = Field(default=(), description="Columns of free text.")
    categorical_columns: tuple[str, ...] = Field(default=(), description="Columns in which each value is a category.")
    numeric_columns: tuple[str, ...] = Field(default=(), description="Columns of numbers or vectors.")
    weight_column: str | None = Field(default=None, description="Column of row weights.")
    id_column: str | None = Field(
        default=None, description="Column carried into predictions. By default 'id', if present."
    )
    multi_label: bool = Field(default=False, description="A row may have any number of labels.")
    label_separator: str | None = Field(
        default=None, min_length=1, description="What stands between the labels in one cell, or 'space'."
    )
    first_label: bool = Field(default=False, description="Keep the first label of a row that has several.")
    latest_by_id: bool = Field(default=False, description="The last row of an id replaces its earlier ones.")
    rename: str | None = Field(
        default=None, min_length=1, description="Table of labels to rename or merge, with the columns old and new."
    )
    skip_bad_rows: bool = Field(default=False, description="Skip and report bad rows instead of stopping.")
    hash_features: bool = Field(default=False, description="Hash feature indices that do not fit in 32 bits.")
    purpose: InstanceOf[Purpose] = Field(default=Purpose(), exclude=True)  # no manifest can give one

    @property
    def splits_labels(self) -> bool:
        """Whether a cell of text may hold several labels."""
        return self.multi_label or self.label_separator is not None

    def serving(self, **purpose: Any) -> "ReadOptions":
        """Give the same options, with these fields of their purpose changed."""
        return self.model_copy(update={"purpose": replace(self.purpose, **purpose)})

    def after_training(self) -> "ReadOptions":
        """Give the options for rows to test or predict on, which need not have training's weights and ids."""
        return self.model_copy(update={"weight_column": None}).serving(requires_id=False)

    def for_model(self, facts: dict[str, Any], *, from_files: bool) -> "ReadOptions":
        """Give the options with which values mean what they did in the training of the model that has these facts."""
        if schema := facts.get("schema"):
            return self.serving(absent_keys=schema["absent_keys"], forms=tuple(schema["forms"].items()))
        return self.serving(literal=True, absent_keys=from_files, prints_floats=from_files)

    def inheriting(self, names: Iterable[str]) -> "ReadOptions":
        """Give the same options, noting that the values of these fields come from training and not from the user."""
        return self.serving(inherited=tuple(sorted({*self.purpose.inherited, *names})))

    def chosen(self) -> list[str]:
        """The fields that the user has given other values than their defaults."""
        return [name for name in self.model_dump(exclude_defaults=True) if name not in self.purpose.inherited]

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is not a text encoding") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        delimiter = _DELIMITER_NAMES.get(given, given)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError(f"{given!r} is not a separator: give one character, or 'tab'")
        return delimiter

    @field_validator("label_separator")
    @classmethod
    def _named_separator(cls, given: str | None) -> str | None:
        return given and (_DELIMITER_NAMES | {"\\n": "\n"}).get(given, given)

    @model_validator(mode="after")
    def _all_labels_or_the_first(self) -> Self:
        if self.multi_label and self.first_label:
            raise ValueError("multi_label learns all of a row's labels, so it cannot go with first_label")
        return self

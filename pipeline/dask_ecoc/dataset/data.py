"""The order of the tasks that take parsed rows to shards: the census, and the shuffle."""

from dataclasses import dataclass, field, replace
from math import ceil
from typing import Self

from dask_ecoc.dataset.census import (
    ClassTable,
    Counts,
    Features,
    choose_style,
    count_part,
    find_dense_width,
    list_classes,
    merge_counts,
    survey_part,
)
from dask_ecoc.dataset.copies import Listed
from dask_ecoc.dataset.descriptions import ClassFile, Described, describe_classes
from dask_ecoc.dataset.draws import DRAWS
from dask_ecoc.dataset.hold_out import Held
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.parse import PART_ROWS
from dask_ecoc.dataset.repeated_ids import without_repeated_ids
from dask_ecoc.dataset.shards import (
    Dealing,
    Shard,
    featurise_part,
    featurise_validation,
    gather_partition,
    split_dense_part,
    split_partition,
)
from dask_ecoc.dataset.shuffle import transposed
from dask_ecoc.errors import InputError
from dask_ecoc.features.style import TextStyle
from dask_ecoc.runtime.room import Need
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import File

_SHARD_VALUES = 4 << 20
_PARTITION_VALUES = 1 << 20  # less work than this would not repay a task
_MOST_DEFAULT_PARTITIONS = 32  # unless shards or blocks would then be too large for memory
_MOST_PIECES = 128  # that one part is dealt into; for more shards, each partition is dealt again
_COUNTED_BYTES = 8 << 20  # of parsed rows, for each bucket of the census
_SURVEYED_ROWS = 4000
_MOST_GIVEN_VALIDATION = 50_000
_LABELS_A_COPY = 4  # a row is copied for each of its labels, so with more than these the shards must be smaller


@dataclass(frozen=True)
class Counted:
    """Training rows and their census."""

    rows: Parsed
    gate: float  # the share of rows that no version trains on, so that versions can be compared on them
    style: TextStyle
    counts: list[Counts]
    classes: ClassTable
    dense_width: int  # the number of features if the rows are dense, and otherwise 0
    described: Described | None = None  # if there is a class file; `rows` and `counts` include what it adds


@dataclass(frozen=True)
class Shape:
    """The size of a data set, from which memory is estimated."""

    rows: int
    features: int
    classes: int
    values: int  # entries of all rows
    dense: bool
    vector_width: int = 0
    labels_a_row: float = 1
    multi_label: bool = False
    words_a_row: float = 0  # and word pairs

    @classmethod
    def of(cls, classes: ClassTable, features: Features) -> Self:
        sizes = classes.rows, features.width, classes.count, features.values
        labels = classes.memberships / classes.rows, classes.multi_label
        return cls(*sizes, features.dense, features.vector_width, *labels, features.words_a_row)

    def __str__(self) -> str:
        return f"{self.rows:,} rows of {self.features:,} features and {self.classes:,} classes"


@dataclass(frozen=True)
class Data:
    """What a recipe learns from. No shard is empty."""

    classes: ClassTable
    features: Features
    shards: list[Shard]
    validation: list[Shard]  # to fit the ranker and calibrate on; there may be none, or some of unknown classes
    held_out: list[Shard]  # the same rows, if they came from the training input, to learn from afterwards
    compressor: File | None = None  # the part that follows the featuriser, if the shards have been through one
    fact_bytes: int = 0  # that the input's column names will take in the model's description
    repeats: File | None = None  # the part that remembers repeated rows, if the recipe takes one and there are any
    listed: Listed = field(default_factory=list)  # all the rows, from which a warm start makes that part again
    copies: float = 0  # the share of the rows that are near copies of another of their class, if any are held out
    to_go_on: bool = True  # a warm start may follow, so the checkpoint's files must stay
    described: Described | None = None
    encoder: File | None = None
    whole_validation: list[Shard] = field(default_factory=list)  # if `validation` has a row for each known label

    @property
    def first_parts(self) -> dict[str, File]:
        """The parts with which a model of this data begins, whatever its recipe."""
        parts = {
            "classes": self.classes.part,
            "taxonomy": self.described.taxonomy if self.described else None,
            "encoder": self.encoder,
            "featuriser": self.features.part,
        }
        return {name: part for name, part in parts.items() if part}

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.shards)

    @property
    def default_partitions(self) -> int:
        """The pieces that each step is cut into. It never depends on the workers, so neither does the model."""
        return _partitions(self.features.values)


def style_of(runner: Runner, rows: Parsed) -> Pending[TextStyle]:
    """Choose the features of text from a sample of the rows."""
    if not (rows.parts and rows.layout.text):
        return TextStyle()
    surveys = [runner.submit(survey_part, part, _SURVEYED_ROWS / rows.rows) for part in rows.parts]
    return runner.submit(choose_style, surveys)


def count_rows(
    runner: Runner, rows: Parsed, style: Pending[TextStyle], of_class_file: bool = False
) -> list[Pending[Counts]]:
    """Count the classes and features of each part, and add up the counts of each bucket."""
    buckets = min(ceil(sum(part.file.size for part in rows.parts) / _COUNTED_BYTES), _MOST_PIECES)
    dealt = [runner.submit(count_part, part, buckets, style) for part in rows.parts]
    return [runner.submit(merge_counts, pieces, buckets, of_class_file) for pieces in transposed(dealt, buckets)]


def take_census(runner: Runner, rows: Parsed, gate: float = 0, class_file: ClassFile | None = None) -> Counted:
    """List the classes of the training rows, and find out whether the rows are dense."""
    rows = replace(rows, parts=without_repeated_ids(runner, rows.parts))
    style = style_of(runner, rows)
    counts = count_rows(runner, rows, style)
    described = None
    more: list[Pending[Counts]] = []
    if class_file:
        describing = runner.submit(describe_classes, class_file, counts, rows.layout, rows.multi_label)
        described, counts = runner.result((describing, counts))
        runner.keep(described)
        if not rows.parts and not described.parts:
            raise InputError("there are no training rows, and the class file gives no class a name or a text")
        style = style if rows.parts else style_of(runner, Parsed(described.parts))
        more = count_rows(runner, Parsed(described.parts), style, of_class_file=True)
        integers = rows.integer_labels if rows.parts else class_file.integer_labels
        rows = replace(rows, parts=rows.parts + described.parts, integer_labels=integers)
    classes = runner.submit(list_classes, counts, more, rows.integer_labels, int(gate * DRAWS), old=None)
    width = 0 if rows.layout.text else runner.submit(find_dense_width, counts, rows.layout)
    return runner.result(Counted(rows, gate, style, counts + more, classes, width, described))


def featurising_need(shape: Shape) -> Need:
    """Estimate the memory of a task that featurises one part."""
    if shape.dense:
        return Need(6 * min(4 * shape.values, 64 << 20) + 100 * shape.classes)
    vectors = 16 * min(shape.rows, PART_ROWS) * min(shape.vector_width, 1024)
    return Need(vectors + 60 * min(shape.values, _SHARD_VALUES) + 40 * shape.features + 100 * shape.classes)


@dataclass(frozen=True)
class Sharding:
    """Featurises parsed rows and deals them into shards."""

    runner: Runner
    classes: ClassTable
    features: Features
    settings: Settings

    def data(self, rows: Parsed, held: list[Held], validation: Parsed | None) -> Data:
        """Shard training rows. Validation rows are the user's own, or else those that `held` sets aside."""
        if validation:
            self.runner.keep(validation)  # it may share files with the training rows
        parts = rows.parts
        values = self._row_values * rows.rows
        wanted = self.settings.partitions or (1 if self.features.dense else _partitions(values))
        shard_count = _shard_count(values, wanted)
        splits = ceil(shard_count / _MOST_PIECES)
        dealing = self._dealing(ceil(shard_count / splits), wanted, held)
        deal = split_dense_part if self.features.dense else featurise_part
        dealt = [
            self.runner.submit(deal, part, [bucket.by_part[number] for bucket in held], dealing)
            for number, part in enumerate(parts, -len(parts))  # those of a warm start follow the earlier ones
        ]
        if self.features.dense:
            shards = [each.training[0] for each in dealt]
        else:  # they are shuffled across the input, since files come sorted by class
            shards = self._shuffled([each.training for each in dealt], dealing.partitions, splits)

        new = self._gathered([each.new for each in dealt], dealing.new_partitions)
        seen = self._gathered([each.seen for each in dealt], dealing.seen_partitions, seen=True)
        others = self._gathered([each.others for each in dealt], dealing.other_partitions)
        fitting = self._given_validation(validation) if validation else new + seen
        held_out = (new if self.features.dense else []) + others + seen
        classes, features, *groups = self.runner.conclude((self.classes, self.features, shards, fitting, held_out))
        shards, fitting, held_out = ([shard for shard in group if shard.rows] for group in groups)
        return Data(classes, features, shards, fitting, held_out)

    @property
    def _row_values(self) -> float:
        """The size of a row. An embedding's entry takes a quarter of the bytes of a sparse one."""
        copies = max(self.classes.memberships / self.classes.rows / _LABELS_A_COPY, 1)
        return copies * (self.features.values / self.classes.rows + self.features.vector_width / 4)

    def _dealing(self, partitions: int, wanted: int, held: list[Held]) -> Dealing:
        def held_partitions(count: int, least: int) -> int:
            return _shard_count(self._row_values * count, least) if count else 0

        new = sum(each.new for each in held)
        others = sum(each.spare for each in held) + (0 if self.features.dense else new)
        return Dealing(
            table=self.classes,
            features=self.features,
            partitions=partitions,
            new_partitions=held_partitions(new, ceil(wanted / 4)),
            seen_partitions=held_partitions(sum(each.seen for each in held), 1),
            other_partitions=held_partitions(others, ceil(wanted / 4)),
        )

    def _shuffled(self, dealt: list[Pending[list[Shard]]], partitions: int, splits: int) -> list[Pending[Shard]]:
        """Make `splits` shards of each partition."""
        if splits == 1:
            return self._gathered(dealt, partitions)
        shards = []
        for pieces in transposed(dealt, partitions):
            groups = filter(None, (pieces[first::splits] for first in range(splits)))
            split = [self.runner.submit(split_partition, some, splits) for some in groups]
            shards += self._gathered(split, splits)
        return shards

    def _gathered(self, dealt: list[Pending[list[Shard]]], partitions: int, seen: bool = False) -> list[Pending[Shard]]:
        """Make a shard of each partition, from a piece of every part."""
        return [self.runner.submit(gather_partition, pieces, seen) for pieces in transposed(dealt, partitions)]

    def _given_validation(self, rows: Parsed) -> list[Pending[Shard]]:
        submit = self.runner.submit
        share = min(1.0, _MOST_GIVEN_VALIDATION / rows.rows)
        if share < 1:
            rows = replace(rows, parts=without_repeated_ids(self.runner, rows.parts))
        partitions = _shard_count(self._row_values * rows.rows * share, self.settings.partitions or 1)
        dealt = [
            submit(featurise_validation, part, self.classes, self.features, share, partitions) for part in rows.parts
        ]
        return self._gathered(dealt, partitions)


def _partitions(values: float) -> int:
    return min(ceil(values / _PARTITION_VALUES), _MOST_DEFAULT_PARTITIONS) or 1


def _shard_count(values: float, least: int) -> int:
    """The shards that so many values are dealt into: `least` of them, unless that would make them tiny."""
    return max(ceil(values / _SHARD_VALUES), min(least, ceil(values / 1000)), 1)

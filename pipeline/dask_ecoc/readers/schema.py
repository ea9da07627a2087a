"""What each column of a table is. The options and the first rows alone decide, so all blocks of a file agree."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.readers.arrow_types import SPARSE_PAIR, Kind, is_date, is_list, is_string, kind_of_type, plain
from dask_ecoc.readers.faults import Faults, listed, shown
from dask_ecoc.readers.labels import LabelForm, are_marks
from dask_ecoc.readers.listing import words_of
from dask_ecoc.readers.numerals import evident_mark, form_of_cells, kind_of_cells, parse_numbers, parse_vectors
from dask_ecoc.readers.vectors import first_size, is_spark_vector
from dask_ecoc.settings.reading import Form, ReadOptions

HEADER_ADVICE = "the first row is taken as the header, so add one if the file has none"
HEAD_ROWS = 256  # of a typed table
TEXT, CATEGORICAL, NUMERIC = "text_columns", "categorical_columns", "numeric_columns"  # as in ReadOptions
_ROLES = {"text": TEXT, "tokens": TEXT, "category": CATEGORICAL}  # by kind
_ROLES |= dict.fromkeys(("number", "time", "vector", "sparse"), NUMERIC)

_FEATURE_ADVICE = "name features with --text-columns, --categorical-columns and --numeric-columns"
_INDEX_NAMES = re.compile(r"|unnamed: [\d.]+|__index_level_\d+__|__null_dask_index__")  # whatever they hold
_COUNTER_NAMES = re.compile(r"index|idx|level_\d|#|row[ _]?(id|index|names?|no|nr|num|number)|\.\.\.1")
_COUNTER_WORDS = {"id", "index", "idx", "row", "line", "serial", "no", "nr", "key"}
_LEAST_COUNTED_ROWS = 16  # that show a column of another name to number them


def folded(name: str) -> str:
    """The form in which names are compared."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


class Head:
    """The columns of a table, with the first values of each."""

    def __init__(
        self,
        names: Sequence[str],
        first: Callable[[str], pa.Array],
        *,
        kinds: Mapping[str, Kind] | None = None,
        indexes: Sequence[str] = (),
        delimiter: str | None = None,
    ) -> None:
        """A typed table has `kinds`, and CSV a `delimiter`. `indexes` are those of a data frame that was saved."""
        self.names, self.kinds, self.indexes, self.delimiter = names, kinds, indexes, delimiter
        self.first = cache(lambda name: plain(first(name)))
        self._found_kinds: dict[str, Kind] = {}

    def cells(self, name: str) -> list[str | None]:
        return list(self.first(name).to_pylist()) if is_string(self.first(name).type) else []

    def kind(self, name: str) -> Kind:
        """Say what a column holds. Strings may be printed vectors, and numbers too unless the table is typed."""
        kind = self.kinds[name] if self.kinds else kind_of_type(self.first(name).type)
        if kind != "text" or not len(self.first(name)):
            return kind
        written = self._found_kinds[name] = self._found_kinds.get(name) or kind_of_cells(self.cells(name))
        return written if written == "vector" or not self.kinds else "text"

    def role(self, name: str) -> str | None:
        """Say what kind of feature a column is if the user does not, or None if it is of no such kind."""
        return TEXT if folded(name) == "text" else _ROLES.get(self.kind(name))

    def form(self, name: str) -> Form | None:
        """Say how a column of numbers holds them, if its first values show that."""
        if self.kinds and self.kinds[name] == "number":
            return "number"
        first = self.first(name)
        if is_string(first.type) and self.kind(name) == "vector":
            first = parse_vectors(first, "", Faults(len(first)))
        if is_list(first.type) or is_spark_vector(first.type):
            return first_size(first)
        if is_string(first.type):
            return form_of_cells(self.cells(name))
        return None if pa.types.is_null(first.type) else "date" if is_date(first.type) else "number"

    def numbers_rows(self, name: str) -> bool:
        """Whether a column only numbers the rows: by its name, or as whole numbers that never repeat.

        Of n measurements within a range r, about n * n / 2r pairs would be equal.
        """
        if _INDEX_NAMES.fullmatch(folded(name)):
            return True
        if self.kind(name) != "number":
            return False
        column = self.first(name)
        if is_string(column.type):
            column = pa.array(parse_numbers(column, ".", "", Faults(len(column)), dated=False))
        values = np.sort(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        if not (values == np.floor(values)).all():
            return False
        if _COUNTER_NAMES.fullmatch(folded(name)):
            return True
        if len(values) < _LEAST_COUNTED_ROWS or not np.diff(values).all():
            return False
        is_crowded = len(values) ** 2 >= _LEAST_COUNTED_ROWS * (values[-1] - values[0] + 1)
        return bool(is_crowded or _COUNTER_WORDS.intersection(words_of(name)))


@dataclass
class Schema:
    """Which columns hold the label, weight, id and features, spelled as in the table, and how to read them."""

    options: ReadOptions
    text: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    label: str | None = None
    label_form: LabelForm | None = None
    marks: list[str] = field(default_factory=list)  # columns of 0 and 1, one for each label, in place of `label`
    weight: str | None = None
    id: str | None = None
    kept: dict[str, str] = field(default_factory=dict)  # by the name that was asked for
    decimal: str | None = "."  # for numbers written as text; None if each must leave no doubt
    widths: dict[str, int] = field(default_factory=dict)  # of the columns of vectors
    dated: dict[str, bool] = field(default_factory=dict)  # whether the others hold dates, where that is known
    maybe_numeric: list[str] = field(default_factory=list)  # unnamed columns that hold numbers, or start empty
    counters: list[str] = field(default_factory=list)  # those of them that only number the rows
    notes: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[str]:
        return [*self.text, *self.categorical, *self.numeric]

    @property
    def used(self) -> list[str]:
        names = [self.label, self.weight, self.id, *self.marks, *self.features, *self.kept.values()]
        return list(dict.fromkeys(name for name in names if name is not None))

    @property
    def columns(self) -> dict[str, list[str]]:
        """The feature columns, as fields of ReadOptions."""
        roles = {TEXT: self.text, CATEGORICAL: self.categorical, NUMERIC: self.numeric}
        return {role: [name.strip() for name in names] for role, names in roles.items()}

    @property
    def forms(self) -> dict[str, Form]:
        """What a model records, so that a value's meaning never depends on the rows that come with it."""
        dated: dict[str, Form] = {name: "date" if each else "number" for name, each in self.dated.items()}
        return {folded(name): form for name, form in (dated | self.widths).items() if form and name in self.numeric}

    def measure(self, head: Head) -> None:
        """Note the form of each column of numbers, which is that of training or else of its first values."""
        stored, recorded = set(head.names), dict(self.options.purpose.forms)
        cells: list[str] = []
        for name in (name for name in (*self.numeric, self.weight) if name is not None and name in stored):
            form = recorded.get(folded(name)) or head.form(name)
            if isinstance(form, int):
                self.widths[name] = form
            elif form:
                self.dated[name] = form == "date"
                cells += filter(None, head.cells(name) if head.delimiter else [])
        if self.options.decimal or not head.delimiter:
            self.decimal = self.options.decimal or "."
        else:
            is_doubtful = head.delimiter == ";" or any("," in cell for cell in cells)
            self.decimal = evident_mark(cells, None if is_doubtful else ".")


def label_names(options: ReadOptions) -> tuple[str, ...]:
    """The names that the label column may have, the first preferred."""
    return ("label", "labels") if options.label_column == "label" else (options.label_column,)


def named_features(options: ReadOptions) -> tuple[str, ...]:
    return (*options.text_columns, *options.categorical_columns, *options.numeric_columns)


def expected_names(options: ReadOptions) -> set[str]:
    """Names by which a header can be recognised."""
    names = (options.weight_column, options.id_column, *(named_features(options) or ["text"]), *label_names(options))
    return {folded(name) for name in names if name}


class Header:
    """Finds columns by name, whatever its case and padding."""

    def __init__(self, names: Sequence[str], advice: str = "") -> None:
        self._names, self._advice = names, advice
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._spellings[folded(name)].append(name)

    def find(self, wanted: str) -> str | None:
        found = self._spellings.get(folded(wanted), [])
        if len(found) > 1 and found.count(wanted) != 1:
            raise InputError(f"{len(found)} columns are called {shown(wanted)}; rename all but one of the same name")
        return wanted if wanted in found else next(iter(found), None)

    def require(self, wanted: str, remedy: str) -> str:
        if (found := self.find(wanted)) is None:
            raise InputError(f"no column {shown(wanted)} among {listed(self._names)}; {remedy}{self._advice}")
        return found


@lru_cache(maxsize=1)  # for the next block of the same file, since this can take longer than a small one
def infer_schema(head: Head, options: ReadOptions, labelled: bool, implied: tuple[str, ...]) -> Schema:
    """Follow the options, or else the defaults. `implied` columns are not stored, and no features unless named."""
    stored = set(map(folded, head.names))
    implied = tuple(name for name in implied if folded(name) not in stored)
    advice = " and --delimiter" * (len(head.names) == 1) + f"; {HEADER_ADVICE}" * (not expected_names(options) & stored)
    header = Header([*head.names, *implied], advice if head.delimiter else "")
    schema = Schema(options)
    schema.text = [header.require(name, "see --text-columns") for name in options.text_columns]
    schema.categorical = [header.require(name, "see --categorical-columns") for name in options.categorical_columns]
    schema.numeric = [header.require(name, "see --numeric-columns") for name in options.numeric_columns]
    if options.id_column and options.purpose.requires_id:
        header.require(options.id_column, "see --id-column")
    schema.id = header.find(options.id_column or "id")
    if schema.id in implied and not options.id_column and labelled:
        schema.id = None  # ids decide the hold-out, which a partition would put a whole file on one side of
    usual, *others = label_names(options)
    label = header.find(usual) or next((each for each in map(header.find, others) if each not in schema.features), None)
    if label in schema.features:
        raise InputError(f"column {shown(label)} is the label, so it cannot also be a feature")
    weight = header.find(options.weight_column) if options.weight_column else None
    taken = {label, weight, schema.id, *schema.features}
    free = [name for name in head.names if name not in taken and name not in head.indexes]
    if labelled:
        _choose_labels(schema, head, header, label, free)
        schema.weight = options.weight_column and header.require(options.weight_column, "see --weight-column")
    if options.purpose.describes_classes:
        schema.id = None
        schema.kept = {name: found for name in options.purpose.kept_columns if (found := header.find(name))}
        if unused := [name for name in free if name not in schema.used and not _INDEX_NAMES.fullmatch(folded(name))]:
            schema.notes.append(f"not using {listed(unused)}; only {listed(options.purpose.kept_columns)} are read")
        return schema
    schema.kept = {name: header.require(name, "see --keep-columns") for name in options.purpose.kept_columns}
    if not schema.features:
        _choose_features(schema, head, header, [name for name in free if name not in schema.marks])
        taken |= {*schema.features, *schema.marks}
        unused = [name for name in (*head.names, *implied) if name not in taken]
        if unused or (len(schema.features) > 1 and header.find("text") in schema.features):
            but = f" but not {listed(unused)}" * bool(unused)
            schema.notes.append(f"using {listed(schema.features)}{but}; to change that, {_FEATURE_ADVICE}")
    schema.measure(head)
    return schema


def _choose_labels(schema: Schema, head: Head, header: Header, label: str | None, free: list[str]) -> None:
    """Take the label column or else, for rows of several labels, the columns of 0 and 1."""
    options = schema.options
    if label is None and options.multi_label and options.label_column == "label":
        flat = (name for name in free if head.kind(name) in ("number", "text") and not head.numbers_rows(name))
        if len(marks := [name for name in flat if are_marks(head.first(name))]) > 1:
            schema.marks = [header.require(name, "") for name in marks]
            schema.label_form = LabelForm(options)
            schema.notes.append(f"no column 'label', so the labels are the columns of 0 and 1: {listed(marks)}")
            return
    remedy = "this table needs one" if options.purpose.describes_classes else "see --label-column"
    schema.label = label or header.require(options.label_column, remedy)
    is_stored = schema.label in head.names
    schema.label_form = LabelForm.of(head.first(schema.label), options) if is_stored else LabelForm(options)


def _choose_features(schema: Schema, head: Head, header: Header, free: list[str]) -> None:
    """Take all the columns of a typed table, as of a frame. Of another, whose types are guesses, take one kind."""
    usual = (_usual(head, header, free, names) for names in (("text",), ("features",), SPARSE_PAIR))
    if found := next(filter(None, usual), None):
        (schema.text if folded(found[0]) == "text" else schema.numeric).extend(found)
        return
    if head.kinds:
        free = [name for name in free if not _is_named_after(name, schema.options.label_column)]
        if schema.options.purpose.text_suffices and (text := header.find("text")) in free:
            free = [str(text)]
    roles = {header.require(name, ""): head.role(name) for name in free if not _INDEX_NAMES.fullmatch(folded(name))}
    schema.maybe_numeric = [name for name in roles if roles[name] == NUMERIC or head.kind(name) == "empty"]
    schema.counters = [name for name in roles if head.numbers_rows(name)]
    roles |= dict.fromkeys(schema.counters)
    schema.text, schema.categorical, schema.numeric = (
        [name for name in roles if roles[name] == role] for role in (TEXT, CATEGORICAL, NUMERIC)
    )
    if schema.numeric and not head.kinds:
        schema.text = []
    if not schema.features:
        counting = f", since {listed(schema.counters)} only numbers the rows" * bool(schema.counters)
        raise InputError(f"no column of features{counting}; {_FEATURE_ADVICE}")


def _usual(head: Head, header: Header, free: list[str], names: Sequence[str]) -> list[str]:
    """Give the columns of these usual names, if they stand for all the others. Spark's vectors are made of those."""
    found = [str(name) for name in map(header.find, names) if name in free]
    if len(found) < len(names) or (head.kinds and not is_spark_vector(head.first(found[0]).type)):
        return []
    return found if names == ("text",) or all(head.kind(name) in ("vector", "sparse") for name in found) else []


def _is_named_after(name: str, label: str) -> bool:
    """Whether a name has the label's among its words, as `label_text` and `coarseLabel` do, which give it away."""
    words, own = (" ".join(words_of(each)) for each in (name, label))
    return bool(own and re.search(rf"\b{own}s?\b", words))

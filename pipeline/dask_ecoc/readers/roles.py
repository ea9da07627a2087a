"""Which column of a table is the label, and which are features."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dask_ecoc.readers.arrow_types import SPARSE_PAIR
from dask_ecoc.readers.faults import shown
from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.rows import KEPT
from dask_ecoc.readers.sources import Kind
from dask_ecoc.settings.reading import ReadOptions

_ROW_NUMBERS = re.compile(r"|unnamed: \d+|__index_level_\d+__|__null_dask_index__")
_LISTED_COLUMNS = 12

HEADER_ADVICE = "the first row is taken as the header, so add one if the file has none"


@dataclass(frozen=True)
class Roles:
    """Which columns hold the label, weight, id and features, spelled as in the file."""

    label: str | None
    weight: str | None
    id: str | None
    text: list[str]
    categorical: list[str]
    numeric: list[str]
    carried: dict[str, str] = field(default_factory=dict)  # by the name that the reading asked for

    @property
    def used(self) -> list[str]:
        names = [self.label, self.weight, self.id, *self.text, *self.categorical, *self.numeric, *self.carried.values()]
        return list(dict.fromkeys(name for name in names if name is not None))


def folded(name: str) -> str:
    """The form in which names are compared."""
    return " ".join(name.split()).casefold()


def expected_names(options: ReadOptions) -> set[str]:
    """Names by which a header can be recognised."""
    features = (*options.text_columns, *options.categorical_columns, *options.numeric_columns) or ("text",)
    names = (options.weight_column, options.id_column, *features)
    return {folded(name) for name in (*names, *_label_names(options)) if name}


def _label_names(options: ReadOptions) -> tuple[str, ...]:
    """The names that the label column may have, the first preferred."""
    return ("label", "labels") if options.label_column == "label" else (options.label_column,)


def assign_roles(
    names: Sequence[str],
    kind_of: Callable[[str], Kind],
    reading: Reading,
    *,
    indexes: Sequence[str] = (),
    implied: Sequence[str] = (),
) -> Roles:
    """Follow the options, or else the defaults, and record the outcome in the report.

    `indexes` are those of `names` that a data frame had as its index. `implied` columns, like the file's partitions,
    are not stored in it. None of these is a feature unless it is named.
    """
    options = reading.options
    stored = set(map(folded, names))
    partitions = {each.name: each for each in reading.block.source.partitions if folded(each.name) not in stored}
    implied = [name for name in dict.fromkeys([*partitions, *implied]) if folded(name) not in stored]
    header = _Header([*names, *implied], reading)
    if reading.carried:
        return _carrying_roles(names, header, reading.carried.names, reading)
    features = set(map(folded, (*options.text_columns, *options.categorical_columns, *options.numeric_columns)))
    usual, *alternatives = _label_names(options)
    label = header.find(usual) or next((header.find(name) for name in alternatives if name not in features), None)
    weight = header.find(options.weight_column) if options.weight_column else None
    if reading.labelled:
        label = label or header.require(usual, "--label-column")
        weight = header.require(options.weight_column, "--weight-column") if options.weight_column else None
    text = [header.require(name, "--text-columns") for name in options.text_columns]
    categorical = [header.require(name, "--categorical-columns") for name in options.categorical_columns]
    numeric = [header.require(name, "--numeric-columns") for name in options.numeric_columns]
    named = [*text, *categorical, *numeric]
    if label in named:
        raise reading.error(f"column {shown(label)} is the label, so it cannot also be a feature")
    row_id = header.find(options.id_column or "id")
    if options.id_column and options.requires_id:
        header.require(options.id_column, "--id-column")
    if row_id in implied and not options.id_column and reading.labelled:
        row_id = None  # ids decide the hold-out, which a partition would put a whole file on one side of
    if label in partitions and reading.block.format not in ("csv", "tsv"):
        reading.report.integer_labels = partitions[label].is_integer
    if not named:
        others = [name for name in (*names, *implied) if name not in (label, weight, row_id)]
        free = [name for name in others if name not in indexes and name not in implied]
        text, numeric = _default_features(free, header, kind_of, reading)
        _check_defaults(others, text + numeric, reading)
    reading.report.columns = {
        "text_columns": [name.strip() for name in text],
        "categorical_columns": [name.strip() for name in categorical],
        "numeric_columns": [name.strip() for name in numeric],
    }
    if not reading.labelled:
        label = weight = None
    kept = [header.require(name, "--keep-columns") for name in options.columns_to_keep]
    carried = {KEPT + asked.strip(): name for asked, name in zip(options.columns_to_keep, kept)}
    return Roles(label, weight, row_id, text, categorical, numeric, carried)


class _Header:
    def __init__(self, names: Sequence[str], reading: Reading) -> None:
        self._names, self._reading = names, reading
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._spellings[folded(name)].append(name)

    def find(self, wanted: str) -> str | None:
        found = self._spellings.get(folded(wanted), [])
        if len(found) > 1 and found.count(wanted) != 1:
            raise self._reading.error(f"{len(found)} columns are called {shown(wanted)}; rename all but one")
        return wanted if wanted in found else next(iter(found), None)

    def require(self, wanted: str, option: str) -> str:
        found = self.find(wanted)
        if found is None:
            if len(self._names) == 1 and self._reading.block.format in ("csv", "tsv"):
                option = f"--delimiter and {option}"
            cause = f"no column {shown(wanted)} among {_listed(self._names)}; see {option}"
            is_recognised = expected_names(self._reading.options) & self._spellings.keys()
            if self._reading.block.format in ("csv", "tsv") and not is_recognised:
                cause += f"; {HEADER_ADVICE}"
            raise self._reading.error(cause)
        return found


def _carrying_roles(names: Sequence[str], header: _Header, wanted: Sequence[str], reading: Reading) -> Roles:
    label = header.find("label")
    if label is None:
        advice = f"; {HEADER_ADVICE}" * (reading.block.format in ("csv", "tsv"))
        raise reading.error(f"no column 'label' among {_listed(names)}{advice}")
    carried = {name: found for name in wanted if (found := header.find(name))}
    roles = Roles(label, None, None, [], [], [], carried)
    if unused := [name for name in names if name not in roles.used and not _ROW_NUMBERS.fullmatch(folded(name))]:
        reading.warn(f"not using {_listed(unused)}; only {_listed(['label', *wanted])} are read")
    return roles


def _default_features(
    free: list[str], header: _Header, kind_of: Callable[[str], Kind], reading: Reading
) -> tuple[list[str], list[str]]:
    """The text and numeric columns: the first that exists of `text`, `features`, a sparse pair, numbers, any text."""
    if (text := header.find("text")) in free:
        return [str(text)], []
    for wanted in (("features",), SPARSE_PAIR):
        found = [name for name in map(header.find, wanted) if name in free and kind_of(str(name)) == "vector"]
        if len(found) == len(wanted):
            return [], list(map(str, found))
    kinds = {header.require(name, ""): kind_of(name) for name in free if not _ROW_NUMBERS.fullmatch(folded(name))}
    numeric = [name for name, kind in kinds.items() if kind in ("number", "vector")]
    reading.maybe_numeric = [name.strip() for name, kind in kinds.items() if kind in ("number", "vector", "empty")]
    return ([], numeric) if numeric else ([name for name, kind in kinds.items() if kind == "text"], [])


def _check_defaults(free: list[str], chosen: list[str], reading: Reading) -> None:
    advice = "name features with --text-columns, --categorical-columns and --numeric-columns"
    if not chosen:
        raise reading.error(f"no column of features; {advice}")
    used = set(chosen)
    if unused := [name.strip() or "(unnamed)" for name in free if name not in used]:
        reading.warn(f"using {_listed(chosen)} but not {_listed(unused)}; to change that, {advice}")


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _LISTED_COLUMNS
    return ", ".join(shown(name.strip()) for name in names[:_LISTED_COLUMNS]) + f" and {more} more" * (more > 0)

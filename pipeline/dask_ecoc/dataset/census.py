"""Census: count each part's classes and features, add the counts up, and make the class table and the featuriser."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.dataset.draws import ANCHOR_DRAW, DRAWS, has_label_lists, uniform
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.dataset.shuffle import read_array, split_by, write_arrays
from dask_ecoc.errors import InputError
from dask_ecoc.features.census import MAX_FEATURES, Census, Layout
from dask_ecoc.features.cleaning import Cleaning, ColumnSums, read_survey
from dask_ecoc.features.dense import DenseFeaturiser, dense_indices, dense_width
from dask_ecoc.features.keys import KIND_MASK, PAIR, WORD, label_hashes
from dask_ecoc.features.sparse import SparseFeaturiser
from dask_ecoc.features.style import TextStyle, survey_texts
from dask_ecoc.model.classes import UNKNOWN, Classes, Labels, as_whole_numbers, has_fractions
from dask_ecoc.model.kinds import load_as
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.readers.faults import shown
from dask_ecoc.readers.label_warnings import label_warnings
from dask_ecoc.settings.limits import MAX_CLASSES
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import pack_fields, pack_mappable_table, read_fields, read_table
from dask_ecoc.storage.work import Work, stage

_MOST_COUNTED = 2 * MAX_FEATURES
_PARTS_AT_ONCE = 64
_RARE_ROWS = 64
_LABEL_RARE_ROWS = 2  # a feature of so few rows cannot tell which of their several labels it speaks for
_FEW_FEATURES = 1 << 18  # up to these, such features are kept all the same
_MOST_CLIPPED = 0.1  # of a column's added values
_MOST_UNFIT = 0.02  # of the columns
_SINGLE_ROWS = (
    "every class has a single row; check that the label column is the right one. "
    "If it is, probabilities are rough unless a few hundred rows are given as --validation"
)


@dataclass(frozen=True)
class Counts:
    """Counts of some of the labels and features. Those of the rows themselves are all in the first bucket."""

    labels: File
    features: File
    by_labels: list[int] = field(default_factory=list)  # by n: the rows that have n labels, if they have lists


@dataclass(frozen=True)
class ClassTable:
    part: File
    count: int
    rows: int
    mean_weight: float
    warnings: list[str]
    anchors: File  # by class: the draw of its one row that is never held out
    described: int = 0  # of the rows, those that came from a class file
    pairs: int = 0  # of a row and one of its labels; 0 unless the rows have lists of labels

    def read(self) -> Classes:
        """Read the table once in each process, or every task would take as long as the classes are many."""
        return _read_classes(self.part)

    @property
    def multi_label(self) -> bool:
        return self.pairs > 0

    @property
    def memberships(self) -> int:
        """The rows of all classes together."""
        return self.pairs or self.rows

    @property
    def judged_shortlist(self) -> int:
        """How many classes are listed for a validation row. A ranker must see wrong ones, however many are right."""
        lengths = (SHORTLIST, 2 * SHORTLIST)
        return next((each for each in lengths if self.pairs <= each * self.rows), 4 * SHORTLIST)


@lru_cache(maxsize=1)
def _read_classes(part: File) -> Classes:
    return load_as(Classes, part)


@dataclass(frozen=True)
class Features:
    part: File
    width: int
    dense: bool
    values: int  # entries in all the rows counted
    rare_from: list[int] = field(default_factory=list)  # by n: the first sparse feature that only n rows have, or fewer
    vector_width: int = 0  # of the embeddings that rows have beside their features
    style: TextStyle = field(default_factory=TextStyle)
    words_a_row: float = 0  # and word pairs


@stage("census")
def survey_part(work: Work, part: RowFile, share: float) -> list[int]:
    """Survey the texts of a `share` of a part's rows: those whose draws are nearest to an anchor's."""
    rows = part.read_weighted()
    distances = np.abs(rows["draw"].to_numpy().astype(np.int64) - ANCHOR_DRAW)
    return list(survey_texts(rows["text"].filter(2 * distances <= share * DRAWS)).tolist())


@stage("census")
def choose_style(work: Work, surveys: list[list[int]]) -> TextStyle:
    return TextStyle.of(np.sum(surveys, axis=0))


@stage("census")
def count_part(work: Work, part: RowFile, buckets: int, style: TextStyle) -> list[Counts]:
    """Count one part's rows by label, and its features, and deal the counts into buckets."""
    rows, census = part.read_census(style)
    draws = rows["draw"].to_numpy().astype(np.int64)
    labels = {
        "label": rows["label"],
        "rows": np.ones(len(rows), np.int64),
        "weight": rows["weight"].cast(pa.float64()),
        "anchor": 2 * np.abs(draws - ANCHOR_DRAW) + (draws < ANCHOR_DRAW),  # least for the nearest draw
    }
    table = pa.table(labels)
    by_labels = []
    if has_label_lists(rows):
        lists = rows["label"].combine_chunks()
        table = table.drop_columns("label").take(lists.value_parent_indices()).add_column(0, "label", lists.flatten())
        by_labels = np.bincount(lists.value_lengths().to_numpy(), minlength=1).tolist()
    table = _by_label(table)
    tables = [table.take(places) for places in split_by(buckets * uniform(label_hashes(table["label"])), buckets)]
    first, *others = map(census.take, split_by(buckets * uniform(census.keys), buckets))
    censuses = [first, *(replace(each, rows=0, values=0) for each in others)]
    files = work.write_pieces([*map(pack_mappable_table, tables), *(pack_fields(vars(each)) for each in censuses)])
    return [Counts(files[n], files[buckets + n], [] if n else by_labels) for n in range(buckets)]


@stage("census")
def merge_counts(work: Work, counts: list[Counts], buckets: int, of_class_file: bool) -> Counts:
    """Add up one bucket's counts, and keep twice its share of the features that a featuriser may have."""
    sums: list[Census] = []
    for first in range(0, len(counts), _PARTS_AT_ONCE):
        sums = [_within(Census.merge([*sums, *_censuses(counts[first : first + _PARTS_AT_ONCE])]), _MOST_COUNTED)]
    census = _within(sums[0].published if of_class_file else sums[0], _MOST_COUNTED // buckets)
    return Counts(work.write_table(_labels(counts)), work.write_fields(**vars(census)), _by_labels(counts))


def _within(census: Census, most: int) -> Census:
    return census.commonest(most) if len(census.keys) > most else census


@stage("census")
def list_classes(
    work: Work, counts: list[Counts], described: list[Counts], integers: bool, gate: int, old: ClassTable | None
) -> ClassTable:
    """Make the class table: in the order of the labels, after those of `old`. Draws below `gate` are not learned.

    `described` are the counts of the rows that came from a class file.
    """
    table = _labels(counts + described).sort_by("label")
    rows = table["rows"].to_numpy()
    weight = pc.sum(table["weight"], min_count=0).as_py()
    distance, below = np.divmod(table["anchor"].to_numpy(), 2)
    labels = table["label"].combine_chunks()
    anchors = (ANCHOR_DRAW + distance * (1 - 2 * below)).astype(np.uint32)
    if old:
        before = load_as(Classes, old.part)
        numbers = np.array(pc.index_in(labels, before.strings).fill_null(UNKNOWN))  # in exactly their spelling
        new = numbers == UNKNOWN
        labels = pa.concat_arrays([before.strings, labels.filter(new)])
        anchors = np.r_[read_array(old.anchors), anchors[new]]
        rows = np.r_[before.counts + np.bincount(numbers[~new], rows[~new], len(before)).astype(np.int64), rows[new]]
        integers = integers and before.integers
    by_labels = _by_labels(counts + described)
    if len(labels) < 2:
        nothing = "no row with a label" if sum(by_labels) else "no rows of positive weight"
        found = f"only one class, {labels[0].as_py()!r}" if len(labels) else nothing
        raise InputError(f"the training input has {found}; at least two classes are needed")
    if len(labels) > MAX_CLASSES:
        raise InputError(f"the training input has {len(labels):,} classes; the limit is {MAX_CLASSES:,}")
    classes = (Labels if by_labels else Classes).of(labels, integers, rows, np.flatnonzero(anchors < gate))
    if old:
        classes.described = before.described
    elif described:
        by_label = _labels(described)
        classes.described = np.bincount(classes.numbers(by_label["label"]), by_label["rows"]).astype(np.uint8)
    mean_weight = old.mean_weight if old else float(np.float32(weight / rows.sum()))  # alike in any order of rows
    has_single_rows = rows.max() == 1 and not described
    warnings = [_SINGLE_ROWS] * bool(has_single_rows)
    warnings += _label_warnings(labels, counts, is_whole_input=not old)
    total, from_file = int(rows.sum()), int(classes.described.sum())
    facts = mean_weight, warnings, write_arrays(work, [anchors])[0], from_file
    if not isinstance(classes, Labels):
        return ClassTable(classes.save(work), len(classes), total, *facts)
    all_rows = sum(by_labels) + (old.rows if old else 0)
    classes.rows = all_rows - from_file
    return ClassTable(classes.save(work), len(classes), all_rows, *facts, pairs=total)


@stage("census")
def check_labels(work: Work, counts: list[Counts]) -> list[str]:
    """Give the warnings about an input's labels that training would."""
    return _label_warnings(_labels(counts)["label"].combine_chunks().sort(), counts, is_whole_input=True)


def _label_warnings(labels: pa.Array, counts: list[Counts], is_whole_input: bool) -> list[str]:
    _refuse_twins(labels)
    by_labels = _by_labels(counts)
    if not by_labels:
        return label_warnings(labels, multi_label=False)
    warnings = label_warnings(labels, multi_label=True, one_a_row=len(by_labels) == 2 and is_whole_input)
    if by_labels[0]:
        warnings.append(f"{by_labels[0]:,} of {sum(by_labels):,} rows have no label; each teaches that none applies")
    return warnings


def _refuse_twins(labels: pa.Array) -> None:
    """Refuse one whole number in two spellings, which would be two classes."""
    if not pc.any(pc.match_substring(labels, ".0")).as_py() or has_fractions(labels):
        return
    whole = as_whole_numbers(labels).dictionary_encode().indices
    if (counts := np.bincount(whole.to_numpy())).max() > 1:
        first, second = map(shown, labels.filter(pc.equal(whole, counts.argmax()))[:2].to_pylist())
        raise InputError(
            f"the labels {first} and {second} are one number, but would be two classes; write it alike in every row "
            "(pandas adds .0 in a column with gaps, unless its type is Int64)"
        )


@stage("census")
def find_dense_width(work: Work, counts: list[Counts], layout: Layout) -> int:
    """The number of features if the rows are dense, and otherwise 0."""
    return dense_width(_census(counts), layout)


@stage("census")
def list_indices(work: Work, counts: list[Counts]) -> File:
    """List the sparse indices of dense rows."""
    return work.write_fields(indices=dense_indices(_census(counts)))


@stage("census")
def make_dense_featuriser(work: Work, layout: Layout, indices: File, survey: File, scaled: bool) -> Features:
    """Make the part that turns dense rows into features. They are standardised only if `scaled`."""
    cleaning, sums = read_survey(survey)
    featuriser = DenseFeaturiser.of(layout, read_fields(indices)["indices"], cleaning, sums)
    part = (featuriser if scaled else featuriser.unscaled()).save(work)
    return Features(part, featuriser.width, True, sums.rows * featuriser.width)


@stage("census")
def make_sparse_featuriser(
    work: Work,
    counts: list[Counts],
    layout: Layout,
    style: TextStyle,
    survey: File | None,
    unit_rows: bool,
    vectors: bool,
) -> Features:
    """Make the part that turns rows into sparse features. `survey` is of their numeric columns, if they have any.

    With `unit_rows`, unknown features do not shorten a row. With `vectors`, numbers may be taken as an embedding.
    """
    census = _census(counts).public
    if not census.rows:
        raise InputError("the training input has no rows of positive weight")
    numbers = read_survey(survey) if survey else (Cleaning.none(0), ColumnSums.of([], Cleaning.none(0)))
    most = MAX_FEATURES
    if counts[0].by_labels:
        most = int(np.clip(np.count_nonzero(census.frequencies > _LABEL_RARE_ROWS), _FEW_FEATURES, MAX_FEATURES))
    census = census.commonest(most)
    featuriser = SparseFeaturiser.of(census, layout, style, *numbers, vectors)
    if unit_rows:
        featuriser.unseen_idf = 0
    if not featuriser.width:
        raise InputError("no training row has any features")
    by_frequency = np.bincount(np.minimum(census.frequencies, _RARE_ROWS + 1), minlength=_RARE_ROWS + 1)
    rare_from = featuriser.width - np.cumsum(by_frequency[: _RARE_ROWS + 1])
    values = census.values + census.rows * featuriser.numbers_as_features
    vector_width = layout.numbers - featuriser.numbers_as_features
    words = census.frequencies[np.isin(census.keys & KIND_MASK, (WORD, PAIR))].sum() / census.rows
    part = featuriser.save(work)
    return Features(part, featuriser.width, False, values, rare_from.tolist(), vector_width, style, float(words))


@stage("census")
def extend_featuriser(work: Work, counts: list[Counts], old: Features, old_rows: int) -> Features:
    """Append the features of added rows to a sparse featuriser. To the model so far, all of those are unknown."""
    census = _census(counts)
    featuriser = load_as(SparseFeaturiser, old.part).extended(census, old_rows + census.rows)
    values = old.values + census.values + census.rows * featuriser.numbers_as_features
    return replace(old, part=featuriser.save(work), width=featuriser.width, values=values, rare_from=[old.width])


@stage("census")
def unfit_columns(work: Work, counts: list[Counts], survey: File, old: Features) -> int:
    """Count the features of added dense rows that the featuriser would drop or flatten, unless they are very few."""
    featuriser = load_as(DenseFeaturiser, old.part)
    sums = read_survey(survey)[1]
    has_begun_to_vary = (featuriser.scale == 0) & np.any(np.abs(sums.extremes - featuriser.mean) > 0, axis=0)
    unfit = np.count_nonzero((has_begun_to_vary & (sums.gaps == 0)) | (sums.clipped > _MOST_CLIPPED * sums.rows))
    unfit += len(np.setdiff1d(dense_indices(_census(counts)), featuriser.indices))
    return int(unfit) if unfit > _MOST_UNFIT * old.width else 0


@stage("census")
def describe_counts(work: Work, counts: list[Counts], layout: Layout) -> dict[str, Any]:
    """Summarise an input's classes and features, for `ecoc inspect`."""
    table = _labels(counts).sort_by([("rows", "descending"), ("label", "ascending")])
    census = _census(counts)
    sizes = (
        dict(zip(("least", "median", "most"), np.quantile(table["rows"], [0, 0.5, 1], method="lower").tolist()))
        if len(table)
        else {}
    )
    return _describe_lists(_by_labels(counts)) | {
        "classes": len(table),
        "features": len(census.public.keys if layout.text else dense_indices(census)) + layout.numbers,
        "dense": dense_width(census, layout) > 0,
        "rows_a_class": sizes,
        "largest_classes": dict(zip(table["label"][:5].to_pylist(), table["rows"][:5].to_pylist())),
    }


def _describe_lists(by_labels: list[int]) -> dict[str, Any]:
    if not sum(by_labels):
        return {}
    occurring = np.flatnonzero(by_labels).tolist()
    mean = float(np.average(np.arange(len(by_labels)), weights=by_labels))
    return {
        "labels_a_row": {"least": occurring[0], "mean": mean, "most": occurring[-1]},
        "rows_without_labels": by_labels[0],
    }


def counted_labels(counts: list[Counts]) -> tuple[pa.Array, float]:
    """Give the distinct labels of some rows, and the rows' mean weight."""
    table = _labels(counts) if counts else None
    if not table:
        return pa.array([], pa.string()), 1.0
    return table["label"].combine_chunks(), pc.sum(table["weight"]).as_py() / pc.sum(table["rows"]).as_py()


def _by_label(table: pa.Table) -> pa.Table:
    merged = table.group_by("label", use_threads=False).aggregate(
        [("rows", "sum"), ("weight", "sum"), ("anchor", "min")]
    )
    return merged.rename_columns([name.partition("_")[0] for name in merged.column_names])


def _labels(counts: list[Counts]) -> pa.Table:
    return _by_label(pa.concat_tables(read_table(each.labels) for each in counts))


def _by_labels(counts: list[Counts]) -> list[int]:
    return [sum(rows) for rows in zip_longest(*(each.by_labels for each in counts), fillvalue=0)]


def _censuses(counts: list[Counts]) -> list[Census]:
    return [Census(**read_fields(each.features)) for each in counts]


def _census(counts: list[Counts]) -> Census:
    return Census.merge(_censuses(counts))

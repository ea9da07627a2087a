"""Turn a class file into training rows: one for each name and description, and one that places a class among its kin.

These rows have the draw of an anchor, so none is ever held out, and all the other rows of their class may be.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dask_ecoc.dataset.census import Counts, counted_labels
from dask_ecoc.dataset.draws import ANCHOR_DRAW
from dask_ecoc.dataset.parse import regrouped
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import UNKNOWN, Classes
from dask_ecoc.model.kinds import load_as
from dask_ecoc.model.taxonomy import UNLISTED, Taxonomy
from dask_ecoc.readers.arrow_types import lists_of
from dask_ecoc.readers.class_file import read_class_file
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.rows import Batch
from dask_ecoc.readers.sources import Source
from dask_ecoc.settings.limits import NO_PARENT
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_table
from dask_ecoc.storage.work import Work, stage

_NAMED_ANCESTORS = 3
_EXAMPLES = 3
_LEAST_SHARED = 0.1  # of the labels of the rows or of the class file, whichever are fewer


@dataclass(frozen=True)
class ClassFile:
    """A class file that has been read and checked."""

    table: File  # its checksum depends on what the file says, and not on its format or order
    taxonomy: File
    integer_labels: bool
    warnings: list[str]


@dataclass(frozen=True)
class Described:
    """What a class file adds to some training rows."""

    taxonomy: File
    parts: list[RowFile] = field(default_factory=list)
    zero_shot: int = 0  # classes that are known by these rows alone
    warnings: list[str] = field(default_factory=list)


@stage("parse")
def parse_class_file(work: Work, sources: list[Source], options: ReadOptions, renaming: File | None) -> ClassFile:
    table, report = read_class_file(sources, options, read_table(renaming) if renaming else None)
    skipped = ["\n  ".join(["skipped bad rows of the class file:", *report.skipped_examples])] * (report.skipped > 0)
    taxonomy = Taxonomy.of(table).save(work)
    return ClassFile(work.write_table(table), taxonomy, report.integer_labels, report.warnings + skipped)


@stage("census")
def describe_classes(work: Work, file: ClassFile, counts: list[Counts], layout: Layout, multi_label: bool) -> Described:
    """Write the rows that describe the classes. `counts` are of the training rows, of which there may be none."""
    table = read_table(file.table)
    taxonomy = load_as(Taxonomy, file.taxonomy)
    trained, mean_weight = counted_labels(counts)
    has_rows = np.isin(np.arange(len(table)), taxonomy.entries(trained))
    is_class = has_rows | ~taxonomy.is_parent
    owners, texts = _descriptions(table, is_class & layout.text)
    is_described = np.bincount(owners, minlength=len(table)) > 0

    _refuse_other_spelling(trained.filter(taxonomy.entries(trained) == UNLISTED), taxonomy.labels.filter(~has_rows))
    if (shared := np.count_nonzero(has_rows)) < _LEAST_SHARED * min(len(trained), len(table)):
        raise InputError(
            f"the class file has only {shared:,} of the {len(trained):,} training labels: it has "
            f"{_examples(taxonomy.labels)}, and the rows have {_examples(trained.sort())}; "
            "spell them alike in both, or list the training labels in it too"
        )
    warnings = unlisted_warnings(taxonomy, trained)
    if len(lost := taxonomy.labels.filter(is_class & ~has_rows & ~is_described)):
        lack = "neither training rows nor a name or text" if layout.text else "no training rows, and the rows no text"
        warnings.append(f"{len(lost):,} of the class file's classes have {lack}, so they cannot be predicted: ")
        warnings[-1] += _examples(lost)
    labels = taxonomy.labels.take(owners)
    rows = _as_rows(lists_of(np.ones(len(labels), int), labels) if multi_label else labels, texts, mean_weight, layout)
    parts = [RowFile(work.write_table(each), len(each), layout) for each in regrouped([rows])]
    return Described(file.taxonomy, parts, int(np.count_nonzero(is_described & ~has_rows)), warnings)


@stage("census")
def check_added_labels(work: Work, taxonomy_file: File, old: File, counts: list[Counts]) -> tuple[bool, list[str]]:
    """Tell whether added rows make a class of a node, given the `old` table of classes, and give any warning."""
    taxonomy = load_as(Taxonomy, taxonomy_file)
    labels, _ = counted_labels(counts)
    new = labels.filter(load_as(Classes, old).numbers(labels) == UNKNOWN)
    entries = taxonomy.entries(new)
    return bool(taxonomy.is_parent[entries[entries != UNLISTED]].any()), unlisted_warnings(taxonomy, new)


def describable_labels(file: ClassFile) -> list[str]:
    """List the labels that need no rows to be classes: they are nobody's parent, and have a name or a text."""
    table = read_table(file.table)
    is_described = pc.or_(pc.not_equal(table["name"], ""), pc.not_equal(table["text"], "")).to_numpy()
    return list(table["label"].filter(is_described & ~load_as(Taxonomy, file.taxonomy).is_parent).to_pylist())


def unlisted_warnings(taxonomy: Taxonomy, labels: pa.Array) -> list[str]:
    unlisted = labels.filter(taxonomy.entries(labels) == UNLISTED).sort()
    if not len(unlisted):
        return []
    return [f"the class file lacks {len(unlisted):,} of the training labels: {_examples(unlisted)}"]


def _refuse_other_spelling(unlisted: pa.Array, zero_shot: pa.Array) -> None:
    """Refuse a class file that spells most of the labels that it lacks in another way, as 0101 or 101.0 for 101."""

    def plain(labels: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_trim_whitespace(labels)), r"^0*(\d+)(\.0+)?$", r"\1")

    twins = zero_shot.take(pc.index_in(plain(unlisted), plain(zero_shot)))
    if twins.null_count < len(twins) / 2:
        ours, theirs = (shown(each.filter(twins.is_valid())[0].as_py()) for each in (unlisted, twins))
        raise InputError(
            f"the training rows have labels such as {ours}, which the class file writes as {theirs}; "
            "spell them alike in both"
        )


def _examples(labels: pa.Array) -> str:
    return ", ".join(map(shown, labels[:_EXAMPLES].to_pylist())) + ", ..." * (len(labels) > _EXAMPLES)


def _descriptions(table: pa.Table, wanted: Array) -> tuple[Array, pa.Array]:
    """Give the distinct texts of the `wanted` entries, each with the number of its entry."""
    names, texts = table["name"].to_pylist(), table["text"].to_pylist()
    parents = table["parent"].to_pylist()
    owners = []
    found = []
    for entry in np.flatnonzero(wanted).tolist():
        own = [each for each in (names[entry], texts[entry]) if each]
        if own:
            own = list(dict.fromkeys([*own, _lineage(entry, names, parents)]).keys() - {""})
            owners += [entry] * len(own)
            found += sorted(own)
    return np.array(owners, np.int64), pa.array(found, pa.string())


def _lineage(entry: int, names: list[str], parents: list[int]) -> str:
    """Join the distinct names of an entry and of its nearest ancestors."""
    lineage: dict[str, None] = {}
    while entry != NO_PARENT and len(lineage) <= _NAMED_ANCESTORS:
        if names[entry]:
            lineage[names[entry]] = None
        entry = parents[entry]
    return "\n".join(lineage)


def _as_rows(labels: pa.Array, texts: pa.Array, weight: float, layout: Layout) -> pa.Table:
    """Give texts the training rows' layout. They have no sparse features, and their numbers are missing."""
    count = len(labels)
    batch = Batch(Faults(count), labels, np.full(count, weight, np.float32), text=texts)
    batch.sparse = sp.csr_array((count, 1), dtype=np.float32) if layout.given else None
    batch.dense = np.full((count, layout.numbers), np.nan, np.float32) if layout.numbers else None
    return batch.table().append_column("draw", pa.array(np.full(count, ANCHOR_DRAW, np.uint32)))

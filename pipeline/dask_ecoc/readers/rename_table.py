"""A rename table: for each `old` label, the `new` one that takes its place."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.errors import InputError
from dask_ecoc.readers.arrow_types import is_list, lengths_of, lists_of
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.formats import TABLES, detect_format, read_rows
from dask_ecoc.readers.labels import check_labels, label_lists, label_strings
from dask_ecoc.readers.reading import Block, Reading
from dask_ecoc.readers.rows import KEPT
from dask_ecoc.readers.sources import Source, at_hand
from dask_ecoc.settings.reading import ReadOptions

_SHOWN_STEPS = 5  # of a cycle


def read_rename_table(sources: Sequence[Source], options: ReadOptions) -> tuple[pa.Table, list[str]]:
    """Read and check a table, and give it with its warnings. `options` are those of the rows.

    Chains are followed to their ends, so no new label is also an old one, and renaming twice is as renaming once.
    """
    steps: dict[str, str] = {}
    for source in sources:
        for old, new, place in _lines(source, options):
            if steps.setdefault(old, new) != new:
                raise InputError(
                    f"{place}: {shown(old)} becomes both {shown(steps[old])} and {shown(new)}; "
                    "to split a class, give its rows their new labels"
                )
    steps = {old: new for old, new in sorted(steps.items()) if old != new}
    ends: dict[str, str] = {}
    try:
        for label in TopologicalSorter({old: [new] for old, new in steps.items()}).static_order():
            ends[label] = ends[steps[label]] if label in steps else label
    except CycleError as error:
        cycle = list(map(shown, reversed(error.args[1])))
        path = " -> ".join(cycle[:_SHOWN_STEPS] + ["..."] * (len(cycle) > _SHOWN_STEPS))
        raise InputError(f"{sources[0].name}: the renamings form a cycle: {path}") from None
    warnings = []
    if chained := next((old for old, new in steps.items() if new in steps), None):
        first, second, last = map(shown, (chained, steps[chained], ends[chained]))
        warnings.append(f"{sources[0].name}: {second} is renamed in turn, so {first} becomes {last}")
    columns = {"old": list(steps), "new": [ends[old] for old in steps]}
    return pa.table({name: pa.array(labels, pa.string()) for name, labels in columns.items()}), warnings


def _lines(source: Source, options: ReadOptions) -> Iterator[tuple[str, str, str]]:
    """Yield each row's old and new label, and where it stands."""
    options = ReadOptions(encoding=options.encoding, quotes=options.quotes, label_column="old", skip_bad_rows=True)
    options = options.serving(describes_classes=True, kept_columns=("new",), locates_rows=True)
    with at_hand(source) as readable:
        if (format := detect_format(readable, options)) not in TABLES:
            raise InputError(
                f"{source.name}: a rename table must have the columns 'old' and 'new', and not be {format}"
            )
        reading = Reading(Block(readable, format), options, labelled=True)
        for rows in read_rows(reading):
            if KEPT + "new" not in rows.column_names:
                raise reading.error("no column 'new'; this table needs one")
            faults = Faults(len(rows))
            labels = label_strings(rows[KEPT + "new"].combine_chunks(), faults)
            check_labels(labels, faults, "no new label; to retire a class, remove its rows")
            places = [reading.place(line - 1) for line in rows["line"].to_pylist()]
            if faults.bad.any():
                row = int(faults.bad.argmax())
                raise InputError(f"{places[row]}: {faults.cause(row)}")
            yield from zip(rows["label"].to_pylist(), labels.to_pylist(), places)
    if reading.report.skipped:  # refused here, since the reader would offer to skip them
        raise InputError(reading.report.skipped_examples[0])
    if not reading.report.columns:
        raise reading.error("the file is empty; a rename table needs at least its header, old and new")


def renamed(labels: pa.Array, table: pa.Table) -> pa.Array:
    """Rename labels, or lists of them. A list has a label once, however many of its own became that one."""
    if is_list(labels.type):
        return label_lists(lists_of(lengths_of(labels), renamed(labels.flatten(), table)), Faults(len(labels)))
    return pc.coalesce(table["new"].combine_chunks().take(pc.index_in(labels, table["old"])), labels)


def renamed_rows(rows: pa.Table, table: pa.Table) -> pa.Table:
    labels = renamed(rows["label"].combine_chunks(), table)
    return rows.set_column(rows.schema.get_field_index("label"), "label", labels)

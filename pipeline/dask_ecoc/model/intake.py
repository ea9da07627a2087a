"""Give rows that a program holds the form in which a model's training had them."""

import json
from contextlib import suppress
from typing import Any

import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.readers.arrow_types import SPARSE_PAIR
from dask_ecoc.readers.frames import column_numbers, has_named_columns
from dask_ecoc.readers.python_rows import Columns, are_dictionaries, as_table, text_column
from dask_ecoc.readers.rows import row_count
from dask_ecoc.settings.reading import ReadOptions

TEXT_ALONE = Layout(text=True, given=False, numbers=0)

_LISTED_COLUMNS = 12
_TEXT = pa.string()
_TEXT_SCHEMA = pa.schema({"text": _TEXT})


def model_rows(layout: Layout, facts: dict[str, Any], rows: Any) -> pa.Table:
    """Give rows from memory the form in which training had them."""
    if not row_count(rows):
        return pa.table({})
    if layout == TEXT_ALONE and type(rows) is list and all(type(row) is str for row in rows):
        with suppress(UnicodeError, pa.ArrowException):  # the usual way then names the fault
            return pa.Table.from_arrays([pa.array(rows, _TEXT)], schema=_TEXT_SCHEMA)
    check_column_order(facts, rows)
    columns = feature_columns(facts)
    recorded = facts.get("classifier", {})
    has_names = has_named_columns(rows) or are_dictionaries(rows)
    if has_names and reads_one_text(layout, facts):
        columns = {"text_columns": [text_column(rows, recorded.get("series_name"))]}
    elif not any(columns.values()) and (are_dictionaries(rows) or (has_names and recorded.get("feature_names_in"))):
        columns = {"numeric_columns": dictionary_keys(layout, facts)}  # training read an array or a matrix
    options = ReadOptions(hash_features=facts.get("input", {}).get("hash_features", False))
    options = options.for_model(facts, from_files=False)
    table = as_table(rows, columns, sparse=layout.given, options=options)
    given = Layout.of(table)
    if given != layout and (given.text or layout.text) and not has_names:
        raise InputError(
            f"the model was trained on rows with {layout}, but these rows have {given}; "
            f"a row must be like {example_row(layout, facts)}"
        )
    return table


def dictionary_keys(layout: Layout, facts: dict[str, Any]) -> list[str]:
    """The keys that are read from a row that is a dictionary. A model that names none looks at them all."""
    names = [name for some in feature_columns(facts).values() for name in some]
    names = names or facts.get("classifier", {}).get("feature_names_in")
    return names or (list(SPARSE_PAIR) if layout.given else [])


def example_row(layout: Layout, facts: dict[str, Any]) -> str:
    """Show in JSON what form of row a model takes."""
    names = [name for some in feature_columns(facts).values() for name in some]
    if layout == TEXT_ALONE:
        return '"some text"'
    if not layout.text and not layout.given:
        return f"[0.5, 2, ...], with {layout}"
    listed = [f"{json.dumps(name, ensure_ascii=False)}: ..." for name in names[:_LISTED_COLUMNS] or SPARSE_PAIR]
    return "{" + ", ".join(listed + ["..."] * (len(names) > _LISTED_COLUMNS)) + "}"


def reads_one_text(layout: Layout, facts: dict[str, Any]) -> bool:
    """Whether the model was trained on texts alone, which were not columns of a table."""
    return layout == TEXT_ALONE and not any(feature_columns(facts).values())


def check_column_order(facts: dict[str, Any], rows: Any) -> None:
    """Refuse a frame whose numbered columns are those of training in another order, since it is read by position."""
    given = column_numbers(rows)
    trained = facts.get("classifier", {}).get("column_numbers") or list(range(len(given)))
    if given != trained and sorted(given) == sorted(trained):
        found, expected = next(pair for pair in zip(given, trained) if pair[0] != pair[1])
        raise InputError(
            f"the frame has column {found} where the model expects column {expected}; put its columns in the same "
            "order as in training, or give its .values to read them as they stand"
        )


def feature_columns(facts: dict[str, Any]) -> Columns:
    return {name: names for name, names in facts.get("input", {}).items() if name.endswith("_columns")}

"""Give rows that a program holds the form in which a model's training had them."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.readers.arrow_types import SPARSE_PAIR
from dask_ecoc.readers.dictionaries import are_dictionaries, table_of
from dask_ecoc.readers.frames import column_numbers, has_named_columns
from dask_ecoc.readers.python_rows import Columns, as_table, text_column
from dask_ecoc.readers.rows import row_count

_TEXT = pa.string()
_TEXT_ALONE = pa.schema({"text": _TEXT})


def model_rows(parts: ModelParts, facts: dict[str, Any], rows: Any) -> pa.Table:
    """Give rows from memory the form in which training had them."""
    if not row_count(rows):
        return pa.table({})
    if type(rows) is list and all(type(row) is str for row in rows):
        with suppress(UnicodeError, pa.ArrowException):  # the usual way then names the fault
            return pa.Table.from_arrays([pa.array(rows, _TEXT)], schema=_TEXT_ALONE)
    check_column_order(facts, rows)
    columns = feature_columns(facts)
    recorded = facts.get("classifier", {})
    names = recorded.get("feature_names_in")
    if are_dictionaries(rows):
        if parts.featuriser.given and not any(columns.values()) and not names:
            columns = {"numeric_columns": list(SPARSE_PAIR)}
        rows = table_of(rows, [name for some in columns.values() for name in some] or names or [])
    if has_named_columns(rows) and reads_one_text(parts, facts):
        columns = {"text_columns": [text_column(rows, recorded.get("series_name"))]}
    elif names and not any(columns.values()) and has_named_columns(rows):  # training read a frame as an array
        columns = {"numeric_columns": names}
    return as_table(rows, columns, sparse=parts.featuriser.given)


def reads_one_text(parts: ModelParts, facts: dict[str, Any]) -> bool:
    """Whether the model was trained on texts alone, which were not columns of a table."""
    is_text_alone = parts.featuriser.layout == Layout(text=True, given=False, numbers=0)
    return is_text_alone and not any(feature_columns(facts).values())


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

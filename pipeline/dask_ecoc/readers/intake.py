"""The one way from the Arrow columns of a table to rows, whether they came from a file, a frame or dictionaries."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array, offsets_of
from dask_ecoc.readers import vectors
from dask_ecoc.readers.arrow_types import (
    SPARSE_PAIR,
    is_date,
    is_list,
    is_sparse_struct,
    kind_of_type,
    lengths_of,
    mask_of,
    plain,
    seconds_of,
)
from dask_ecoc.readers.faults import Faults, shown
from dask_ecoc.readers.hashing import category_indices
from dask_ecoc.readers.labels import as_strings, marked, marks_of
from dask_ecoc.readers.numerals import parse_numbers, parse_vectors
from dask_ecoc.readers.reading import Reading
from dask_ecoc.readers.rows import KEPT, TYPED_ID, Batch, checked_weights
from dask_ecoc.readers.schema import Head, Schema, folded, infer_schema

Columns = Mapping[str, pa.Array]

_PRINTED_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0+|-?\d(\.\d+)?e[-+]\d\d?", re.ASCII)


def schema_of(head: Head, reading: Reading, implied: Sequence[str] = ()) -> Schema:
    """Find the schema of a file, and enter it in the report. Its partitions are columns too."""
    partitions = {each.name: each for each in reading.block.source.partitions}
    try:
        schema = infer_schema(head, reading.options, reading.labelled, (*partitions, *implied))
    except InputError as error:
        raise reading.error(str(error)) from error
    report = reading.report
    report.columns, report.forms = schema.columns, schema.forms
    report.maybe_numeric = [name.strip() for name in schema.maybe_numeric]
    report.counters = [name.strip() for name in schema.counters]
    if schema.label in partitions and schema.label not in head.names and not head.delimiter:
        report.integer_labels = partitions[schema.label].is_integer
    report.integer_labels |= bool(schema.label_form and schema.label_form.indicators)
    for note in schema.notes:
        reading.warn(note)
    return schema


def file_rows(schema: Schema, reading: Reading, columns: Columns, faults: Faults, numbers: Array) -> pa.Table:
    """Give the good rows of a file's batch. A used column that is not among `columns` is a partition."""
    partitions = {name: reading.partition(name, numbers) for name in schema.used if name not in columns}
    for name in partitions.keys() & {*schema.numeric, schema.weight}:  # whatever the file's decimal mark
        partitions[name] = pa.array(parse_numbers(partitions[name], ".", _title(name), faults), from_pandas=True)
    try:
        batch = batch_of(schema, {**columns, **partitions}, faults)
    except InputError as error:
        raise reading.error(str(error)) from error
    return reading.finish(batch, numbers)


def batch_of(schema: Schema, given: Columns, faults: Faults) -> Batch:
    """Give each value the meaning that its column has. No row's depends on the other rows."""
    columns = {name: plain(given[name]) for name in schema.used}
    batch = Batch(faults, labels=_labels(schema, columns, faults))
    if schema.weight is not None:
        weights = _numbers(schema, schema.weight, columns[schema.weight], faults)
        no_weight = f"no weight: {shown(schema.weight.strip())} is missing"
        faults.add(np.isnan(weights), lambda _: no_weight)
        batch.weights = checked_weights(weights, faults)
    if schema.id is not None:
        batch.ids = texts_of(columns[schema.id], schema.id)
        if schema.options.purpose.keeps_types:
            batch.carried[TYPED_ID] = _kept(given[schema.id])
    if schema.text:
        texts = [texts_of(columns[name], name) for name in schema.text]
        batch.text = pc.binary_join_element_wise(*texts, "\n", null_handling="replace") if len(texts) > 1 else texts[0]
    sparse, batch.dense = _numeric_features(schema, columns, faults)
    sparse += [_categories(schema, name, columns[name], faults) for name in schema.categorical]
    batch.sparse = sum(sparse[1:], sparse[0]) if sparse else None
    batch.carried |= {KEPT + asked: _kept(given.get(KEPT + name, given[name])) for asked, name in schema.kept.items()}
    return batch


def texts_of(column: pa.Array, name: str) -> pa.Array:
    """Spell any values as text. Lists of tokens are joined with spaces, without their nulls."""
    if is_list(column.type) and kind_of_type(column.type) in ("tokens", "empty"):
        tokens = column.flatten().cast(pa.string())
        offsets = offsets_of(mask_of(tokens.is_valid()))[offsets_of(lengths_of(column))]
        column = pc.binary_join(pa.ListArray.from_arrays(offsets, tokens.drop_null(), mask=column.is_null()), " ")
    return as_strings(column, _title(name))


def _title(name: str) -> str:
    return f"column {shown(name.strip())}"


def _kept(column: pa.Array) -> pa.Array:
    """A column that is only carried along keeps its type. Its lists become large ones, which a part stores whole."""
    if is_list(column.type):
        return column.cast(pa.large_list(column.type.value_type))
    return column if pa.types.is_nested(column.type) or column.type == pa.uuid() else plain(column)


def _labels(schema: Schema, columns: Columns, faults: Faults) -> pa.Array | None:
    if not schema.label_form:
        return None
    if schema.label is not None:
        missing = f"no label: {shown(schema.label.strip())} is empty"
        if folded(schema.label) in ("labels", "tags"):
            missing += "; with --multi-label a row may have any number"
        return schema.label_form.read(columns[schema.label], faults, missing)
    marks = np.column_stack([marks_of(columns[name]) for name in schema.marks])
    faults.add(marks.min(axis=1) < 0, lambda row: f"{_title(schema.marks[marks[row].argmin()])} is not 0 or 1")
    return schema.label_form.read(marked(marks == 1, pa.array([name.strip() for name in schema.marks])), faults, "")


def _numeric_features(schema: Schema, columns: Columns, faults: Faults) -> tuple[list[sp.csr_array], Array | None]:
    hashes = schema.options.hash_features
    found = {name: columns[name] for name in schema.numeric}
    for name in schema.widths.keys() & found.keys():
        if not pa.types.is_nested(found[name].type):
            found[name] = parse_vectors(as_strings(found[name], _title(name)), _title(name), faults)
    parts = []
    pair = {folded(name): name for name, column in found.items() if is_list(column.type)}
    if all(part in pair for part in SPARSE_PAIR):
        parts.append(vectors.sparse_lists(found.pop(pair["indices"]), found.pop(pair["values"]), faults, hashes))
    for name, column in found.items():
        title = _title(name)
        if vectors.is_spark_vector(column.type):
            parts.append(vectors.spark_vectors(column, schema.widths[name], title, faults))
        elif is_sparse_struct(column.type):
            indices, values = (pc.struct_field(column, part) for part in SPARSE_PAIR)
            parts.append(vectors.sparse_lists(indices, values, faults, hashes))
        elif name in schema.widths:
            parts.append(vectors.dense_lists(column, schema.widths[name], title, faults))
        else:
            numbers = _numbers(schema, name, column, faults)
            parts.append(vectors.dense_rows(numbers[:, None], faults, lambda _, title=title: title))  # type: ignore[misc]
    sparse, dense = list(filter(sp.issparse, parts)), [part for part in parts if not sp.issparse(part)]
    if len(sparse) > 1:
        raise InputError("only one column of sparse vectors can be used; choose it with --numeric-columns")
    if not dense:
        return sparse, None
    vectors.check_width(sum(part.shape[1] for part in dense), "the table")
    return sparse, dense[0] if len(dense) == 1 else np.hstack(dense)


def _numbers(schema: Schema, name: str, column: pa.Array, faults: Faults) -> Array:
    kind, dated = kind_of_type(column.type), schema.dated.get(name)
    if kind not in ("number", "time", "text", "empty") or is_list(column.type):
        raise InputError(f"{_title(name)} has type {column.type}, which is not numeric")
    if kind == "text" or dated not in (None, is_date(column.type)):  # in which case every value is a fault
        return parse_numbers(column.cast(pa.string()), schema.decimal, _title(name), faults, dated)
    return seconds_of(column) if kind == "time" else column.cast(pa.float64(), safe=False).to_numpy(False)


def _categories(schema: Schema, name: str, column: pa.Array, faults: Faults) -> sp.csr_array:
    """One feature of value 1 for each cell that is not empty."""
    spell = _as_written if schema.options.purpose.literal else _canonical
    if spell is _canonical and pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    encoded = texts_of(column, name).fill_null("").dictionary_encode()
    values = list(map(spell, encoded.dictionary.to_pylist()))
    codes = encoded.indices.to_numpy()
    present = np.array([bool(value) for value in values], bool)[codes]
    indices = category_indices(_as_written(name) if spell is _as_written else folded(name), values)[codes[present]]
    return vectors.sparse_rows(offsets_of(present), indices, np.ones(len(indices), np.float32), faults)


def _as_written(category: str) -> str:
    return " ".join(category.split()).casefold()


def _canonical(category: str) -> str:
    """Spell a category alike in every case and Unicode form, and a number however its float was printed."""
    category = unicodedata.normalize("NFKC", _as_written(unicodedata.normalize("NFKC", category)))
    if not _PRINTED_FLOAT.fullmatch(category):
        return category
    number = Decimal(category)
    return str(int(number)) if number == int(number) else f"{number:f}"

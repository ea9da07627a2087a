"""Shortcuts through the training job, for tests that start from rows in memory."""

import numpy as np

from dask_ecoc import Model
from dask_ecoc.dataset.data import take_census
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.parse import store_rows
from dask_ecoc.features.census import MAX_FEATURES, Layout
from dask_ecoc.features.cleaning import Cleaning, ColumnSums
from dask_ecoc.features.dense import DenseFeaturiser, DenseRows, dense_indices
from dask_ecoc.features.keys import numeric_rows
from dask_ecoc.features.style import TextStyle
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.readers.rows import rows_table
from dask_ecoc.recipes.choose import choose
from dask_ecoc.recipes.preparing import prepare
from dask_ecoc.storage.work import Work


def parsed_table(runner, table, integer_labels=False):
    return Parsed(store_rows(Work(f"{runner.work}/given"), [table]), integer_labels)


def parsed_texts(runner, rows, weights=None):
    labels, texts = zip(*rows)
    return parsed_table(runner, rows_table(list(labels), text=list(texts), weights=weights))


def prepared(runner, rows, settings):
    """The shards that the chosen recipe would learn from."""
    census = take_census(runner, rows)
    return prepare(runner, choose(settings, census.dense_width), census, None)


def parts_of(fitted):
    return ModelParts.of(map(load_part, fitted.parts.values()))


def model_of(fitted):
    return Model(parts_of(fitted), fitted.facts)


def featuriser_of(kind, census, rows):
    """A sparse or dense featuriser of a table of rows, made without tasks."""
    layout = Layout.of(rows)
    if kind is DenseFeaturiser:
        indices = dense_indices(census)
        numbers = DenseRows.of(rows).aligned(indices)
    else:
        numbers = numeric_rows(rows) if layout.numbers else np.empty((0, 0), np.float32)
    cleaning = Cleaning.of(numbers)
    sums = ColumnSums.of([numbers] if len(numbers) else [], cleaning)
    if kind is DenseFeaturiser:
        return kind.of(layout, indices, cleaning, sums)
    return kind.of(census.public.commonest(MAX_FEATURES), layout, TextStyle(), cleaning, sums)

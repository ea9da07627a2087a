"""Between the classifier's parameters and the pipeline's settings, and back again from a saved model."""

import os
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.utils import check_random_state

from dask_ecoc.api.blocks import is_collection
from dask_ecoc.codes.bch import PARENT_LENGTHS, message_bits
from dask_ecoc.errors import InputError
from dask_ecoc.features.census import Layout
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.intake import feature_columns
from dask_ecoc.readers.faults import shown
from dask_ecoc.readers.frames import arrow_column, column_names, column_numbers, is_frame, is_series
from dask_ecoc.readers.sources import Source
from dask_ecoc.recipes.unused import refuse_unused
from dask_ecoc.settings.checking import checked
from dask_ecoc.settings.learning import Settings

_NOT_SETTINGS = ("code_size", "random_state", "n_jobs", "work")
_FRAME = "(a frame)"  # what the settings hold of classes that were no file


def settings_of(parameters: dict[str, Any]) -> Settings:
    """Turn a classifier's parameters into settings, or refuse them."""
    code_size, random_state = parameters["code_size"], parameters["random_state"]
    if code_size is not None and not (isinstance(code_size, Real) and float(code_size) > 0):
        raise InputError(f"code_size must be a number above 0, not {code_size!r}")
    values = {name: value for name, value in parameters.items() if value is not None and name not in _NOT_SETTINGS}
    if code_size is not None and "columns" in values:
        raise InputError("code_size and columns both set the length of the code, so give only one of them")
    if code_size is not None and values.get("recipe") == "grouped":
        raise InputError('code_size applies to the bch recipe only, not to recipe="grouped"')
    if "estimator" in values or code_size is not None:
        values.setdefault("recipe", "bch")
    values |= {name: os.fspath(value) for name, value in values.items() if isinstance(value, os.PathLike)}
    if _is_table(values.get("classes")):
        values["classes"] = _FRAME
    if isinstance(random_state, Integral):
        values["seed"] = int(random_state)
    elif random_state is not None:
        values["seed"] = int(check_random_state(random_state).randint(2**31 - 1))
    settings = checked(Settings, values)
    refuse_unused(settings)
    return settings


def class_source(classes: Any) -> Source | None:
    """Give a frame of classes as the file that it would be."""
    if not _is_table(classes):
        return None
    frame = classes if is_frame(classes) else classes.compute()
    table = pa.table({str(name): arrow_column(frame[name], f"classes: {shown(name)}") for name in column_names(frame)})
    pq.write_table(table, sink := pa.BufferOutputStream())
    return Source("classes", sink.tell(), "", content=sink.getvalue().to_pybytes())


def _is_table(classes: Any) -> bool:
    return is_frame(classes) or (is_collection(classes) and hasattr(classes, "columns"))


def with_code_size(settings: Settings, code_size: float, classes: int) -> Settings:
    """Set the code's length from scikit-learn's `code_size`, now that the classes have been counted."""
    columns = int(np.clip(code_size * classes, message_bits(classes), PARENT_LENGTHS[-1]))
    settings = settings.model_copy(update={"columns": columns})
    refuse_unused(settings)
    return settings


def classifier_facts(classifier: Any, X: Any, labels: Array) -> dict[str, Any]:
    """What a model folder must hold, besides the settings, for the classifier to be loaded as it was."""
    names = getattr(classifier, "feature_names_in_", None)
    facts: dict[str, Any] = {
        "code_size": None if classifier.code_size is None else float(classifier.code_size),
        "n_features_in": getattr(classifier, "n_features_in_", None),
        "feature_names_in": None if names is None else names.tolist(),
    }
    if numbers := column_numbers(X):
        facts["column_numbers"] = numbers
    series_name = getattr(X, "name", None) if is_series(X) else None
    if series_name and isinstance(series_name, str):
        facts["series_name"] = series_name
    least, greatest = labels[[0, -1]].tolist()
    if type(least) is bool:
        facts["labels"] = "booleans"
    elif type(least) is int and max(-least, greatest) >= 2**63:  # the table of classes keeps these as strings
        facts["labels"] = "large integers"
    return facts


def saved_parameters(facts: dict[str, Any]) -> dict[str, Any]:
    """The parameters with which a classifier would learn a saved model again. Defaults are left at None."""
    defaults = Settings()
    parameters = {name: value for name, value in facts["settings"].items() if value != getattr(defaults, name, value)}
    parameters["random_state"] = parameters.pop("seed", defaults.seed)
    if parameters.get("classes") == _FRAME:
        del parameters["classes"]
    if code_size := facts.get("classifier", {}).get("code_size"):
        parameters |= {"code_size": code_size, "columns": None}
    return parameters


def saved_attributes(facts: dict[str, Any], layout: Layout) -> dict[str, Any]:
    """Recover `n_features_in_` and `feature_names_in_`: as recorded, or as they follow from how rows were read."""
    if "classifier" in facts:
        count, names = facts["classifier"]["n_features_in"], facts["classifier"]["feature_names_in"]
    else:
        names = [name for some in feature_columns(facts).values() for name in some]
        only_numbers = not (layout.text or layout.given)
        count = layout.numbers if only_numbers else len(names)
        names = names if len(names) == count else None  # a column of vectors is many features
    attributes = {"n_features_in_": count} if count else {}
    return attributes | {"feature_names_in_": np.array(names, object)} if names else attributes

"""Why a row got its answers: each word, column or feature is left out in turn, and the row is answered again."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.intake import feature_columns, model_rows
from dask_ecoc.model.ranking import rank
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.readers.frames import arrow_column, column_names, is_frame, is_missing
from dask_ecoc.readers.roles import folded
from dask_ecoc.readers.rows import real_numbers

MAX_CHARACTERS = 20_000
MAX_PIECES = 4096

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and ideographs, which are taken one at a time
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_LEAST = 1e-12  # probability

_Pieces = Iterator[tuple[str, Any]]  # what is left out, and the row without it


class Explanation(NamedTuple):
    """One answer. `evidence` gives the log odds that each piece of the row adds to it, the strongest for it first."""

    label: Any
    probability: float
    evidence: dict[str, float]


def explain(
    parts: ModelParts, facts: dict[str, Any], labels: Array, row: Any, top: int, threads: int | None
) -> list[Explanation]:
    """Explain a row's `top` answers. `labels` are by class number."""
    row = _plain(row)
    answers = rank(parts, model_rows(parts, facts, [row]), top)
    pieces: dict[str, Any] = {}
    for name, without in _pieces(row, parts, facts):
        pieces[name] = without
        if len(pieces) > MAX_PIECES:
            raise InputError(f"a row to explain may have at most {MAX_PIECES:,} distinct words and features")
    learned = replace(parts, memory=None)  # or every word of a remembered row would seem to decide it
    again = rank(learned, model_rows(parts, facts, [row, *pieces.values()]), max(top, SHORTLIST), threads)
    explanations = []
    for number, probability in zip(answers.classes[0], answers.probabilities[0].tolist()):
        listed = np.where(again.classes == number, again.probabilities, again.probabilities[:, -1:]).max(axis=1)
        shares = np.clip(listed.astype(float), _LEAST, 1 - 1e-7)
        whole, *without = np.log(shares / (1 - shares)).tolist()
        evidence = sorted(zip(pieces, (whole - each for each in without)), key=lambda each: -each[1])
        explanations.append(Explanation(labels[number : number + 1].tolist()[0], probability, dict(evidence)))
    return explanations


def _plain(row: Any) -> Any:
    """Give one row as a text, a dictionary or an array."""
    if is_frame(row) and len(row) == 1:
        row = {name: arrow_column(row[name], str(name))[0].as_py() for name in column_names(row)}
    elif hasattr(row, "to_dict") and not is_frame(row):  # a row of a frame
        row = row.to_dict()
    if isinstance(row, str | Mapping):
        return row
    if sp.issparse(row) and np.prod(row.shape[:-1]) == 1:
        entries = sp.csr_array(row.reshape(1, -1))
        return {"indices": entries.indices.tolist(), "values": entries.data.tolist()}
    is_vector = not sp.issparse(row) and hasattr(row, "__len__") and not is_frame(row)
    is_vector = is_vector and not any(isinstance(each, str | Mapping) for each in row)
    if not is_vector or (numbers := real_numbers(row, "a row")).ndim != 1:
        raise InputError("explain takes one row: a text, a dictionary of columns, or a vector")
    return numbers.astype(float)


def _pieces(row: Any, parts: ModelParts, facts: dict[str, Any]) -> _Pieces:
    columns = feature_columns(facts)
    if isinstance(row, str):
        return _words(row)
    if isinstance(row, Mapping):
        return _columns(row, columns)
    names = columns.get("numeric_columns") or facts.get("classifier", {}).get("feature_names_in") or []
    names = names if len(names) == len(row) else [f"feature {n}" for n in range(len(row))]
    return _numbers(row, names, absent=0 if parts.featuriser.given else np.nan)


def _words(text: str) -> _Pieces:
    """Leave out each word wherever it occurs, whatever its case and the punctuation around it."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a text to explain may have at most {MAX_CHARACTERS:,} characters, not {len(text):,}")
    places: dict[str, list[re.Match[str]]] = {}
    for word in _WORD.finditer(text):
        places.setdefault(_bare(word[0]).casefold(), []).append(word)
    for own in places.values():
        edges = [0, *(edge for word in own for edge in word.span()), len(text)]
        yield _bare(own[0][0]), " ".join(text[start:stop] for start, stop in zip(edges[::2], edges[1::2]))


def _bare(word: str) -> str:
    return word.strip("".join(each for each in word if unicodedata.category(each)[0] == "P" and each != "#")) or word


def _columns(row: Mapping[Any, Any], columns: dict[str, list[str]]) -> _Pieces:
    roles = {folded(name): role for role, names in columns.items() for name in names}
    used = {key: value for key, value in row.items() if (not roles or folded(str(key)) in roles)}
    keys = {folded(str(key)): key for key in used}
    if "indices" in keys and "values" in keys:
        indices, values = (used.pop(keys[name]) for name in ("indices", "values"))
        for name, without in _numbers(np.array(values, float), [f"feature {n}" for n in indices], absent=0):
            yield name, {**row, keys["values"]: without}
    for key, value in used.items():
        if isinstance(value, str) and roles.get(folded(str(key)), "text_columns") == "text_columns":
            prefix = f"{key}: " * (len(used) > 1)
            yield from ((prefix + word, {**row, key: text}) for word, text in _words(value))
        elif isinstance(value, list | np.ndarray) and roles.get(folded(str(key))) == "numeric_columns":
            names = [f"{key}[{n}]" for n in range(len(value))]
            yield from ((name, {**row, key: each}) for name, each in _numbers(np.array(value, float), names, np.nan))
        elif not is_missing(value):
            yield f"{key} = {value}", {**row, key: None}


def _numbers(numbers: Array, names: list[str], absent: float) -> _Pieces:
    for place in np.flatnonzero((numbers != absent) & ~np.isnan(numbers)):
        without = numbers.copy()
        without[place] = absent
        yield names[place], without

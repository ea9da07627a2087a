"""Why a row got its answers: each word, column or feature is left out in turn, and the row is answered again."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_ecoc.errors import InputError
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.intake import feature_columns, model_rows
from dask_ecoc.model.ranking import Ranking, rank
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.readers.frames import arrow_column, column_names, is_frame, is_missing
from dask_ecoc.readers.rows import real_numbers
from dask_ecoc.readers.schema import folded

MAX_CHARACTERS = 20_000
MAX_PIECES = 4096
MAX_WORDS = 256  # of a text, that are weighed one by one

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and ideographs, which are taken one at a time
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_LEAST = 1e-12  # probability
_GROUPS = 128  # of words, in each round of the search for those that matter

_Pieces = Iterator[tuple[str, Any]]  # what is left out, and the row without it
_Weigh = Callable[[list[Any]], Array]  # gives the log odds that each answer loses, by answer and changed row
_Word = list[re.Match[str]]  # its occurrences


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
    answers = rank(parts, model_rows(parts.featuriser.layout, facts, [row]), top)
    learned = replace(parts, memory=None)  # or every word of a remembered row would seem to decide it

    def weigh(changed: list[Any]) -> Array:
        again = rank(learned, model_rows(parts.featuriser.layout, facts, [row, *changed]), max(top, SHORTLIST), threads)
        odds = np.array([_log_odds(again, number) for number in answers.classes[0]])
        return odds[:, :1] - odds[:, 1:]

    pieces: dict[str, Any] = {}
    for name, without in _pieces(row, parts, facts, weigh):
        pieces[name] = without
        if len(pieces) > MAX_PIECES:
            raise InputError(f"a row to explain may have at most {MAX_PIECES:,} distinct words and features")
    losses = weigh(list(pieces.values())).tolist()
    explanations = []
    for number, probability, lost in zip(answers.classes[0], answers.probabilities[0].tolist(), losses):
        evidence = sorted(zip(pieces, lost), key=lambda each: -each[1])
        explanations.append(Explanation(labels[number : number + 1].tolist()[0], probability, dict(evidence)))
    return explanations


def _log_odds(ranking: Ranking, number: int) -> Array:
    """Of one class, in each row. Where it is not listed, it has those of the last class that is."""
    listed = np.where(ranking.classes == number, ranking.probabilities, ranking.probabilities[:, -1:]).max(axis=1)
    shares = np.clip(listed.astype(float), _LEAST, 1 - 1e-7)
    return np.log(shares / (1 - shares))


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


def _pieces(row: Any, parts: ModelParts, facts: dict[str, Any], weigh: _Weigh) -> _Pieces:
    columns = feature_columns(facts)
    if isinstance(row, str):
        return _words(row, weigh)
    if isinstance(row, Mapping):
        return _columns(row, columns, weigh)
    names = columns.get("numeric_columns") or facts.get("classifier", {}).get("feature_names_in") or []
    names = names if len(names) == len(row) else [f"feature {n}" for n in range(len(row))]
    return _numbers(row, names, absent=0 if parts.featuriser.given else np.nan)


def _words(text: str, weigh: _Weigh) -> _Pieces:
    """Leave out each word wherever it occurs, whatever its case and the punctuation around it."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a text to explain may have at most {MAX_CHARACTERS:,} characters, not {len(text):,}")
    places: dict[str, _Word] = {}
    for word in _WORD.finditer(text):
        places.setdefault(_bare(word[0]).casefold(), []).append(word)
    for own in _weightiest(text, list(places.values()), weigh):
        yield _bare(own[0][0]), _without(text, [own])


def _weightiest(text: str, words: list[_Word], weigh: _Weigh) -> list[_Word]:
    """Find the words that matter most by leaving out whole groups, so that a longer text is read no more often."""
    for count in math.isqrt(len(words) * MAX_WORDS), MAX_WORDS:
        if len(words) > count:
            groups = [words[first::_GROUPS] for first in range(_GROUPS)]
            effects = np.abs(weigh([_without(text, group) for group in groups])).max(axis=0)
            words = [word for number in np.argsort(-effects, kind="stable") for word in groups[number]][:count]
    return words


def _without(text: str, words: list[_Word]) -> str:
    edges = [0, *sorted(edge for word in words for place in word for edge in place.span()), len(text)]
    return " ".join(text[start:stop] for start, stop in zip(edges[::2], edges[1::2]))


def _bare(word: str) -> str:
    return word.strip("".join(each for each in word if unicodedata.category(each)[0] == "P" and each != "#")) or word


def _columns(row: Mapping[Any, Any], columns: dict[str, list[str]], weigh: _Weigh) -> _Pieces:
    roles = {folded(name): role for role, names in columns.items() for name in names}
    used = {key: value for key, value in row.items() if (not roles or folded(str(key)) in roles)}
    keys = {folded(str(key)): key for key in used}
    if "indices" in keys and "values" in keys:
        indices, values = (used.pop(keys[name]) for name in ("indices", "values"))
        for name, without in _numbers(np.array(values, float), [f"feature {n}" for n in indices], absent=0):
            yield name, {**row, keys["values"]: without}

    def words(key: Any) -> _Pieces:
        return _words(row[key], lambda texts: weigh([{**row, key: text} for text in texts]))

    for key, value in used.items():
        if isinstance(value, str) and roles.get(folded(str(key)), "text_columns") == "text_columns":
            prefix = f"{key}: " * (len(used) > 1)
            yield from ((prefix + word, {**row, key: text}) for word, text in words(key))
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

"""Find the training rows that are probably mislabelled, and the classes that are hard to tell apart.

Each fold is answered by a model that was trained without it. A low probability is not enough to suspect a label, since
hard rows have one too. But a hard row is taken for classes that its label's other rows are also taken for, and a
mislabelled one is not. Where a row has several labels each is judged so, and a likely one that it lacks is suspect too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dask_ecoc.dataset.census import ClassTable
from dask_ecoc.dataset.data import take_census
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.row_files import RowFile
from dask_ecoc.dataset.side_information import SideInformation
from dask_ecoc.errors import InputError
from dask_ecoc.jobs.train import fit
from dask_ecoc.kernels.arrays import Array
from dask_ecoc.model.classes import UNKNOWN
from dask_ecoc.model.kinds import load_as, load_part
from dask_ecoc.model.label_sets import LabelSets, hits_of
from dask_ecoc.model.ranking import rank
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.taxonomy import Taxonomy
from dask_ecoc.parts import SHORTLIST
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.files import File
from dask_ecoc.storage.packing import read_fields, read_table
from dask_ecoc.storage.work import Work, stage

_LEAST_ROWS_A_FOLD = 5

_TEXT_LENGTH = 200
_PAIRS = 100
_MATRICES = ("votes", "firsts")

_KINSHIP = 0.3  # its weight beside the label's own probability
_FLOOR = 1e-5
_LEAST_MISSING = 0.5  # probability of a label that a row lacks
_NO_LABEL = -1
_SMALL_CLASS = 8  # rows; with fewer, a class has shown little of what it is taken for


@dataclass(frozen=True)
class Findings:
    rows: int  # that were judged; or their labels, if each may have several
    agreeing: int  # of those, whose label was the first answer
    suspects: pa.Table  # the most suspect first
    pairs: pa.Table  # the most confused first


@dataclass(frozen=True)
class Split:
    learned: RowFile | None
    held: RowFile | None


@dataclass(frozen=True)
class Answered:
    answers: File
    rows: File  # what shows each row to a reader


@dataclass(frozen=True)
class Found:
    rows: int
    agreeing: int
    suspects: File
    pairs: File


class Answers(NamedTuple):
    """Each given class with its row's shortlist, best first. A row of several labels comes once more, with none."""

    rows: Array
    given: Array
    classes: Array
    probabilities: Array
    is_true: Array  # like classes: the row has that label
    is_unlearned: Array  # the model had no row of the given class

    @property
    def firsts(self) -> Array:
        """The first answers, passing over the rows' other labels."""
        places = np.argmax(~self.is_true | (self.classes == self.given[:, None]), axis=1)
        return np.asarray(self.classes[np.arange(len(places)), places])

    @property
    def votes(self) -> Array:
        """Spread each row over its shortlist, more evenly than its probabilities do."""
        roots = np.sqrt(self.probabilities)
        return np.asarray(roots / np.maximum(roots.sum(axis=1, keepdims=True), 1e-20))


class Confusion(NamedTuple):
    """Sums over rows. Both matrices are given classes by answered ones."""

    votes: sp.csr_array
    firsts: sp.csr_array
    unlearned: int

    @classmethod
    def of(cls, answers: Answers, count: int) -> Self:
        answers = Answers(*(each[answers.given != _NO_LABEL] for each in answers))
        given, classes = answers.given, answers.classes
        votes = answers.votes.ravel(), (given.repeat(classes.shape[1]), classes.ravel())
        firsts = np.ones(len(given), np.float32), (given, answers.firsts)
        shape = count, count
        return cls(sp.csr_array(votes, shape), sp.csr_array(firsts, shape), int(answers.is_unlearned.sum()))

    @classmethod
    def total(cls, pieces: Sequence["Confusion"]) -> Self:
        votes, firsts, unlearned = zip(*pieces)
        return cls(sum(votes[1:], votes[0]), sum(firsts[1:], firsts[0]), sum(unlearned))


class Suspicion(NamedTuple):
    scores: Array  # the log odds of the suggested class against the given one, roughly
    suggested: Array
    probabilities: Array  # of the suggested class
    given_probabilities: Array


def audit(
    runner: Runner, rows: Parsed, settings: Settings, side_info: SideInformation, folds: int, most: int
) -> Findings:
    """List the `most` suspect rows. Those that were not read with their places are known by their positions."""
    if rows.rows < _LEAST_ROWS_A_FOLD * folds:
        raise InputError(f"an audit with {folds} folds needs at least {_LEAST_ROWS_A_FOLD * folds} rows")
    runner.keep(rows)
    census = take_census(runner, rows, class_file=side_info.class_file)
    table = census.classes
    runner.keep(table)
    answered = []
    starts = list(accumulate((part.rows for part in rows.parts), initial=0))
    for fold in range(folds):
        split = runner.result([runner.submit(split_part, *each, fold, folds) for each in zip(rows.parts, starts)])
        held = side_info.embedded(Parsed([each.held for each in split if each.held]))
        learned = replace(rows, parts=[each.learned for each in split if each.learned])
        if not held.parts:
            continue
        if not learned.parts:
            raise InputError("the rows are too few, or too alike, to be cut into folds")
        fitted = fit(runner, learned, None, settings, side_info=side_info, to_go_on=False)
        files = list(fitted.parts.values())
        answered += runner.result([runner.submit(answer_part, files, part, table) for part in held.parts])
    counted = [runner.submit(count_part, each, table) for each in answered]
    confusion = runner.submit(add_counts, runner.reduce(add_counts, counted))
    ranked = [runner.submit(rank_part, each, confusion, most) for each in answered]
    taxonomy = side_info.class_file.taxonomy if side_info.class_file else None
    found = runner.result(runner.submit(summarise, ranked, confusion, table, taxonomy, most))
    return Findings(found.rows, found.agreeing, read_table(found.suspects), read_table(found.pairs))


@stage("audit")
def split_part(work: Work, part: RowFile, start: int, fold: int, folds: int) -> Split:
    """Set a fold aside. Copies of a row that have one label share a fold, so that none can vouch for another."""
    rows = part.read()
    if "line" not in rows.column_names:
        rows = rows.append_column("row", pa.array(start + np.arange(len(rows))))
    rows = rows.filter(rows["weight"].to_numpy() > 0)
    is_held = (part.content_draws(rows) >> 8) % folds == fold

    def written(some: pa.Table) -> RowFile | None:
        return replace(part, file=work.write_table(some), rows=len(some)) if len(some) else None

    return Split(written(rows.filter(~is_held).drop_columns(_place(rows))), written(rows.filter(is_held)))


@stage("audit")
def answer_part(work: Work, part_files: list[File], part: RowFile, table: ClassTable) -> Answered:
    """Answer a part's rows, with the classes numbered as in the `table` of all folds."""
    parts = ModelParts.of(map(load_part, part_files))
    classes = table.read()
    rows = part.read()
    ranking = rank(parts, rows, SHORTLIST)
    listed = classes.numbers(parts.classes.strings)[ranking.classes]
    true = LabelSets.of(classes.truth(rows["label"]))
    bare = np.arange(0 if parts.threshold is None else len(rows))
    which, given = np.append(true.rows, bare), np.append(true.classes, np.full(len(bare), _NO_LABEL))
    is_unlearned = np.pad(LabelSets.of(parts.classes.truth(rows["label"])).classes == UNKNOWN, (0, len(bare)))
    is_true = hits_of(true, listed)
    answers = Answers(which, given, listed[which], ranking.probabilities[which], is_true[which], is_unlearned)
    shown = rows.select(_place(rows) + ["id"] * ("line" in rows.column_names))
    if part.layout.text:
        shown = shown.append_column("text", pc.utf8_slice_codeunits(rows["text"], 0, _TEXT_LENGTH))
    return Answered(work.write_fields(**answers._asdict()), work.write_table(shown))


@stage("audit")
def count_part(work: Work, answered: Answered, table: ClassTable) -> File:
    return _write_confusion(work, Confusion.of(Answers(**read_fields(answered.answers)), table.count))


@stage("audit")
def add_counts(work: Work, counts: list[File]) -> File:
    return _write_confusion(work, Confusion.total(list(map(_read_confusion, counts))))


@stage("audit")
def rank_part(work: Work, answered: Answered, confusion: File, most: int) -> File:
    """Keep the most suspect of a part's rows, among those whose first answer is not their label."""
    answers = Answers(**read_fields(answered.answers))
    found = _suspicion(answers, _read_confusion(confusion))
    columns = {"given": answers.given, **found._asdict()}
    shown = read_table(answered.rows).take(answers.rows)
    rows = pa.table({name: shown[name] for name in shown.column_names} | columns)
    is_suspect = np.where(
        answers.given == _NO_LABEL, found.probabilities >= _LEAST_MISSING, answers.firsts != answers.given
    )
    return work.write_table(_most_suspect(rows.filter(is_suspect), most))


@stage("audit")
def summarise(work: Work, ranked: list[File], counts: File, table: ClassTable, tree: File | None, most: int) -> Found:
    """Join the parts' suspects and list the confused pairs, with their labels and any names."""
    classes = table.read()
    names = load_as(Taxonomy, tree).names(classes.strings) if tree else None

    def labelled(title: str, numbers: Array | pa.ChunkedArray) -> dict[str, pa.Array]:
        numbers = pa.array(np.asarray(numbers), mask=np.asarray(numbers) == _NO_LABEL)
        named = {f"{title}_name": names.take(numbers)} if names else {}
        return {title: classes.labels.take(numbers)} | named

    rows = _most_suspect(pa.concat_tables(map(read_table, ranked)), most)
    suspects = {name: rows[name] for name in (*_place(rows), "id") if name in rows.column_names}
    suspects |= labelled("label", rows["given"]) | {"label_probability": _rounded(rows["given_probabilities"])}
    suspects |= labelled("suggested", rows["suggested"]) | {"suggested_probability": _rounded(rows["probabilities"])}
    suspects |= {"score": _rounded(rows["scores"])} | ({"text": rows["text"]} if "text" in rows.column_names else {})
    confusion = _read_confusion(counts)
    found = _confused_pairs(confusion, _PAIRS)
    pairs = labelled("label", found["first"]) | labelled("other", found["second"])
    pairs |= {name: found[name].astype(int) for name in ("confused", "rows")}
    judged, agreeing = (int(each.sum(dtype=float)) for each in (confusion.firsts.data, confusion.firsts.diagonal()))
    return Found(judged, agreeing, work.write_table(pa.table(suspects)), work.write_table(pa.table(pairs)))


def _suspicion(answers: Answers, confusion: Confusion) -> Suspicion:
    _, given, classes, probabilities, is_true, is_unlearned = answers
    is_bare = given == _NO_LABEL
    own = np.sum(probabilities * (classes == given[:, None]), axis=1)
    rows, places = np.arange(len(given)), np.argmax(~is_true, axis=1)
    votes = answers.votes
    of_label = confusion.votes[given.repeat(classes.shape[1]), classes.ravel()].reshape(classes.shape) - votes
    of_all = confusion.votes.sum(axis=0)[classes] - votes
    kinship = np.sum(votes * np.maximum(of_label, 0) / (of_all + 1), axis=1)
    sizes = confusion.firsts.sum(axis=1)
    # A label that only this row's fold has may be a typo. It is the less likely one, the more rows have such labels.
    floor = _FLOOR * (1 + _SMALL_CLASS / np.maximum(sizes[given], 1)) + is_unlearned * confusion.unlearned / sizes.sum()
    best = (probabilities * ~is_true)[rows, places]
    odds = np.where(is_bare, best / (1 - best + _FLOOR), probabilities[:, 0] / (own + _KINSHIP * kinship + floor))
    return Suspicion(np.log(np.maximum(odds, 1e-30)), classes[rows, places], best, np.where(is_bare, np.nan, own))


def _confused_pairs(confusion: Confusion, most: int) -> dict[str, Array]:
    """List the pairs of classes that are most often taken for each other, for their sizes."""
    sizes = confusion.firsts.sum(axis=1)
    both_ways = sp.triu(confusion.firsts + confusion.firsts.T, k=1).tocoo()
    first, second = both_ways.coords
    rows = sizes[first] + sizes[second]
    order = np.lexsort([second, first, -both_ways.data / (rows + 2 * _SMALL_CLASS)])
    order = order[both_ways.data[order] > 1][:most]
    return {"first": first[order], "second": second[order], "confused": both_ways.data[order], "rows": rows[order]}


def _place(rows: pa.Table) -> list[str]:
    return ["file", "line"] if "line" in rows.column_names else ["row"]


def _most_suspect(rows: pa.Table, most: int) -> pa.Table:
    """Doubtful labels and missing ones take turns, since their scores are not alike."""
    rows = rows.sort_by([("scores", "descending"), *((name, "ascending") for name in _place(rows))])
    is_bare = rows["given"].to_numpy() == _NO_LABEL
    return rows.take(np.argsort(np.where(is_bare, is_bare.cumsum(), (~is_bare).cumsum()), kind="stable")[:most])


def _rounded(numbers: pa.ChunkedArray) -> pa.Array:
    return pa.array(numbers.to_numpy().astype(float).round(4), from_pandas=True)


def _write_confusion(work: Work, confusion: Confusion) -> File:
    matrices = {name: getattr(confusion, name) for name in _MATRICES}
    arrays = {
        f"{name}.{each}": getattr(matrices[name], each) for name in matrices for each in ("data", "indices", "indptr")
    }
    return work.write_fields(unlearned=confusion.unlearned, **arrays)


def _read_confusion(file: File) -> Confusion:
    saved = read_fields(file)
    count = len(saved["votes.indptr"]) - 1
    votes, firsts = (
        sp.csr_array(tuple(saved[f"{name}.{each}"].copy() for each in ("data", "indices", "indptr")), (count, count))
        for name in _MATRICES
    )
    return Confusion(votes, firsts, saved["unlearned"])

"""How suspect a row's label is, from the answers of a model that did not learn the row.

A low probability is not enough, since hard rows have one too. But a hard row is taken for classes that its label's
other rows are also taken for, and a mislabelled one is not.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_ecoc.kernels.arrays import Array

_KINSHIP = 0.3  # its weight beside the label's own probability
_FLOOR = 1e-5
_SMALL_CLASS = 8  # rows; with fewer, a class has shown little of what it is taken for


class Answers(NamedTuple):
    """Rows' shortlists, best first, and their given classes."""

    given: Array
    classes: Array
    probabilities: Array
    is_unlearned: Array  # the model had no row of the given class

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
        given, classes = answers.given, answers.classes
        votes = answers.votes.ravel(), (given.repeat(classes.shape[1]), classes.ravel())
        firsts = np.ones(len(given), np.float32), (given, classes[:, 0])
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


def suspicion(answers: Answers, confusion: Confusion) -> Suspicion:
    given, classes, probabilities, is_unlearned = answers
    is_given = classes == given[:, None]
    own = np.sum(probabilities * is_given, axis=1)
    rows, places = np.arange(len(given)), is_given[:, 0].astype(int)
    votes = answers.votes
    of_label = confusion.votes[given.repeat(classes.shape[1]), classes.ravel()].reshape(classes.shape) - votes
    of_all = confusion.votes.sum(axis=0)[classes] - votes
    kinship = np.sum(votes * np.maximum(of_label, 0) / (of_all + 1), axis=1)
    sizes = confusion.firsts.sum(axis=1)
    # A label that only this row's fold has may be a typo. It is the less likely one, the more rows have such labels.
    floor = _FLOOR * (1 + _SMALL_CLASS / sizes[given]) + is_unlearned * confusion.unlearned / sizes.sum()
    best = probabilities[rows, places]
    scores = np.log(np.maximum(best, 1e-30) / (own + _KINSHIP * kinship + floor))
    return Suspicion(scores, classes[rows, places], best, own)


def confused_pairs(confusion: Confusion, most: int) -> dict[str, Array]:
    """List the pairs of classes that are most often taken for each other, for their sizes."""
    sizes = confusion.firsts.sum(axis=1)
    both_ways = sp.triu(confusion.firsts + confusion.firsts.T, k=1).tocoo()
    first, second = both_ways.coords
    rows = sizes[first] + sizes[second]
    order = np.lexsort([second, first, -both_ways.data / (rows + 2 * _SMALL_CLASS)])
    order = order[both_ways.data[order] > 1][:most]
    return {"first": first[order], "second": second[order], "confused": both_ways.data[order], "rows": rows[order]}

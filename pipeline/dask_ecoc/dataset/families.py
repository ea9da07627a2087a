"""Find families: texts that are the same but for a few words which say nothing of the label, such as a name or a date.

A word weighs by how often two rows that have it share their label. So names, shops, case numbers and boilerplate weigh
next to nothing. Two texts are near copies if the words that they share have most of the weight of all their words, and
make up a fair part of those.
"""

import numpy as np
import scipy.sparse as sp

from dask_ecoc.dataset.draws import uniform
from dask_ecoc.features.keys import numbered
from dask_ecoc.kernels.arrays import Array, Csr, Scalar, Sparse, largest_entries
from dask_ecoc.kernels.compiling import kernel, leaf_kernel

_LEAST_SHARED_WEIGHT = 0.7
_LEAST_SHARED_WORDS = 0.3
_LEAST_WEIGHT = 0.01
_LUCK = 3  # standard errors, roughly; with few labels, a shop's rows often agree by chance
_KEYS = 3  # a text is compared only with those that share one of its heaviest words
_NEIGHBOURS = 16  # and of those, with the nearest in total weight
_LEAST_COPIES = 0.375  # of the texts. Any sample has some look-alikes, and so will new rows
_SAMPLED_TEXTS = 20_000


def families(words: Sparse, labels: Array) -> Array:
    """Give each text the place of the first of its family, if copies abound. `words` has its sorted hashes.

    Most inputs have few, which a sample of the classes shows sooner.
    """
    sampled = uniform(labels) * len(labels) < _SAMPLED_TEXTS
    firsts = _linked(words[sampled], labels[sampled])
    if not _are_many(firsts, labels[sampled]):
        return np.arange(len(labels))
    return firsts if sampled.all() else _linked(words, labels)


def _linked(words: Sparse, labels: Array) -> Array:
    firsts = np.arange(len(labels))
    if not words.nnz:
        return firsts
    word_of, label_of = numbered(words.indices)[1], numbered(labels)[1]
    weights = _word_weights(words.indptr, word_of, label_of)[word_of]
    totals = sp.csr_array((weights, word_of, words.indptr)).sum(axis=1)
    starts, is_key = largest_entries(words.indptr, weights, _KEYS)
    texts, keys = firsts.repeat(np.diff(starts)), word_of[is_key]
    order = np.argsort(keys + totals[texts] / np.float64(totals.max() + 1), kind="stable")
    _link((words.indptr, words.indices, weights), totals, texts[order], keys[order], firsts)
    return firsts


def _are_many(firsts: Array, labels: Array) -> bool:
    """Whether copies abound. A class's largest family is left out, since it may only be what the class is like."""
    label_of = numbered(labels)[1]
    _, places, sizes = np.unique(firsts * len(firsts) + label_of, return_index=True, return_counts=True)
    largest = np.zeros(label_of.max(initial=-1) + 1, int)
    np.maximum.at(largest, label_of[places], sizes)
    return bool(len(sizes) - len(largest) <= (1 - _LEAST_COPIES) * (len(firsts) - largest.sum()))


def _word_weights(starts: Array, word_of: Array, label_of: Array) -> Array:
    """The root of how far the chance that two rows share their label rises when they share a word."""
    rows = len(label_of)
    by_row = sp.csr_array((np.ones(len(word_of), np.float32), word_of, starts))
    by_label = sp.csr_array((np.ones(rows, np.float32), (label_of, np.arange(rows)))) @ by_row
    having = np.bincount(word_of)
    pairs = np.bincount(by_label.indices, by_label.data * (by_label.data - 1) / 2) - 1  # one may be chance
    agreeing = pairs / np.maximum(having * (having - 1) / 2, 1)
    anyway = np.sum((np.bincount(label_of) / rows) ** 2)
    by_luck = anyway * (1 + _LUCK / np.sqrt(having))
    return np.asarray(np.sqrt(np.maximum(agreeing - by_luck, 0)) + _LEAST_WEIGHT, np.float32)


@leaf_kernel
def _are_alike(texts: Csr, totals: Array, one: Scalar, other: Scalar) -> bool:
    starts, words, weights = texts
    p, q = starts[one], starts[other]
    shared, weight = 0, 0.0
    while p < starts[one + 1] and q < starts[other + 1]:
        shared += words[p] == words[q]
        weight += weights[p] * (words[p] == words[q])
        p, q = p + (words[p] <= words[q]), q + (words[q] <= words[p])
    either = starts[one + 1] - starts[one] + starts[other + 1] - starts[other] - shared
    has_weight = weight >= _LEAST_SHARED_WEIGHT * (totals[one] + totals[other] - weight)
    return bool(has_weight and shared >= _LEAST_SHARED_WORDS * either)


@leaf_kernel
def _first(firsts: Array, text: Scalar) -> Scalar:
    while firsts[text] != text:
        firsts[text] = firsts[firsts[text]]
        text = firsts[text]
    return text


@kernel
def _link(texts: Csr, totals: Array, listed: Array, keys: Array, firsts: Array) -> None:
    """Join the families of alike texts that are listed close together under one key, by union and find."""
    for place, text in enumerate(listed):
        for before in range(max(place - _NEIGHBOURS, 0), place):
            if keys[before] == keys[place] and _are_alike(texts, totals, text, listed[before]):
                one, other = _first(firsts, text), _first(firsts, listed[before])
                firsts[max(one, other)] = min(one, other)
    for text in range(len(firsts)):
        firsts[text] = firsts[firsts[text]]

"""The style of a set of texts, which decides the features that they get. A model keeps that of its training rows."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_ecoc.kernels.arrays import Array

UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"

_LETTERS_AN_IDEOGRAPH = 3
_LONGEST_NAME = 14  # letters of scripts without spaces; a row with more is taken for a sentence
_DOCUMENT_WORDS = 40


class TextStyle(NamedTuple):
    documents: bool = False  # words have a stem in place of character n-grams, and a text's first words weigh more
    unspaced: bool = False  # scripts without spaces are taken as they are written, and are not spelled in ASCII
    marks: bool = True  # text has the features of `marks.py`, which models of 0.1.0 lack

    @classmethod
    def of(cls, survey: Array) -> Self:
        """Choose by the majority, from a sum of the results of `survey_texts`."""
        texts, documents, unspaced, sentences = survey.tolist()
        return cls(documents=2 * documents > texts, unspaced=2 * sentences > unspaced)

    def __str__(self) -> str:
        spaced = "words, stems and word pairs" if self.documents else "words, word pairs and character n-grams"
        return spaced + "; n-grams as written in scripts without spaces" * self.unspaced


def survey_texts(texts: pa.ChunkedArray) -> Array:
    """Count texts: those not empty, the documents, those with a script without spaces, and the sentences in one."""
    words = pc.list_value_length(pc.ascii_split_whitespace(texts, max_splits=_DOCUMENT_WORDS)).to_numpy()
    letters = _unspaced_letters(texts)
    kinds = pc.binary_length(texts).to_numpy() > 0, words >= _DOCUMENT_WORDS, letters > 0, letters > _LONGEST_NAME
    return np.sum(kinds, axis=1)


def are_unspaced_sentences(texts: pa.ChunkedArray) -> Array:
    return _unspaced_letters(texts) > _LONGEST_NAME


def _unspaced_letters(texts: pa.ChunkedArray) -> Array:
    """Count each text's letters of scripts without spaces, in which an ideograph stands for several."""
    found = pc.match_substring_regex(texts, UNSPACED_LETTER).to_numpy()
    some = texts.filter(found)
    letters, ideographs = (pc.count_substring_regex(some, each).to_numpy() for each in (UNSPACED_LETTER, r"\p{Han}"))
    counts = np.zeros(len(texts), np.int64)
    counts[found] = letters + (_LETTERS_AN_IDEOGRAPH - 1) * ideographs
    return counts

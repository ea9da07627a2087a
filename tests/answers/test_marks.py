import numpy as np
import pytest

from tests.answers.fitting import fit

PHRASES = ["{} today", "get {}", "some {} here", "{} again", "about {}", "is it {}", "{} for me", "send {} soon"]


def trained_on(terms):
    return fit([phrase.format(term) for term in terms for phrase in PHRASES], np.repeat(terms, len(PHRASES)))


@pytest.mark.parametrize(
    "terms",
    [
        ["bơ", "bò", "dưa", "dừa", "dứa", "cá", "cà"],
        ["año", "ano", "schön", "schon"],
        [">5 kg", "<5 kg", ">20 kg", "<20 kg"],
        ["-5", "5", "15", "1.5", "1/5", "1-5"],
        [":)", ":(", "👍", "👎"],
        ["C", "C++", "C#"],
        ["妈", "马", "骂"],
    ],
    ids=lambda terms: ascii(terms[0]),
)
def test_terms_that_differ_only_in_marks_are_told_apart(terms):
    assert list(trained_on(terms).predict([f"quote {term} please" for term in terms])) == terms


def test_a_query_in_plain_letters_still_finds_its_class():
    terms = ["gạo", "muối", "đường", "Москва", "Zürich"]
    assert list(trained_on(terms).predict(["gao", "muoi", "duong", "moskva", "zurich"])) == terms

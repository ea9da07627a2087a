from itertools import combinations

import pyarrow as pa
import pytest

from dask_ecoc.readers.label_warnings import label_warnings

PAIRS = list(combinations("abcdefg", 2))


@pytest.mark.parametrize(
    ("labels", "how", "phrase"),
    [
        (map(";".join, PAIRS), {"multi_label": False}, "give --multi-label"),
        ((str(list(pair)) for pair in PAIRS[:3]), {"multi_label": False}, "give --multi-label"),
        (map("|".join, PAIRS), {"multi_label": True, "one_a_row": True}, "would split 'a|b'"),
        ("abc", {"multi_label": True, "one_a_row": True}, "join those rows"),
        (["a", "b", "NULL"], {"multi_label": True}, "'NULL' is taken as a label"),
        (["a", "\\N"], {"multi_label": True}, "is taken as a label"),
        (["frozenset({'a'", "'b'})"], {"multi_label": True}, "cut out of longer text"),
    ],
)
def test_labels_that_were_misread(labels, how, phrase):
    [warning] = label_warnings(pa.array(list(labels)), **how)
    assert phrase in warning


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("form", ["Town {}, GB", "Home|Kitchen|Pans {}", "Pans (size {})", "[{}]"])
def test_ordinary_labels_get_none(form, multi_label):
    assert label_warnings(pa.array(map(form.format, range(30))), multi_label=multi_label) == []

import gzip
import json

import pytest

from dask_ecoc.readers.limits import MAX_LINE_LENGTH
from tests.readers.outcome import read, refusal

ROWS = [{"label": "007", "text": "pan ], {"}, {"text": ["glass", None, "lid"], "label": 7}]
PAIRS = [("007", "pan ], {"), ("7", "glass lid")]


@pytest.mark.parametrize("name", ["a.json", "a.txt"])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_objects_is_read(file, name, indent):
    assert read(file(name, "\ufeff" + json.dumps(ROWS, indent=indent))).pairs == PAIRS


def test_an_array_may_be_compressed_or_in_another_encoding(file):
    assert read(file("a.json.gz", gzip.compress(json.dumps(ROWS).encode()))).pairs == PAIRS
    assert read(file("a.json", json.dumps(ROWS).encode("utf-16")), encoding="utf-16").pairs == PAIRS


def test_an_array_may_be_longer_than_a_line_may(file):
    rows = [{"label": n, "text": "pan", "remark": "x" * (MAX_LINE_LENGTH // 90)} for n in range(100)]
    assert read(file("a.json", json.dumps(rows)), sizes=[1]).labels == list(map(str, range(100)))


def test_an_empty_array_has_no_rows(file):
    assert read(file("a.json", " [ ]\n")).rows == []


@pytest.mark.parametrize("damage", [lambda text: text[:-1], lambda text: text[:-9], lambda text: text + text])
def test_a_damaged_array_is_never_skipped(file, damage):
    assert "damaged or cut short" in refusal(file("a.json", damage(json.dumps(ROWS))), skip_bad_rows=True)


def test_an_item_that_is_no_object_is_a_bad_row(file):
    path = file("a.json", json.dumps([ROWS[0], 5, ROWS[1]]))
    assert "row 2: expected a JSON object" in refusal(path)
    assert read(path, skip_bad_rows=True).pairs == PAIRS


def test_rows_wrapped_in_an_object_are_refused_with_a_remedy(file):
    assert "one array of objects" in refusal(file("a.json", json.dumps({"data": ROWS}, indent=1)))

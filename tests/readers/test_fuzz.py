"""Seeded fuzzing. For a longer run, set ECOC_FUZZ_ROUNDS."""

import csv
import io
import math
import os
import random
import re

import numpy as np
import pytest

from dask_ecoc import InputError
from tests.readers.outcome import SAMPLES, read, read_at

ROUNDS = int(os.environ.get("ECOC_FUZZ_ROUNDS", "150"))
FORMATS = {"svm": "libsvm", "xmc": "xmc", "vw": "vw", "ft": "fasttext", "csv": "csv", "tsv": "tsv", "jsonl": "jsonl"}
SPLINTERS = [
    *(bytes([byte]) for byte in b" \t\r\n\0\xff:|,;#'\"\\-+.e0{}[]"),
    *(b"\xef\xbb\xbf", b"\xc2\xa0", b"nan", b"1e999", b"9" * 25, b"qid:", b"__label__", b"null", b"label", b"text"),
]
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


def mutated(content, chance):
    for _ in range(chance.randint(1, 4)):
        at = chance.randint(0, len(content))
        inserted = chance.choice([b"", chance.choice(SPLINTERS), content[chance.randint(0, at) : at]])
        content = content[:at] + inserted + content[at + chance.choice([0, 0, 1, 5]) :]
    return content


def attempt(path, block_bytes, **options):
    try:
        return read_at(path, block_bytes, **options)
    except InputError as error:
        assert path.name in str(error)
        return None


@pytest.mark.parametrize("prefix", FORMATS)
def test_damaged_files_give_clean_rows_or_a_refusal_at_any_block_size(file, prefix):
    chance, samples, accepted = random.Random(prefix), sorted(SAMPLES.glob(f"{prefix}_*")), 0
    for _ in range(ROUNDS):
        content = mutated(chance.choice(samples).read_bytes(), chance)
        path = file("damaged", content)
        options = {name: chance.random() < 0.6 for name in ("labelled", "skip_bad_rows", "first_label")}
        options["format"] = chance.choice([FORMATS[prefix], None])
        whole, split = attempt(path, 2**20, **options), attempt(path, len(content) // 3 + 1, **options)
        assert (whole and (whole.rows, whole.skipped)) == (split and (split.rows, split.skipped)), content
        for row in whole.rows if whole else []:
            assert bool(row["label"]) == options["labelled"], content
            present = [each for each in row.get("values", []) + row.get("dense", []) if each is not None]
            assert all(map(math.isfinite, [row["weight"], *present])), content
            assert row.get("indices", []) == sorted(set(row.get("indices", []))), content
            accepted += 1
    assert accepted > ROUNDS / 4


@pytest.mark.parametrize(("name", "head"), [("a.svm", "1"), ("a.vw", "1 |")])
def test_the_number_kernel_agrees_with_python(file, name, head):
    chance = random.Random(0)
    pieces = ["-", "+", ".", ".", "e", "E-", "0", "000000000000", "1", "7", "38", "123456789012"]
    tokens = ["".join(chance.choices(pieces, k=chance.randint(1, 6))) for _ in range(ROUNDS * 30)]
    tokens = [token for token in tokens if token[0] not in "eE"]  # which is a word in Vowpal Wabbit
    with np.errstate(over="ignore"):
        values = [np.float32(token) for token in tokens if re.fullmatch(NUMBER, token)]
    outcome = read_at(file(name, "".join(f"{head} 3:{token}\n" for token in tokens)), 2**20, skip_bad_rows=True)
    found = [features.get(3, 0) for features in outcome.features]
    np.testing.assert_allclose(found, [value for value in values if np.isfinite(value)], rtol=2e-7, atol=2e-45)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_what_a_csv_writer_wrote_comes_back(file, delimiter):
    chance = random.Random(delimiter)
    for _ in range(ROUNDS // 5):
        cells = ["a" + "".join(chance.choices(' ,;\t\n"é|', k=chance.randint(0, 4))) + "z" for _ in range(8)]
        rows, text = list(zip(cells[::2], cells[1::2])), io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows([("label", "text"), *rows])
        assert read(file("a.csv", text.getvalue()), (20, 2**20), quotes="csv").pairs == rows

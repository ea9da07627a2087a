import csv
import json

import pytest

from tests.catalogue import catalogue, write_tsv

ROWS = catalogue(40, 15)
CHANGED = {17: "c00030", 300: "c00002", 599: "=c00011"}


@pytest.fixture
def rows(tmp_path):
    twins = [("twin", text) for _, text in catalogue(range(5, 6), 15, seed=1)]
    changed = [(CHANGED.get(n, label), text) for n, (label, text) in enumerate(ROWS)]
    return write_tsv(tmp_path / "rows.tsv", changed + twins)


def test_wrong_labels_come_first_and_twins_are_paired(ecoc, rows, tmp_path):
    found = json.loads(ecoc("audit", rows, "--folds", 3, "--json", "--out", tmp_path / "suspects.csv").stdout)
    first = {(row["line"], row["label"], row["suggested"]) for row in found["suspects"][:3]}
    assert first == {(n + 2, label, ROWS[n][0]) for n, label in CHANGED.items()}
    assert (found["pairs"][0]["label"], found["pairs"][0]["other"]) == ("c00005", "twin")
    assert found["rows"] == 615 == found["agreeing"] + len(found["suspects"])
    written = list(csv.DictReader((tmp_path / "suspects.csv").read_text().splitlines()))
    assert {row["label"] for row in written[:3]} == {"c00030", "c00002", "'=c00011"}


def test_ids_and_lines_of_several_files_on_a_cluster(ecoc, scheduler, tmp_path):
    (data := tmp_path / "data").mkdir()
    lines = [
        json.dumps({"id": n, "label": CHANGED.get(n, label), "text": text}) for n, (label, text) in enumerate(ROWS)
    ]
    (data / "a.jsonl").write_text("\n".join(lines[:250]))
    (data / "b.jsonl").write_text("\n\n".join(lines[250:]))
    flags = "--folds", 2, "--top", 3, "--scheduler", scheduler, "--work", tmp_path / "work"
    found = map(json.loads, ecoc("audit", data, "--out", "-", *flags).stdout.splitlines())
    places = {row["id"]: (row["file"][-7:], row["line"]) for row in found}
    assert places == {"17": ("a.jsonl", 18), "300": ("b.jsonl", 101), "599": ("b.jsonl", 699)}


def test_refusals(ecoc, rows, tmp_path):
    (csv_rows := tmp_path / "rows.csv").write_text("label,text\na,b\nc,d\n")
    assert "would overwrite the input" in ecoc("audit", csv_rows, "--out", csv_rows, exit_code=2).stderr
    pairs = "--recipe", "bch", "--similarity", csv_rows
    assert "would overwrite the input" in ecoc("audit", rows, *pairs, "--out", csv_rows, exit_code=2).stderr
    assert "at least 25 rows" in ecoc("audit", csv_rows, exit_code=2).stderr
    assert "must end in" in ecoc("audit", rows, "--out", tmp_path / "a.xlsx", exit_code=2).stderr

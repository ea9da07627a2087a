"""A store whose labels are corrected, renamed and merged."""

import pytest

from tests.catalogue import catalogue, tagged, write_jsonl
from tests.retraining.project import Project

RENAMING = '[input]\nrename = "rename.csv"\n[store]\ngate_share = 0.2'
LATEST = "[input]\nlatest_by_id = true\n[store]"


@pytest.fixture
def project(ecoc, tmp_path):
    return Project(tmp_path, ecoc)


def relabelled(rows, names):
    return [(names.get(label, label), text) for label, text in rows]


def successors(summary):
    return "".join(note for note in summary["notes"] if "no new rows" in note)


def test_corrections_replace_rows_and_warm_starts_go_on(project):
    rows = catalogue(20, 20)
    project.add_with_ids("1.tsv", rows, range(400))
    project.run(LATEST)
    held = project.held_back(1)
    corrected = [("c00019", text) for _, text in rows[:4]]
    project.add_with_ids("2.tsv", corrected, range(4))
    summary = project.run(LATEST)
    assert summary["reason"] == "4 rows were changed or removed: later rows have their ids"
    assert not successors(summary)
    assert project.held_back(2) == held
    assert project.versions()[1]["rows"] == 400

    project.add_with_ids("3.tsv", corrected, range(4))
    assert project.run(LATEST)["result"] == "unchanged"
    project.add_with_ids("4.tsv", catalogue(20, 2, seed=1), range(400, 440))
    assert project.run(LATEST)["start"] == "warm"
    assert any(note.startswith("4 ids come with different labels") for note in project.run()["notes"])


def test_a_renaming_is_noticed_and_then_promoted_without_loss(project):
    names = {"c00000": "both", "c00001": "both", "c00002": "third"}
    table = project.folder / "rename.csv"
    table.write_text("old,new\n")
    project.add("1.tsv", catalogue(20, 30))
    project.run(RENAMING)
    project.add("2.tsv", relabelled(catalogue(22, 6, seed=1), names))
    note = successors(project.run(RENAMING.replace("[store]", "[store]\nmargin = 0.2")))
    assert note.startswith("3 classes get no new rows")
    assert all(f"'{old}' -> '{new}'" in note for old, new in names.items())

    table.write_text("old,new\n" + "".join(f"{old},{new}\n" for old, new in names.items()))
    summary = project.run(RENAMING)
    assert (summary["result"], summary["reason"], summary["lost_classes"]) == (
        "promoted",
        "the rename table changed",
        0,
    )
    earlier = summary["metrics"]["earlier"]
    assert earlier["new"]["rows"] == len(project.held_back(2))
    assert min(earlier["new"]["top1"], earlier["current"]["top1"]) > 0.95
    assert not project.classes() & set(names)

    table.write_text("old,new\n" + "".join(f"{old},{new}\n" for old, new in reversed(names.items())))
    assert project.run(RENAMING)["result"] == "unchanged"
    project.add("3.tsv", catalogue(22, 3, seed=2))
    summary = project.run(RENAMING)
    assert (summary["start"], summary["stages"]["parse"]["reused"] > 0, successors(summary)) == ("warm", True, "")
    assert not project.classes() & set(names)


def test_an_export_with_new_codes_is_rejected_until_the_table_lists_them(project):
    rows, table = catalogue(20, 20), project.folder / "rename.csv"
    table.write_text("old,new\n")
    project.add("1.tsv", rows)
    project.run(RENAMING)
    project.add("1.tsv", [(label.upper(), text) for label, text in rows])
    assert "`rename` table" in project.run(RENAMING, exit_code=4)["message"]
    table.write_text("old,new\n" + "".join(f"c{n:05d},C{n:05d}\n" for n in range(20)))
    summary = project.run(RENAMING)
    assert (summary["result"], summary["lost_classes"]) == ("promoted", 0)
    assert summary["metrics"]["gate"]["current"]["top1"] > 0.9


def test_a_renaming_among_several_labels_a_row(project):
    tables = RENAMING.replace("[input]", "[input]\nmulti_label = true")
    (table := project.folder / "rename.csv").write_text("old,new\n")
    write_jsonl(project.data / "1.jsonl", tagged(12, 500))
    project.run(tables)
    rows = [([each.replace("c00000", "first") for each in labels], text) for labels, text in tagged(12, 60, seed=1)]
    write_jsonl(project.data / "2.jsonl", rows)
    assert "'c00000' -> 'first'" in successors(project.run(tables.replace("[store]", "[store]\nmargin = 0.5")))
    table.write_text("old,new\nc00000,first\nc00001,first\n")
    summary = project.run(tables)
    assert (summary["result"], summary["lost_classes"]) == ("promoted", 0)
    assert summary["metrics"]["earlier"]["current"]["row_f1"] > 0.9

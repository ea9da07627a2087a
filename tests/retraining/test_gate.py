"""What the promotion gate lets pass, and on which rows."""

import os
import random
import shutil

import numpy as np
import pytest

from dask_ecoc.dataset.draws import DRAWS
from dask_ecoc.dataset.inputs import parse
from dask_ecoc.jobs.train import fit, save
from dask_ecoc.model.folder import read_classes
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.retraining import gate
from dask_ecoc.retraining.kept_rows import hold_back, judging_rows
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.packing import read_table
from tests.catalogue import catalogue, write_tsv
from tests.retraining.project import Project, shifted

RUINOUS = '[model]\nrecipe = "bch"\ncompress = 1\n[store]\n'
COMMON = catalogue(20, 40)
ROWS = COMMON + catalogue(range(20, 24), 1)  # the last four classes have no held-back rows


@pytest.fixture(scope="module")
def first(tmp_path_factory, ecoc):
    project = Project(tmp_path_factory.mktemp("gate"), ecoc)
    project.add("rows.tsv", ROWS)
    project.summary = project.run()
    return project


@pytest.fixture
def empty(tmp_path, ecoc):
    return Project(tmp_path, ecoc)


@pytest.fixture
def project(first, empty):
    """A store with one version, moved from where it was made."""
    shutil.copytree(first.folder, empty.folder, dirs_exist_ok=True)
    return empty


def test_the_gate_gets_the_rows_of_all_classes_that_neither_version_had_to_learn_from_it(runner, tmp_path):
    """Every class but one has a single row in the first version, which it must learn whatever the row's draw."""
    share, options = 0.25, ReadOptions()
    old = write_tsv(tmp_path / "old.tsv", catalogue(60, 1) + catalogue(1, 30, seed=1))
    new = write_tsv(tmp_path / "new.tsv", catalogue(60, 3, seed=2))
    models, learned = {}, []
    for name, paths in {"current": [old], "new": [old, new]}.items():
        rows = parse(runner, list_sources(paths), options)
        runner.keep(rows)
        fitted = fit(runner, rows, None, Settings(), share)
        models[name] = save(runner, fitted, f"file://{tmp_path}/{name}", options)
        learned.append(sum(shard.rows for shard in fitted.checkpoint.data.shards))
    tables = [read_table(part.file) for part in rows.parts]
    low = [np.count_nonzero(table["draw"].to_numpy() < share * DRAWS) for table in tables]
    unlearned_old, unlearned_new = len(tables[0]) - learned[0], rows.rows - learned[1]
    assert unlearned_old < low[0]

    held = hold_back(runner, [part.file for part in rows.parts], share)
    judges = judging_rows(runner, held, list(models.values()), share)
    spared = [
        read_classes(model.url).strings.take(read_classes(model.url).spared).to_pylist() for model in models.values()
    ]
    assert list(map(len, spared)) == [low[0] - unlearned_old, sum(low) - unlearned_new]
    held_labels = [row["label"] for table in tables for row in table.to_pylist() if row["draw"] < share * DRAWS]
    assert 0 < judges.rows == sum(label not in spared[0] + spared[1] for label in held_labels)


def test_a_loss_of_exactly_the_margin_passes_and_test_rows_count_too():
    def both(new):
        return {"new": {"top1": new, "rows": 100}, "current": {"top1": 0.9, "rows": 100}}

    assert gate.objection({"gate": both(0.88)}, 0.02) is None
    assert "100 test rows is 87.00%" in gate.objection({"gate": both(0.95), "test": both(0.87)}, 0.02)


def test_a_first_version_is_said_to_be_unjudged(first):
    assert first.summary["unjudged"] == "it is the first version"
    assert "unjudged" in first.summary["message"]


def test_rare_classes_may_be_lost_only_once_they_are_retired(project):
    project.add("rows.tsv", COMMON)
    summary = project.run(exit_code=4)
    assert summary["lost_classes"] == project.versions()[-1]["lost_classes"] == 4
    assert "`retired`" in summary["message"] and "c00020" in summary["message"]

    summary = project.run('[store]\nretired = ["c00020", "c00021", "c00022", "c00023", "c00000", 7]')
    assert (summary["result"], summary["lost_classes"], summary["unjudged"]) == ("promoted", 4, None)
    assert any("still predicted: c00000" in note for note in summary["notes"])
    assert len(project.classes()) == 20
    assert project.run()["stages"] == {}


def test_one_large_class_counts_by_its_rows(project):
    project.add("rows.tsv", [row for row in ROWS if row[0] != "c00003"])
    assert "4.2% of them, with 5.0% of its rows" in project.run("[store]\nmargin = 0.045", exit_code=4)["message"]


def test_shifted_labels_are_caught_and_can_be_accepted_as_the_rejection_says(project, ecoc):
    project.add("rows.tsv", shifted(ROWS))
    summary = project.run(exit_code=4)
    assert summary["metrics"]["earlier"]["new"]["top1"] < 0.1 < summary["metrics"]["gate"]["new"]["top1"]
    assert project.held_back(2) == project.held_back(1)
    assert f"`ecoc promote {project.store} 2`" in summary["message"]

    ecoc("promote", project.store, 2)
    project.add("rows.tsv", shifted(ROWS + catalogue(20, 1, seed=1)))
    assert project.run()["start"] == "warm"


@pytest.mark.parametrize("victims", ["record.json", "rows/held-*"])
def test_shuffled_labels_are_caught_whatever_else_is_damaged(project, victims):
    for path in project.store.glob(f"versions/*/{victims}"):
        os.truncate(path, 10)
    labels, texts = zip(*ROWS)
    project.add("rows.tsv", zip(random.Random(0).sample(labels, len(labels)), texts))
    cause = "shuffled or shifted" if victims == "rows/held-*" else "that the current version held back"
    assert cause in project.run(exit_code=4)["message"]


@pytest.mark.parametrize(("rows", "shop"), [(COMMON, " "), (COMMON, "shop"), (catalogue(20, 4) * 10, "")])
def test_a_ruined_model_is_kept_out_though_ids_or_rows_repeat(empty, rows, shop):
    empty.add_with_ids("rows.tsv", rows, [shop] * len(rows))
    empty.run()
    scores = empty.run(RUINOUS, exit_code=4)["metrics"]["gate"]
    assert 20 < scores["new"]["rows"] < 60 and scores["current"]["top1"] > 0.9


def test_rows_keep_their_sides_when_they_are_numbered_afresh(empty):
    empty.add_with_ids("rows.tsv", COMMON, range(1000))
    empty.run()
    added = catalogue(20, 1, seed=1)
    empty.add_with_ids("rows.tsv", added + COMMON[::-1], range(1000))
    summary = empty.run("[store]\n[model]\nseed = 1")
    assert empty.held_back(2) - {text for _, text in added} == empty.held_back(1)
    assert summary["metrics"]["earlier"]["new"]["rows"] == len(empty.held_back(1))


def test_a_validation_input_that_covers_the_gate_leaves_it_its_rows(project):
    summary = project.run(f'validation = "data"\n{RUINOUS}', exit_code=4)
    held = len(project.held_back(2))
    assert summary["metrics"]["gate"]["new"]["rows"] > 20
    assert any(note.startswith(f"{held} of {len(ROWS)} validation rows") for note in summary["notes"])


def test_with_no_share_a_collapse_is_still_caught_and_a_pass_is_called_unjudged(project):
    assert "sampled rows" in project.run(f"{RUINOUS}gate_share = 0", exit_code=4)["message"]
    summary = project.run("[store]\ngate_share = 0")
    assert "gate_share = 0" in summary["unjudged"] and summary["unjudged"] in summary["message"]
    summary = project.run("[store]\ngate_share = 0.1")
    assert summary["unjudged"] is None and summary["metrics"]["gate"]["current"]["rows"] > 50


def test_a_version_that_learned_the_gates_rows_does_not_block_an_honest_one(empty):
    """Half of the rows are noise, which a model gets right only by having learned them."""
    draw = random.Random(0)
    noise = [(label, "".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=12))) for label, _ in COMMON]
    empty.add("rows.tsv", COMMON[::2] + noise[::2])
    empty.run("[store]\ngate_share = 0")
    summary = empty.run("[store]\ngate_share = 0.1")
    scores = summary["metrics"]["gate"]
    assert scores["current"]["top1"] > scores["new"]["top1"] + 0.1
    assert any("seems to have learned" in note for note in summary["notes"])


def test_a_store_too_small_to_hold_back_a_row_says_so(empty):
    empty.add("rows.tsv", catalogue(4, 1))
    empty.run()
    empty.add("rows.tsv", catalogue(5, 1))
    assert "too small" in empty.run()["unjudged"]


def test_a_few_tiny_classes_may_come_and_go(project):
    project.add("rows.tsv", ROWS[:-2])
    summary = project.run()
    assert (summary["result"], summary["lost_classes"]) == ("promoted", 2)


def test_a_loss_that_luck_could_explain_is_only_noted(project):
    """The new input lends one class the name of another, which costs two held-back rows at most."""
    victim = sorted(project.held_back(1))[0]
    (label,) = {label for label, text in ROWS if text == victim}
    other = "c00001" if label == "c00000" else "c00000"
    project.add("more.tsv", [(other, f"{victim}{'!' * count}") for count in range(1, 30)])
    summary = project.run("[store]\nmargin = 0")
    earlier = summary["metrics"]["earlier"]
    assert summary["result"] == "promoted" and earlier["new"]["top1"] < earlier["current"]["top1"]
    assert any("may be chance" in note for note in summary["notes"])


def test_a_flood_of_wrong_labels_is_caught(project):
    labels, texts = zip(*catalogue(20, 200, seed=1))
    project.add("flood.tsv", zip(random.Random(0).sample(labels, len(labels)), texts))
    assert "seems mislabelled" in project.run("[store]\nmargin = 0.6", exit_code=4)["message"]


@pytest.mark.parametrize(
    ("rows", "said"),
    [(COMMON[::2] + ROWS[-4:], "shrunk from 804 to 404 rows"), (ROWS + catalogue(range(24, 54), 1), "from 24 to 54")],
)
def test_a_great_change_of_size_is_noted(project, rows, said):
    project.add("rows.tsv", rows)
    assert any(said in note for note in project.run("[store]\nmargin = 0.5")["notes"])


def swapped(rows, pairs):
    """The first so many pairs of classes have each other's labels."""
    return [(f"c{int(label[1:]) ^ 1:05d}" if int(label[1:]) < 2 * pairs else label, text) for label, text in rows]


@pytest.mark.parametrize("judges", ["[store]\ngate_share = 0.25", 'test = "test.tsv"\n[store]\ngate_share = 0'])
def test_small_losses_do_not_add_up_past_the_margin_until_they_are_accepted(empty, ecoc, judges):
    """Each pair costs 4%."""
    rows, tables = catalogue(50, 60), f"{judges}\nmargin = 0.06"
    write_tsv(empty.folder / "test.tsv", catalogue(50, 10, seed=9))
    for pairs, exit_code in enumerate([0, 0, 4]):
        empty.add("rows.tsv", swapped(rows, pairs))
        summary = empty.run(tables, exit_code)
    assert "already lost" in summary["message"]
    ecoc("promote", empty.store, 3)
    empty.add("rows.tsv", swapped(rows, 3))
    assert empty.run(tables)["current"] == 4


def test_classes_cannot_be_lost_one_by_one_but_may_be_replaced(empty):
    for classes in (range(70), range(1, 71), range(2, 72), range(3, 72)):
        empty.add("rows.tsv", rows := [row for row in catalogue(72, 5) if int(row[0][1:]) in classes])
        empty.run()
    empty.add("rows.tsv", rows[5:])
    assert "already lost 1.4%" in empty.run(exit_code=4)["message"]


def test_a_loss_that_a_wider_margin_let_pass_is_not_held_against_later_versions(project):
    project.add("rows.tsv", COMMON[40:] + ROWS[-4:])
    project.run("[store]\nmargin = 0.5")
    project.add("rows.tsv", COMMON[40:] + ROWS[-3:])
    assert project.run()["current"] == 3


@pytest.mark.parametrize(
    ("new", "rows", "objects"), [(0.89, 5000, True), (0.89, 100, False), (0.897, 5000, False), (0.9, 5000, False)]
)
def test_losses_that_add_up_must_exceed_the_margin_and_chance(new, rows, objects):
    scores = {"gate": {"new": {"top1": new, "rows": rows}, "current": {"top1": 0.9, "rows": rows}}}
    assert bool(gate.creeping_loss(scores, {"gate top1": 0.015}, 0.02, "top1")) == objects


def test_gains_make_up_for_earlier_losses_only():
    assert gate.added_up({"a": 0.25, "b": 0.25, "c": 0.25}, {"a": -0.125, "b": -0.5}) == {"a": 0.125, "b": 0, "c": 0.25}


@pytest.fixture(scope="module")
def wide(tmp_path_factory, ecoc):
    project = Project(tmp_path_factory.mktemp("wide"), ecoc)
    project.add("rows.tsv", catalogue(100, 30))
    project.run()
    return project


@pytest.mark.parametrize("blank", [False, True])
def test_one_broken_file_among_sound_ones_is_rejected(wide, blank):
    """The model is hardly worse for it on sound rows, but its probabilities are."""
    labels, texts = zip(*catalogue(100, 8, seed=1))
    wide.add("week.tsv", zip(random.Random(0).sample(labels, len(labels)), ["-"] * len(texts) if blank else texts))
    assert "added rows seem mislabelled" in wide.run(exit_code=4)["message"]


def test_added_rows_that_are_only_hard_are_promoted(wide):
    """Each is mostly another class's text, so its own label is seldom first."""
    rows, others = catalogue(100, 8, seed=1), catalogue(100, 16, seed=2)
    random.Random(0).shuffle(others)
    wide.add("week.tsv", [(label, f"{other} {other} {text}") for (label, text), (_, other) in zip(rows, others)])
    summary = wide.run()
    assert summary["metrics"]["gate"]["current"]["top1"] < summary["metrics"]["earlier"]["current"]["top1"] - 0.05

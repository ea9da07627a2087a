"""A store whose manifest names a class file, or an encoder."""

import os

from dask_ecoc.encoders.encoder import Encoder
from tests.catalogue import catalogue
from tests.class_files import write_class_file
from tests.encoders.models import MINI_LM
from tests.retraining.project import Project

WITH_CLASSES = '[model]\nclasses = "classes.tsv"\n[store]'


def test_a_class_file_makes_a_new_version_when_what_it_says_changes(ecoc, tmp_path):
    project = Project(tmp_path, ecoc)
    path = write_class_file(tmp_path / "classes.tsv", 48)
    project.add("a.tsv", catalogue(40, 12))
    project.run(WITH_CLASSES)

    header, *lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *reversed(lines)]))
    assert project.run(WITH_CLASSES)["result"] == "unchanged"

    project.add("b.tsv", catalogue(range(40, 42), 6) + catalogue(range(60, 61), 6))
    warm = project.run(WITH_CLASSES)
    assert warm["start"] == "warm"
    assert "the class file lacks 1 of the training labels: 'c00060'" in warm["notes"]
    assert project.accuracy(catalogue(range(40, 48), 3, seed=1) + catalogue(range(60, 61), 3, seed=1)) > 0.8

    write_class_file(path, 56)
    changed = project.run(WITH_CLASSES)
    assert (changed["version"], changed["reason"]) == (3, "the class file changed")
    assert "c00055" in project.classes()

    project.add("c.tsv", [("f0", "anything at all")])
    assert "a node of the taxonomy has gained rows" in project.run(WITH_CLASSES)["reason"]


def test_retraining_embeds_only_new_texts(ecoc, tmp_path, monkeypatch):
    embedded = []
    embed = Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda self, texts: embedded.extend(texts) or embed(self, texts))
    project = Project(tmp_path, ecoc)
    first, second, third = catalogue(20, 10), catalogue(22, 2, seed=1), catalogue(22, 1, seed=2)

    def run(rows):
        embedded.clear()
        summary = project.run(f'[model]\nencoder = "{MINI_LM}"\n[store]')
        assert sorted(embedded) == sorted(text for _, text in rows)
        return summary["start"]

    project.add("a.tsv", first + first[:50])
    assert run(first) == "full"
    project.add("b.tsv", second + first[:9])
    assert run(second) == "warm"
    os.remove(project.add("a.tsv", []))
    project.add("c.tsv", first[20:] + third)
    assert run(third) == "full"
    assert project.accuracy(catalogue(22, 2, seed=3)) > 0.85

import numpy as np

from dask_ecoc.jobs.train import fit, warm_fit
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.packing import read_fields
from tests.catalogue import aliases
from tests.training import model_of, parsed_texts


def right(fitted, rows):
    labels, texts = zip(*rows)
    return model_of(fitted).predict(list(texts), top=1).labels[:, 0] == labels


def fresh_classes(fitted):
    """The classes of the rows that the last warm start had the model judge."""
    judged = [each for each in fitted.checkpoint.judged if each.classes == fitted.checkpoint.data.classes]
    return np.concatenate([[], *(read_fields(each.file)["classes"][: each.rows] for each in judged)])


def test_five_warm_starts_end_near_a_full_run(runner):
    rows = aliases(400, 8)
    fitted = fit(runner, parsed_texts(runner, rows), None, Settings())
    for step in range(5):
        added = aliases(400 + 10 * step, 1, seed=step + 1) + aliases(range(400 + 10 * step, 410 + 10 * step), 10)
        fitted = warm_fit(runner, fitted, parsed_texts(runner, added), None, Settings())
        rows += added
    asked = aliases(450, 10, seed=9)
    warm, full = right(fitted, asked), right(fit(runner, parsed_texts(runner, rows), None, Settings()), asked)
    assert warm.mean() >= full.mean() - 0.015 and warm[4000:].mean() >= full[4000:].mean() - 0.03
    assert sum(each.rows for each in fitted.checkpoint.judged) <= 0.11 * len(rows)


def test_copies_and_rows_of_new_classes_judge_nothing_and_one_class_cannot_speak_for_all(runner):
    rows = aliases(100, 20)
    first = fit(runner, parsed_texts(runner, rows), None, settings := Settings(seed=1))
    added = rows[100:400] + aliases(range(100, 105), 20) + aliases(1, 300, seed=1)
    classes = fresh_classes(warm_fit(runner, first, parsed_texts(runner, added), None, settings))
    assert set(classes) == {0} and len(classes) <= 15

import copy

import numpy as np
import pyarrow as pa
import pytest

from dask_ecoc import InputError
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.jobs.train import fit, warm_fit
from dask_ecoc.learners.sgd import ColumnBlock
from dask_ecoc.model.kinds import load_part
from dask_ecoc.model.ranking import rank
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.readers.rows import rows_table
from dask_ecoc.recipes.grouped import steps
from dask_ecoc.recipes.grouped.segments import merge_weights
from dask_ecoc.recipes.shared.fitted import ColdStart
from dask_ecoc.recipes.shared.weights import Schedule
from dask_ecoc.settings.learning import Settings
from dask_ecoc.storage.packing import read_fields
from dask_ecoc.storage.work import Work
from tests.catalogue import catalogue
from tests.training import model_of, parsed_table, parsed_texts, parts_of, prepared


def accuracy(fitted, rows):
    labels, texts = zip(*rows)
    return np.mean(model_of(fitted).predict(texts, top=1).labels[:, 0] == np.array(labels))


@pytest.mark.parametrize("recipe", ["grouped", "bch"])
@pytest.mark.parametrize(("classes", "rows"), [(2, 30), (3, 1), (10, 20), (70, 2), (300, 6)])
def test_any_number_of_classes_and_rows_is_learned(runner, recipe, classes, rows):
    fitted = fit(runner, parsed_texts(runner, catalogue(classes, rows)), None, Settings(recipe=recipe))
    test = catalogue(classes, 5, seed=1)
    assert accuracy(fitted, test) > (0.9 if recipe == "grouped" or classes <= 10 else 0.7)
    labels, probabilities = model_of(fitted).predict([test[0][1], "", "?!"], top=100)
    assert all(len(set(row)) == min(classes, 100) for row in labels)
    assert (np.diff(probabilities) <= 0).all() and (probabilities.sum(axis=1) < 1.0001).all()


@pytest.mark.parametrize(
    "settings",
    [
        *({"code": code} for code in ("random", "simplex", "one-vs-all", "all-pairs")),
        {"assignment": "random", "decoding": "hard", "columns": 200},
        {"loss": "logistic", "quantise": False},
        {"loss": "hinge", "columns": 300},
        {"learner": "vw", "columns": 40},
    ],
    ids=str,
)
def test_bch_variants_learn(runner, settings):
    fitted = fit(runner, parsed_texts(runner, catalogue(20, 20)), None, Settings(recipe="bch", **settings))
    assert accuracy(fitted, catalogue(20, 5, seed=1)) > 0.85


@pytest.mark.parametrize(
    "settings",
    [{"partitions": 8}, {"assignment": "greedy", "segments": 3}, {"quantise": False}],
    ids=str,
)
def test_grouped_variants_learn_and_the_code_alone_knows_the_groups(runner, monkeypatch, settings):
    monkeypatch.setattr(steps, "_PARTITIONS_A_SEGMENT_TASK", 2)  # so that few partitions have weights to merge
    fitted = fit(runner, parsed_texts(runner, catalogue(600, 6)), None, Settings(**settings))
    labels, texts = zip(*catalogue(600, 1, seed=1))
    assert accuracy(fitted, zip(labels, texts)) > 0.95
    classes, featuriser, scorer, decoder = (
        load_part(fitted.parts[name]) for name in ("classes", "featuriser", "scorer", "decoder")
    )
    batch = apply_parts([featuriser, scorer, decoder], Batch(rows_table(text=texts), shortlist=10))
    assert np.mean((batch.classes == classes.numbers(pa.array(labels))[:, None]).any(axis=1)) > 0.9


def test_probabilities_are_calibrated_when_answers_are_often_wrong(runner):
    def confused(seed):
        rng = np.random.default_rng(seed)
        return [
            (label if rng.random() < 0.6 else f"c{rng.integers(400):05d}", text)
            for label, text in catalogue(400, 30, seed)
        ]

    labels, texts = zip(*confused(1))
    rows = parsed_texts(runner, confused(0))
    found = [model_of(fit(runner, rows, None, Settings(seed=seed))).predict(texts, top=1) for seed in range(3)]
    right = np.mean([each.labels[:, 0] == np.array(labels) for each in found])
    assert right > 0.55
    assert abs(np.mean([each.probabilities for each in found]) - right) < 0.04


def test_a_class_of_one_row_among_large_ones_is_learned(runner):
    rare = catalogue(range(200, 240), 1)
    fitted = fit(runner, parsed_texts(runner, catalogue(200, 60) + rare), None, Settings())
    assert accuracy(fitted, catalogue(range(200, 240), 3, seed=1)) > 0.8


@pytest.mark.parametrize("recipe", ["grouped", "bch"])
@pytest.mark.parametrize("heavy", ["a", "b"])
def test_weights_settle_a_tie_and_weight_0_is_no_row(runner, recipe, heavy):
    rows = [(label, f"same words {n}") for n in range(40) for label in "abc"]
    weights = [0 if label == "c" else 9 if label == heavy else 1 for label, _ in rows]
    model = model_of(fit(runner, parsed_texts(runner, rows, weights), None, Settings(recipe=recipe)))
    assert model.classes.tolist() == ["a", "b"]
    assert model.predict(["same words"]).labels[0, 0] == heavy


def test_shards_are_shuffled_and_hold_each_row_once(runner):
    rows = catalogue(50, 40)
    halves = Parsed(parsed_texts(runner, rows[:1000]).parts + parsed_texts(runner, rows[1000:]).parts)
    data = prepared(runner, halves, Settings(partitions=4))
    classes = [shard.read().classes for shard in data.shards]
    assert len(classes) == 4
    assert all(abs(np.corrcoef(each, np.arange(len(each)))[0, 1]) < 0.2 and np.ptp(each) == 49 for each in classes)
    assert (
        np.bincount(np.concatenate(classes + [shard.read().classes for shard in data.held_out])).tolist() == [40] * 50
    )


def test_given_validation_rows_are_used_and_never_learned(runner):
    validation = [("c00000", f"zyzzyva {n}") for n in range(30)] + [("other", "x")] + catalogue(5, 4, seed=1)
    fitted = fit(runner, parsed_texts(runner, catalogue(5, 10)), parsed_texts(runner, validation), Settings())
    assert (fitted.facts["validation"]["rows"], fitted.checkpoint.data.rows) == (50, 50)


@pytest.mark.parametrize(
    ("rows", "message"), [([("a", "x"), ("a", "y")], "only one class, 'a'"), ([("a", " "), ("b", "")], "any features")]
)
def test_rows_with_nothing_to_learn_are_refused(runner, rows, message):
    with pytest.raises(InputError, match=message):
        fit(runner, parsed_texts(runner, rows), None, Settings())


@pytest.mark.parametrize(
    ("recipe", "classes", "least"), [("grouped", 600, 0.9), ("grouped", 40, 0.9), ("bch", 100, 0.7)]
)
def test_a_warm_start_adds_classes_and_keeps_old_words(runner, recipe, classes, least):
    settings, count = Settings(recipe=recipe), classes
    fitted = first = fit(runner, parsed_texts(runner, catalogue(classes, 8)), None, settings)
    for seed in (2, 3):
        added = catalogue(range(count, count + 10), 8) + catalogue(30, 1, seed=seed)
        fitted, count = warm_fit(runner, fitted, parsed_texts(runner, added), None, settings), count + 10
    assert accuracy(fitted, catalogue(classes, 2, seed=1)) > least
    assert accuracy(fitted, catalogue(range(classes, count), 5, seed=1)) > least
    before, after = (load_part(each.parts["decoder"]).messages for each in (first, fitted))
    np.testing.assert_array_equal(after[:classes], before)
    assert np.unique(after, axis=0, return_counts=True)[1].max() <= max(first.checkpoint.largest_group, 1)


@pytest.mark.parametrize("partitions", [1, 4])
def test_a_warm_start_does_not_follow_wrong_labels_against_twice_as_many_right_ones(runner, partitions):
    settings = Settings(partitions=partitions)
    old = fit(runner, parsed_texts(runner, catalogue(20, 40)), None, settings)
    labels, texts = zip(*catalogue(20, 20, seed=1))
    wrong = zip(np.random.default_rng(0).permutation(labels).tolist(), texts)
    fitted = warm_fit(runner, old, parsed_texts(runner, wrong), None, settings)
    assert accuracy(fitted, catalogue(20, 20, seed=2)) > 0.85


def test_warm_starts_keep_track_of_all_rows(runner):
    settings = Settings(partitions=6)
    fitted = fit(runner, parsed_texts(runner, catalogue(40, 20)), None, settings)
    for count in (41, 42):
        fitted = warm_fit(runner, fitted, parsed_texts(runner, catalogue(range(count - 1, count), 20)), None, settings)
        rivalled = [each.shard.file.url for each in fitted.checkpoint.rivals]
        assert sorted(rivalled) == sorted(shard.file.url for shard in fitted.checkpoint.data.shards)
        assert accuracy(fitted, catalogue(count, 5, seed=1)) > 0.95


@pytest.mark.parametrize(("recipe", "reason"), [("grouped", "grown too large"), ("bch", "too few free words")])
def test_a_warm_start_without_room_says_so(runner, recipe, reason):
    old = fit(runner, parsed_texts(runner, catalogue(14, 4)), None, Settings(recipe=recipe))
    with pytest.raises(ColdStart, match=reason):
        warm_fit(runner, old, parsed_texts(runner, catalogue(range(14, 17), 4)), None, Settings(recipe=recipe))


def test_partitions_merge_to_the_weights_of_the_only_one_that_learned(runner):
    work, before = Work(f"{runner.work}/merge"), ColumnBlock.empty(3, 64)
    before.weights[:], before.history[:] = 1, 2

    def saved(feature, weight):
        block = copy.deepcopy(before)
        block.weights[feature], block.history[feature] = weight, 2 + abs(weight - 1)
        return work.write_fields(**vars(block), scales=np.ones(3, np.float32))

    schedule = Schedule(features=3, passes=1, rate=1, quantise=False)
    merged = read_fields(merge_weights(work, saved(0, 1), [saved(0, 7), saved(1, 4)], range(1, 3), schedule))
    assert (merged["weights"][:, 0].tolist(), merged["history"].tolist()) == ([4, 1], [5, 2])


def test_rows_that_lack_a_number_do_not_spoil_the_answers_of_those_that_have_it(runner):
    rng = np.random.default_rng(2)
    labels = rng.integers(4, size=600)
    texts = rng.choice(["red item", "blue item", "new thing", "old thing"], 600).tolist()
    numbers = (3 * labels + rng.normal(0, 0.1, 600))[:, None]
    numbers[:300:5] = np.nan
    rows = rows_table(labels, text=texts, dense=numbers)
    parts = parts_of(fit(runner, parsed_table(runner, rows[:300]), None, Settings()))
    assert np.mean(rank(parts, rows[300:], top=1).classes[:, 0] == labels[300:]) > 0.97

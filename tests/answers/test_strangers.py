"""Rows that training gives no grounds for get low probabilities."""

import numpy as np
import pandas as pd
import pytest

from tests.answers.fitting import best, fit, requests, words


@pytest.mark.parametrize("classes", [5, 30, 300])
def test_nonsense_and_empty_text(classes):
    model = fit(*requests(classes, 40))
    nonsense = [" ".join(some) for some in words(1000, seed=9).reshape(-1, 2)]
    assert np.mean(best(model, nonsense)[1] > 0.9) < 0.02
    models = model, *(fit(*requests(classes, 40), seed=seed) for seed in (1, 2))  # few rows calibrate unsteadily
    assert np.median([np.mean(each.predict_proba(nonsense).max(axis=1) > 0.5) for each in models]) < 0.02
    assert np.array_equal(model.predict_proba(nonsense).argmax(axis=1), model.predict(nonsense))
    assert best(model, ["", "  "])[1].max() < 0.5
    assert np.median(best(model, requests(classes, 20, seed=1)[0])[1]) > 0.65


def test_a_model_of_six_rows():
    texts = ["steel frying pan", "cast iron pan", "glass lid", "vented lid", "cake tin", "loaf tin"]
    labels, probabilities = best(fit(texts, ["pans", "pans", "lids", "lids", "tins", "tins"]), ["small pan"])
    assert labels[0] == "pans" and probabilities[0] < 0.95


def test_a_row_with_only_a_category_that_ten_classes_share():
    texts, labels = requests(30, 40)
    model = fit(pd.DataFrame({"text": texts, "team": pd.Categorical([f"t{n // 10}" for n in labels])}), labels)
    assert best(model, pd.DataFrame({"text": "", "team": pd.Categorical(["t0", "t1", "t2"])}))[1].max() < 0.5


@pytest.mark.parametrize("modes", [1, 6])
@pytest.mark.parametrize("classes", [10, 100])
def test_dense_rows_far_from_every_class(classes, modes):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(classes * modes, 20))
    places = np.arange(3000) % len(centres)
    rows = centres[places] + 0.3 * rng.normal(size=(3000, 20))
    model = fit(rows[:2400], places[:2400] % classes)
    assert np.mean(best(model, rows[2400:])[1] > 0.9) > 0.8
    assert np.mean(best(model, 3 * rng.normal(size=(500, 20)))[1] > 0.9) < 0.02


def test_a_word_that_most_rows_have_says_little():
    texts, labels = requests(100, 20)
    texts = [text + " the" * (3 if label == 0 else n % 4 > 0) for n, (text, label) in enumerate(zip(texts, labels))]
    assert best(fit(texts, labels), ["the"])[1][0] < 0.5

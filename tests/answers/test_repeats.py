import json

import numpy as np
import pytest
import scipy.sparse as sp

import dask_ecoc
from dask_ecoc.dataset.families import families
from tests.answers.fitting import best, fit, requests
from tests.catalogue import write_tsv


@pytest.mark.parametrize("suffix", ["", " case {}", " {1} {0}"], ids=["copies", "near copies", "dated"])
def test_the_reported_figures_hold_for_new_rows_when_rows_repeat(ecoc, tmp_path, suffix):
    texts, labels = requests(60, 30)
    rng = np.random.default_rng(0)

    def stamped(text):
        return text + suffix.format(rng.integers(10**5, 10**6), rng.choice(["Mon, Jan", "Tue, Feb", "Friday May"]))

    rows = [(label, stamped(text)) for label, text in zip(labels, texts) for _ in range(5)]
    done = ecoc("train", write_tsv(tmp_path / "rows.tsv", rows), "--out", tmp_path / "model", "--workers", 1, "--json")
    reported = json.loads(done.stdout)["validation"]

    asked, truth = requests(60, 30, seed=1)
    found = dask_ecoc.load(tmp_path / "model").predict(list(map(stamped, asked)), top=1)
    right = np.mean(found.labels[:, 0].astype(int) == truth)
    assert right < 0.9 and reported["seen"]["top1"] > 0.95
    assert reported["top1"] == pytest.approx(right, abs=0.08)
    assert found.probabilities.mean() == pytest.approx(right, abs=0.08)


def test_shops_that_agree_with_a_few_labels_by_chance_do_not_hide_copies():
    """Each text has five words that say nothing, one that says a little, and three of a shop."""
    rng = np.random.default_rng(0)
    labels = rng.choice(8, 2000, p=np.arange(1, 9) / 36).astype(np.uint64)
    hints = np.where(rng.random(2000) < 0.6, labels, rng.integers(8, size=2000)) + 8 * rng.integers(50, size=2000)
    texts = np.c_[hints, np.arange(5) * 300 + rng.integers(400, 700, (2000, 5))].repeat(3, axis=0)
    words = np.c_[texts, 3 * rng.integers(1000, 1400, (6000, 1)) + np.arange(3)].astype(np.int64)
    firsts = families(sp.csr_array((np.ones(words.size), words.ravel(), 9 * np.arange(6001))), labels.repeat(3))
    assert (np.ptp(firsts.reshape(-1, 3), axis=1) == 0).mean() > 0.9


@pytest.mark.parametrize("seed", range(8))
def test_the_commonest_label_of_a_repeated_text_wins(seed):
    texts = ["steel pan", "glass lid", "cake tin"]
    labels = (np.arange(3)[:, None] + np.repeat([0, 1, 2], [16, 2, 2])) % 3
    answers, probabilities = best(fit(np.repeat(texts, 20).tolist(), labels.ravel(), seed=seed), texts)
    assert answers.tolist() == [0, 1, 2]
    np.testing.assert_allclose(probabilities, 0.8, atol=0.05)


@pytest.mark.parametrize(("copies", "weight"), [(20, 1), (1, 20)])
def test_the_heavier_label_wins_with_about_its_share(copies, weight):
    texts, labels = requests(30, 30)
    disputed, heavier = texts[::30], (labels[::30] + 7) % 30
    weights = [1] * len(texts) + [weight] * 30 * copies
    answers, probabilities = best(fit(texts + disputed * copies, [*labels, *[*heavier] * copies], weights), disputed)
    assert answers.tolist() == heavier.tolist()
    assert probabilities.min() > 0.75 and probabilities.max() <= 20 / 21 + 1e-6


def test_stray_labels_among_near_copies_lower_the_probabilities():
    rng = np.random.default_rng(0)
    texts, labels = requests(30, 1)
    given = np.where(rng.random(3000) < 0.8, labels.repeat(100), rng.integers(30, size=3000))
    model = fit([f"case {rng.integers(10**6)} {text}" for text in np.repeat(texts, 100)], given)
    answers, probabilities = best(model, [f"case {rng.integers(10**6)} {text}" for text in texts])
    assert answers.tolist() == labels.tolist()
    assert probabilities.mean() == pytest.approx(0.8, abs=0.07)

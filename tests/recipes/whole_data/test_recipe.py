import json

import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from dask_ecoc import InputError, load
from dask_ecoc.codes.decoder import ClassCode
from dask_ecoc.dataset.shards import Rows
from dask_ecoc.jobs.train import fit, save
from dask_ecoc.learners import BoundMinimiser, HardMarginSVM
from dask_ecoc.learners.discriminants import fit_members, member_projections
from dask_ecoc.model import folder
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.readers.rows import rows_table
from dask_ecoc.recipes.whole_data import recipe
from dask_ecoc.runtime import room
from dask_ecoc.scoring.columns import EstimatorScorer
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions
from tests.catalogue import catalogue, write_tsv
from tests.training import model_of, parsed_table, parts_of, prepared

LEARNERS = [
    {"learner": "hard-svm"},
    {"learner": "fisher"},
    {"learner": "kernel-fisher"},
    {"learner": "fisher-ensemble", "members": 12},
    {"learner": "fisher-ensemble", "members": 12, "voting": True},
    {"learner": "bound-minimiser", "dimension": 32},
]


def blobs(classes=6, features=40, each=20, seed=0):
    labels = np.arange(classes * each) % classes
    centres = 2 * np.random.default_rng(9).standard_normal((classes, features))
    return centres[labels] + np.random.default_rng(seed).standard_normal((len(labels), features)), labels


def parsed(runner, labels, **features):
    return parsed_table(runner, rows_table(labels, **features))


def accuracy(model, rows, labels):
    return np.mean(model.predict(rows, top=1).labels[:, 0] == np.asarray(labels).astype(str))


def columns_and_problem(runner, settings):
    """The pipeline's outputs on its training rows, those rows, and their signs."""
    rows, labels = blobs()
    given = parsed(runner, labels, dense=rows)
    parts = parts_of(fit(runner, given, None, settings))
    code = parts.find(ClassCode)
    learned = Rows.join([shard.read() for shard in prepared(runner, given, settings).shards])
    signs = code.targets(range(code.columns))[learned.classes]
    return apply_parts(parts.scorers, Batch(features=learned.features)).outputs, learned.features, signs


@pytest.mark.parametrize("options", LEARNERS, ids=str)
@pytest.mark.parametrize("code", ["bch", "all-pairs"])
def test_each_learner_learns_dense_rows(runner, options, code):
    rows, labels = blobs()
    fitted = fit(runner, parsed(runner, labels, dense=rows), None, Settings(recipe="bch", code=code, **options))
    assert accuracy(model_of(fitted), *blobs(seed=1)) > 0.95


@pytest.mark.parametrize("options", LEARNERS, ids=str)
def test_each_learner_learns_text_on_a_cluster_and_is_saved(ecoc, scheduler, tmp_path, options):
    train, test = (write_tsv(tmp_path / f"{seed}.tsv", catalogue(12, 20, seed)) for seed in (0, 1))
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    arguments = "--recipe=bch", "--code=random", "--columns=70", "--scheduler", scheduler, "--json"
    run = json.loads(ecoc("train", train, "--test", test, "--out", tmp_path / "model", *flags, *arguments).stdout)
    assert run["test"]["top1"] > 0.85


@pytest.mark.parametrize("code", ["random", "all-pairs"])
@pytest.mark.parametrize(
    ("options", "alone"),
    [
        ({"learner": "hard-svm"}, HardMarginSVM()),
        ({"learner": "bound-minimiser", "dimension": 8}, BoundMinimiser(dimension=8)),
        ({"estimator": LogisticRegression()}, LogisticRegression()),
    ],
    ids=str,
)
def test_a_column_is_what_the_binary_classifier_learns(runner, options, alone, code):
    outputs, rows, signs = columns_and_problem(runner, Settings(recipe="bch", code=code, **options))
    for column in (0, signs.shape[1] - 1):
        kept = signs[:, column] != 0
        expected = alone.fit(rows[kept], signs[kept, column]).decision_function(rows)
        assert outputs[:, column] == approx(expected, abs=0.01)


@pytest.mark.parametrize("voting", [False, True])
def test_members_from_several_tasks_make_one_ensemble(runner, voting):
    settings = Settings(recipe="bch", code="random", learner="fisher-ensemble", members=23, dimension=5, voting=voting)
    outputs, rows, signs = columns_and_problem(runner, settings)
    members = fit_members(rows, signs, member_projections("gaussian", 40, 5, 0, range(23)))
    each = np.array([member.outputs(rows) for member in members])
    assert outputs == approx((np.sign(each) if voting else each).mean(axis=0), abs=1e-3)


def test_a_linear_estimator_is_saved_without_pickle(runner, tmp_path):
    labels, texts = zip(*catalogue(10, 8))
    settings = Settings(recipe="bch", estimator=LogisticRegression(C=10))
    save(runner, fit(runner, parsed(runner, labels, text=texts), None, settings), str(tmp_path / "m"), ReadOptions())
    assert accuracy(load(tmp_path / "m"), texts, labels) > 0.95


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier(), GaussianNB()])
def test_any_other_estimator_predicts_but_is_neither_saved_nor_loaded(runner, tmp_path, estimator, monkeypatch):
    rows, labels = blobs()
    fitted = fit(runner, parsed(runner, labels, dense=rows), None, Settings(recipe="bch", estimator=estimator))
    assert accuracy(model_of(fitted), *blobs(seed=1)) > 0.9
    parts = parts_of(fitted)
    with pytest.raises(InputError, match="only pickle"):
        folder.write_model(str(tmp_path / "refused"), parts, {})
    with monkeypatch.context() as patch:
        patch.setattr(EstimatorScorer, "storable", True)
        folder.write_model(str(tmp_path / "forced"), parts, {})
    with pytest.raises(InputError, match="holds a pickle"):
        load(tmp_path / "forced")


def test_an_estimator_that_refuses_its_rows_is_named(runner):
    labels, texts = zip(*catalogue(4, 5))
    with pytest.raises(InputError, match="GaussianNB could not learn"):
        fit(runner, parsed(runner, labels, text=texts), None, Settings(recipe="bch", estimator=GaussianNB()))


@pytest.mark.parametrize(("options", "noted"), [({"learner": "fisher"}, True), ({"estimator": GaussianNB()}, False)])
def test_weights_are_used_or_said_to_be_ignored(runner, options, noted):
    rows, labels = np.tile(blobs(classes=1)[0], (2, 1)), np.repeat([0, 1], 20)
    given = parsed(runner, labels, dense=rows, weights=1 + 999 * labels)
    model = model_of(fit(runner, given, given, Settings(recipe="bch", **options)))
    assert any("no row weights" in note for note in runner.notes) == noted
    assert noted or accuracy(model, rows, np.ones(40, int)) == 1


def test_columns_that_are_not_separable_stop_the_run(runner):
    rows, labels = blobs(features=1)
    with pytest.raises(InputError, match="not separable"):
        fit(runner, parsed(runner, labels, dense=rows), None, Settings(recipe="bch", learner="hard-svm"))


@pytest.mark.parametrize("options", [*LEARNERS, {"estimator": GaussianNB()}], ids=str)
def test_rows_that_will_not_fit_are_refused_before_any_training(runner, options, monkeypatch):
    rows, labels = blobs()
    settings = Settings(recipe="bch", **options)
    data = prepared(runner, parsed(runner, labels, sparse=sp.csr_array(rows)), settings)
    monkeypatch.setattr(room, "_room", lambda limit, threads: 50_000)
    with pytest.raises(InputError, match=r"\d+ rows, all of which .* holds in memory, need about"):
        recipe.WholeDataRecipe(settings, dense_rows=False).fit(runner, data)
    assert not {"assign", "train"} & set(runner.stages())

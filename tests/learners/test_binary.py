"""One contract for all the scikit-learn classifiers."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from dask_ecoc.errors import InputError
from dask_ecoc.learners import (
    BoundMinimiser,
    CompressiveFisher,
    FisherEnsemble,
    HardMarginSVM,
    KernelFisher,
    NotSeparableError,
)

LEARNERS = [
    BoundMinimiser(dimension=8),
    CompressiveFisher(random_state=0),
    FisherEnsemble(members=5, random_state=0),
    FisherEnsemble(members=5, voting=True, random_state=0),
    HardMarginSVM(),
    KernelFisher(random_state=0),
]


def caused_by_overlap(error):
    return error is not None and (isinstance(error, NotSeparableError) or caused_by_overlap(error.__cause__))


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_scikit_learns_checks_pass_unless_their_classes_overlap(learner):
    results = check_estimator(learner, on_fail=None, on_skip=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert {name: error for name, error in failed.items() if not caused_by_overlap(error)} == {}


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_named_classes_are_learned_alike_from_sparse_and_dense_rows(learner):
    random = np.random.default_rng(0)
    labels = random.choice(["cat", "dog"], 400)
    rows = random.standard_normal((400, 20)) + np.where(labels == "dog", 1.5, -1.5)[:, None]
    dense = clone(learner).fit(rows[:200], labels[:200])
    sparse = clone(learner).fit(sp.csr_array(rows[:200]), labels[:200])
    assert dense.score(rows[200:], labels[200:]) > 0.95
    expected = dense.decision_function(rows[200:])
    np.testing.assert_allclose(sparse.decision_function(sp.csr_matrix(rows[200:])), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("learner", [HardMarginSVM(), KernelFisher(), CompressiveFisher(dimension=10**6)], ids=repr)
def test_what_cannot_fit_in_memory_is_refused_before_starting(learner):
    with pytest.raises(InputError, match=r"needs about .* GB for 1,000,000 rows"):
        learner.fit(sp.eye_array(10**6, format="csr"), np.arange(10**6) % 2)


@pytest.mark.parametrize(
    "learner",
    [
        BoundMinimiser(dimension=1),
        BoundMinimiser(dimension=[]),
        CompressiveFisher(dimension=2.5),
        CompressiveFisher(projection="uniform"),
        FisherEnsemble(members=0),
        KernelFisher(gamma=-1),
    ],
    ids=repr,
)
def test_bad_options_are_refused_by_name(learner):
    with pytest.raises(InputError, match=r"dimension|projection|members|gamma"):
        learner.fit(np.eye(4), [0, 0, 1, 1])


def test_the_package_alone_does_not_import_scikit_learn():
    code = "import sys, dask_ecoc.learners.discriminants; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

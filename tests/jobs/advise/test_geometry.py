import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx
from sklearn.linear_model import Ridge

from dask_ecoc.errors import InputError
from dask_ecoc.jobs.advise.geometry import _gram, _ridge, survey
from dask_ecoc.projection import Projection

PROJECTIONS = [Projection(kind="gaussian", features=200, dimension=each, seed=0) for each in (8, 32, 128)]


def samples(form=np.asarray, offset=0.0):
    random = np.random.default_rng(0)
    classes = np.arange(1200) % 40
    rows = random.standard_normal((40, 200))[classes] + random.standard_normal((1200, 200)) + offset
    return (form(rows[:800]), classes[:800]), (form(rows[800:]), classes[800:])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_predicted_flips_match_measured_ones(form):
    found = survey(*samples(form), PROJECTIONS, 0)
    assert found.predicted_flips == approx(found.measured_flips, abs=0.02)
    assert found.predicted_flips[0] > found.predicted_flips[2] + 0.15
    variances = np.linalg.eigvalsh(np.cov(samples()[0][0].T))
    assert found.effective_dimension == approx(variances.sum() / variances.max(), rel=1e-3)
    assert found.column_error < 0.05 and 0 < found.margins[0] < found.margins[-1] < 1


def test_an_offset_changes_nothing():
    plain, moved = (survey(*samples(offset=offset), PROJECTIONS, 0) for offset in (0, 100))
    assert moved.margins == approx(plain.margins)
    assert moved.measured_flips == approx(plain.measured_flips, abs=1e-3)


def test_identical_rows_are_refused():
    same = np.ones((10, 200)), np.arange(10)
    with pytest.raises(InputError, match="same features"):
        survey(same, same, PROJECTIONS, 0)


@pytest.mark.parametrize(("form", "count"), [(np.asarray, 800), (np.asarray, 100), (sp.csr_array, 100)])
def test_the_columns_are_ridge_regressions(form, count):
    rows = samples(offset=1.0)[0][0][:count]
    targets, mean = np.random.default_rng(0).choice([-1.0, 1.0], (count, 3)), rows.mean(axis=0)
    weights = _ridge(form(rows), mean, _gram(form(rows), mean), targets, ridge=7.0)
    assert weights == approx(Ridge(alpha=7.0).fit(rows, targets).coef_.T)

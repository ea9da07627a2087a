import numpy as np
import pytest
from dask_ecoc.recipes.shared.examples import Rivals, gather_examples
from scipy.optimize import minimize

from dask_ecoc.dataset.shards import Rows, write_shards
from dask_ecoc.recipes.grouped.experts import train_experts
from dask_ecoc.recipes.shared import examples
from dask_ecoc.storage.work import Work
from tests.matrices import profiles_of, random_rows


@pytest.mark.parametrize("seed", range(3))
def test_an_expert_is_near_the_svm_in_which_other_features_are_each_rows_own(seed):
    rng = np.random.default_rng(seed)
    rows, owners, importance = random_rows(rng, 31, 200, 0.05)[1:], np.arange(30) % 5, 0.5 + rng.random(30, "f4")
    profiles, (places, chosen) = profiles_of(rows, owners, 5), np.divmod(np.arange(150), 30)
    signs = np.where(owners[chosen] == places, 1, -1).astype(np.float32)
    weights = train_experts(profiles, rows, places, chosen, signs * importance[chosen])
    for c in range(5):
        entries = slice(profiles.starts[c], profiles.starts[c + 1])
        known = rows.toarray()[:, profiles.features[entries]].astype(float)
        x, y = np.hstack([known, np.diag(np.sqrt(np.maximum(1 - (known**2).sum(axis=1), 0)))]), signs[places == c]

        def loss(w, x=x, y=y):
            short = np.maximum(1 - y * (x @ w - 1), 0)
            return w @ w / 2 + importance @ short**2, w - 2 * (importance * short * y) @ x

        best = minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
        np.testing.assert_allclose(weights[entries], best[: known.shape[1]], atol=0.02)


def test_a_huge_class_gives_only_its_first_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "MOST_OWN_ROWS", 3)
    monkeypatch.setattr(examples, "MOST_RIVAL_ROWS", 1)
    work, features = Work(f"file://{tmp_path}"), random_rows(np.random.default_rng(0), 4, 20)
    (shard,) = write_shards(work, [Rows(features, np.int32([2, 0, 2, 1]), np.float32([1, 2, 3, 4]))])
    source = Rivals(shard, (work.write_fields(classes=np.int32([[-1], [2], [0], [2]])),))
    rows, owners, chosen, signs = gather_examples([source, source], np.int32([2]), 3)
    assert (owners.tolist(), signs.tolist()) == ([0, 0, 0, 0], [1, -2, 3, 1])
    np.testing.assert_array_equal(rows[chosen].toarray(), features[[0, 1, 2, 0]].toarray())

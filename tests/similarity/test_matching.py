import numpy as np
import pytest
import scipy.sparse as sp

from dask_ecoc.similarity import matching
from dask_ecoc.similarity.profiles import CENTROID, EXPERT, PEAK
from tests.matrices import profiles_of, random_rows

WIDTH, PARTS = 900, 2


def spread(rows, step):
    return sp.csr_array((rows.data, rows.indices * step, rows.indptr), shape=(rows.shape[0], WIDTH * step))


def slow_match(part, tables):
    has = tables[PEAK] > 0
    shares = [part[has] @ part[has], np.count_nonzero(part[has]) / max(np.count_nonzero(part), 1), part @ part]
    return [part @ tables[kind] for kind in (CENTROID, PEAK, EXPERT)] + shares if has.any() else [0] * 6


@pytest.mark.parametrize("quantise", [False, True])
@pytest.mark.parametrize("step", [1, 1024], ids=["own buckets", "shared buckets"])
def test_short_and_long_profiles_give_the_plain_sums(quantise, step):
    rng = np.random.default_rng(0)
    owners = np.repeat(np.arange(6), [1, 2, 3, 30, 40, 1])
    profiles = profiles_of(spread(random_rows(rng, len(owners), WIDTH, 0.03), step), owners, 7, quantise=quantise)
    profiles.set_column(EXPERT, rng.normal(size=len(profiles.features)).astype(np.float32))
    lengths = np.diff(profiles.starts)
    assert lengths[0] == lengths[6] == 0 and 0 < lengths[2] < 200 and lengths[3] > 500

    dense = random_rows(rng, 20 * PARTS, WIDTH, 0.06).toarray() * (np.arange(WIDTH) % PARTS == np.c_[:40] % PARTS)
    listed = np.int32([rng.permutation(7)[:5] for _ in range(20)])
    found = matching.match(profiles, spread(sp.csr_array(dense), step), listed)

    tables = np.stack([profiles.column(kind)[:, ::step].toarray() for kind in (CENTROID, PEAK, EXPERT)], axis=1)
    expected = [
        [np.ravel([slow_match(part, tables[c]) for part in row]) for c in classes]
        for row, classes in zip(dense.reshape(20, PARTS, WIDTH), listed)
    ]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    alone = matching.match(profiles, spread(sp.csr_array(dense[-PARTS:]), step), listed[-1:])
    np.testing.assert_array_equal(alone, found[-1:])

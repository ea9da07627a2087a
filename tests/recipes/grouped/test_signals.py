import numpy as np
import pytest

from dask_ecoc.model.ranker import joined_signals
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.scoring.signals import CHANNELS, Channels, ProfileSignals
from dask_ecoc.similarity.profiles import CENTROID, EXPERT, PEAK
from tests.matrices import profiles_of, random_rows


@pytest.mark.parametrize("seed", range(3))
def test_signals_match_their_slow_twin(seed):
    rng = np.random.default_rng(seed)
    profiles = profiles_of(random_rows(rng, 60, 50), np.arange(60) % 19, 20, most=15, quantise=bool(seed))
    profiles.set_column(EXPERT, rng.standard_normal(len(profiles.features), "f4"))
    rows, channel_of = random_rows(rng, 9, 50), rng.integers(CHANNELS, size=50, dtype=np.uint8)
    batch = Batch(features=rows, classes=rng.integers(19, size=(9, 6), dtype=np.int32), scores=rng.random((9, 6), "f4"))
    signals = joined_signals(
        apply_parts([Channels(channel_of), ProfileSignals(**vars(profiles))], batch).signals
    ).values
    tables = [profiles.column(column).toarray() for column in (CENTROID, PEAK, EXPERT)]
    for (row, place), c in np.ndenumerate(batch.classes):
        expected, has = [], tables[PEAK][c] > 0
        for x in rows.toarray()[row] * (channel_of == np.arange(CHANNELS)[:, None]):
            share = np.count_nonzero(x * has) / max(np.count_nonzero(x), 1)
            expected += [*(x @ table[c] for table in tables), x**2 @ has, share, x @ x]
        centroid, peak, expert, covered = np.reshape(expected, (CHANNELS, -1)).sum(axis=0)[:4]
        expected += [batch.scores[row, place], np.log(profiles.sizes[c]), np.log1p(rows[[row]].nnz)]
        expected += [peak / (covered + 0.05), centroid / (peak + 0.05), expert / (peak + 0.05)]
        np.testing.assert_allclose(signals[row, place], expected, atol=1e-5)

import numpy as np
import pytest

from dask_ecoc.learners.sgd import ColumnBlock
from dask_ecoc.model.kinds import load_part
from dask_ecoc.recipes.grouped.segments import make_scorer
from dask_ecoc.recipes.shared.weights import save_block
from dask_ecoc.storage.work import Work


@pytest.mark.parametrize(("quantise", "tolerance"), [(False, 1e-6), (True, 1 / 127)])
def test_a_scorer_has_the_segments_weights_side_by_side(tmp_path, quantise, tolerance):
    work, rng = Work(f"file://{tmp_path}"), np.random.default_rng(0)
    blocks = [ColumnBlock.empty(20, 64) for _ in range(3)]
    for number, block in enumerate(blocks):
        block.weights[:] = rng.normal(size=(20, 64)) * rng.lognormal(size=(20, 1))
        block.weights[[number, 19]] = 0
    expected = np.hstack([block.weights for block in blocks])
    scorer = load_part(make_scorer(work, [save_block(work, block, quantise) for block in blocks]))
    errors = np.abs(scorer.weights[0] * scorer.scales[0][:, None] - expected)
    assert (errors <= tolerance * np.abs(expected).max(axis=1, keepdims=True)).all()
    assert (scorer.weights.dtype == np.int8) == quantise and not scorer.biases.any()

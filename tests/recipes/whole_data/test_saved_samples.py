"""Models with the parts of compression and of the in-memory learners, as the first release saved them."""

import json
from pathlib import Path

import numpy as np
import pytest

from dask_ecoc import load
from dask_ecoc.parts import Batch, apply_parts
from dask_ecoc.readers.rows import rows_table

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize(("name", "expected"), json.loads((SAMPLES / "expected.json").read_text()).items())
def test_they_predict_as_they_did(name, expected):
    model = load(SAMPLES / name)
    assert model.predict(expected["rows"]).labels[:, 0].tolist() == ["a", "b", "c"]
    rows = rows_table(**{"text" if "text" in name else "dense": expected["rows"]})
    outputs = apply_parts(model._parts, Batch(rows)).outputs
    np.testing.assert_allclose(outputs, expected["outputs"], rtol=1e-3, atol=1e-3)

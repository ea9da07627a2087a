"""Read the samples that `tasks/freeze_samples.py` packed, and compare today's answers with theirs."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

ARCHIVES = Path(__file__).with_name("samples")
TOLERANCE = 1e-3  # other processors round sums differently


def samples(*kinds):
    """Names such as `0.1.0/models/dense`, for the samples of these kinds from every frozen release."""
    names = []
    for archive in sorted(ARCHIVES.glob("*.zip")):
        with zipfile.ZipFile(archive) as opened:
            folders = [Path(name).parent for name in opened.namelist() if name.endswith("/expected.json")]
        names += sorted(f"{archive.stem}/{folder}" for folder in folders if folder.parent.name in kinds)
    assert names, f"there are no samples of {kinds}"
    return names


def read_expected(folder):
    return json.loads((folder / "expected.json").read_text())


def as_rows(saved):
    """Rows of the type that the release was given."""
    if "frame" in saved:
        return pd.DataFrame(saved["frame"]).astype(dict.fromkeys(saved["categorical"], "category"))
    if "sparse" in saved:
        return sp.csr_array(np.array(saved["sparse"]))
    return np.array(saved["array"]) if "array" in saved else saved["text"]


def assert_same_ranking(labels, probabilities, expected):
    """Labels that are all but tied may change places, so pass a ranking of all classes."""
    saved = np.array(expected["probabilities"])
    np.testing.assert_allclose(np.array(probabilities)[:, : saved.shape[1]], saved, atol=TOLERANCE)
    for row, saved_labels in enumerate(expected["labels"]):
        by_label = dict(zip(labels[row], probabilities[row]))
        assert [by_label[label] for label in saved_labels] == pytest.approx(saved[row], abs=TOLERANCE)

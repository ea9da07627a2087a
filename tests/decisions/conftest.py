import numpy as np
import pytest

from tests.catalogue import catalogue, write_tsv
from tests.class_files import write_class_file


def partly_vague(rows_a_class, seed):
    """A third of the rows name only their family, so that their class is one of eight."""
    rng = np.random.default_rng(seed)
    rows = catalogue(64, rows_a_class, seed)
    return [(label, " ".join(text.split()[::2]) if rng.random() < 1 / 3 else text) for label, text in rows]


@pytest.fixture(scope="module")
def folder(ecoc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    write_tsv(folder / "test.tsv", partly_vague(10, seed=1))
    classes = write_class_file(folder / "classes.tsv", 64)
    train = write_tsv(folder / "train.tsv", partly_vague(60, seed=0))
    ecoc("train", train, "--classes", classes, "--out", folder / "model")
    return folder

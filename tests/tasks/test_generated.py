import numpy as np

from tasks import generated
from tests.readers.outcome import read_at


def test_documents_are_the_same_in_parquet_and_vowpal_wabbit(tmp_path, monkeypatch):
    monkeypatch.setattr(generated, "_TEST_DOCUMENTS", 30)
    monkeypatch.setattr(generated, "_FILE_DOCUMENTS", 200)
    tables, lines = (
        [read_at(path, 2**26) for path in generated.write_documents(tmp_path / str(vw), 0.0005, vw)]
        for vw in (False, True)
    )
    assert tables == lines
    train, test = tables
    labels = list(map(int, train.labels))
    assert (len(train.rows), len(test.rows)) == (542, 30)
    assert labels == sorted(labels) and set(labels) == set(range(1, 53))
    assert 270 < np.mean([len(row) for row in train.features]) < 340

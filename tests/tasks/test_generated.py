import numpy as np

from tasks import generated
from tests.readers.outcome import read_at


def test_documents_have_the_shape_of_odp(tmp_path, monkeypatch):
    monkeypatch.setattr(generated, "_TEST_DOCUMENTS", 30)
    monkeypatch.setattr(generated, "_FILE_DOCUMENTS", 200)
    train, test = (read_at(path, 2**26) for path in generated.write_documents(tmp_path, 0.0005))
    labels = list(map(int, train.labels))
    assert (len(train.rows), len(test.rows)) == (542, 30)
    assert labels == sorted(labels) and set(labels) == set(range(1, 53))
    assert 270 < np.mean([len(row) for row in train.features]) < 340

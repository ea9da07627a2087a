from pathlib import Path

import pyarrow.parquet as pq

from dask_ecoc.dataset.shards import Shard
from dask_ecoc.storage import files


def test_a_shard_of_every_released_format_opens():
    path = Path(__file__).with_name("samples") / "v1.parquet"
    assert pq.read_schema(path).metadata[b"format_version"] == b"1"
    file = files.File(files.absolute(path), path.stat().st_size, files.checksum([path.read_bytes()]))
    features, classes, weights = Shard(file, 2, 3).read()
    assert (features.toarray().tolist(), classes.tolist(), weights.tolist()) == (
        [[0, 0.5, 2], [0, 0, 0]],
        [7, 0],
        [1, 3],
    )

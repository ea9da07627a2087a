import json

import pyarrow as pa
import pyarrow.parquet as pq

import dask_ecoc
from tests.catalogue import write_tsv


class Project:
    """A folder with a manifest, its input and its store."""

    def __init__(self, folder, ecoc, scheduler=None):
        self.folder, self.store, self.data = folder, folder / "store", folder / "data"
        self._ecoc, self._scheduler = ecoc, scheduler
        self.data.mkdir(parents=True)

    def run(self, tables="[store]", exit_code=0):
        manifest = self.folder / "retrain.toml"
        manifest.write_text(f'train = "data"\nout = "store"\n{tables}\n')
        cluster = ["--scheduler", self._scheduler] if self._scheduler else []
        result = self._ecoc("run", manifest, "--json", *cluster, exit_code=exit_code)
        return json.loads(result.stdout)

    def add(self, name, rows):
        return write_tsv(self.data / name, rows)

    def add_with_ids(self, name, rows, ids):
        lines = [f"{each}\t{label}\t{text}\n" for each, (label, text) in zip(ids, rows)]
        (self.data / name).write_text("id\tlabel\ttext\n" + "".join(lines))

    def versions(self):
        return json.loads(self._ecoc("versions", self.store, "--json").stdout)

    def classes(self):
        return set(dask_ecoc.load(self.store).classes)

    def accuracy(self, rows):
        labels, texts = zip(*rows)
        return (dask_ecoc.load(self.store).predict(list(texts), top=1).labels[:, 0] == labels).mean()

    def held_back(self, version):
        """The texts that a version keeps to judge with."""
        paths = self.store.glob(f"versions/{version:04d}-*/rows/held-*.parquet")
        return set(pa.concat_tables(map(pq.read_table, paths))["text"].to_pylist())


def shifted(rows):
    """Every class gets the label of the next one."""
    labels = sorted({label for label, _ in rows})
    following = dict(zip(labels, labels[1:] + labels[:1]))
    return [(following[label], text) for label, text in rows]

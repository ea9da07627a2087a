"""Five weeks of a coding service: a store on an object store, a cluster that trains it, and a server that follows."""

import json
import re
import time
from itertools import count

import fsspec
import pytest
from distributed import LocalCluster

from tests.catalogue import aliases, catalogue
from tests.retraining.project import shifted
from tests.serving.server import served

MANIFEST = """
train = "labelled"
out = "store"

[input]
latest_by_id = true
rename = "rename.csv"

[cluster]
scheduler = "{scheduler}"

[store]
"""
MERGED = {"c00010": "merged", "c00011": "merged", "c00012": "merged"}


class Service:
    def __init__(self, url, ecoc, server):
        self.url, self.ecoc, self.server = url, ecoc, server
        self._ids = count()

    def write(self, name, text):
        with fsspec.open(f"{self.url}/{name}", "w") as file:
            file.write(text)

    def export(self, name, rows, ids=None):
        """Write labelled rows, with new ids unless they are given, and give the ids."""
        ids = ids or [next(self._ids) for _ in rows]
        lines = [f"{each}\t{label}\t{text}\n" for each, (label, text) in zip(ids, rows)]
        self.write(f"labelled/{name}.tsv", "id\tlabel\ttext\n" + "".join(lines))
        return ids

    def run(self, exit_code=0):
        """Do what the schedule does, and wait for the server to follow."""
        summary = json.loads(self.ecoc("run", f"{self.url}/retrain.toml", "--json", exit_code=exit_code).stdout)
        self.await_version(summary["current"])
        return summary

    def await_version(self, number):
        deadline = time.monotonic() + 120
        while self.server.health.get("version") != number:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    def answers(self, rows):
        status, body = self.server.ask("POST", "/predict", {"instances": [text for _, text in rows], "top": 1})
        assert status == 200
        return [each["labels"][0] for each in body["predictions"]]

    def drift(self, rows):
        """Answer rows as a batch and over HTTP, and give whether each way says that they have drifted."""
        self.write("new.tsv", "text\n" + "".join(f"{text}\n" for _, text in rows))
        store, new, out = (f"{self.url}/{name}" for name in ("store", "new.tsv", "answers.csv"))
        batch = json.loads(self.ecoc("predict", store, new, "--out", out, "--target-precision", 0.9, "--json").stdout)
        assert (batch["rows"], batch["accepted"] < 0.5) == (len(rows), batch["drifted"])
        self.answers(rows)
        gauge = re.search(r"^ecoc_drifted (.*)", self.server.ask("GET", "/metrics")[1], re.MULTILINE)
        return batch["drifted"], float(gauge[1]) == 1

    def accuracy(self, rows):
        return sum(answer == label for answer, (label, _) in zip(self.answers(rows), rows)) / len(rows)


@pytest.fixture
def service(s3_url, ecoc):
    """The cluster is its own, since workers learn of the object store from the environment that they start in."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, served(f"{s3_url}/store") as server:
        service = Service(s3_url, ecoc, server)
        service.write("retrain.toml", MANIFEST.format(scheduler=cluster.scheduler_address))
        service.write("rename.csv", "old,new\n")
        yield service


def merged(rows):
    return [(MERGED.get(label, label), text) for label, text in rows]


def test_five_weeks(service):
    mistaken = catalogue(40, 1, seed=9)
    mistaken_ids = service.export("week-0-batch", shifted(mistaken))
    service.export("week-0", catalogue(60, 30))
    assert service.run()["version"] == 1

    # Week 1: new classes.
    service.export("week-1", catalogue(63, 3, seed=1) + catalogue(range(60, 63), 15, seed=2))
    summary = service.run()
    assert (summary["result"], summary["start"]) == ("promoted", "warm")
    assert not any("no new rows" in note for note in summary["notes"])
    assert service.accuracy(catalogue(range(60, 63), 10, seed=10)) > 0.9

    # Week 2: forty corrections, as one more file.
    before = service.accuracy(mistaken)
    service.export("week-2", mistaken, mistaken_ids)
    assert service.run()["result"] == "promoted"
    assert before < service.accuracy(mistaken) == 1

    # Week 3: three codes become one. The code list says so, and the new rows have the new code.
    service.write("rename.csv", "old,new\n" + "".join(f"{old},{new}\n" for old, new in MERGED.items()))
    service.export("week-3", merged(catalogue(63, 3, seed=3)))
    summary = service.run()
    assert (summary["result"], summary["lost_classes"]) == ("promoted", 0)
    assert set(service.answers(catalogue(range(10, 13), 10, seed=10))) == {"merged"}
    good = summary["current"]

    # Week 4: a full export whose labels have slipped by a class. It changes nothing for callers.
    ids = range(40, 40 + 60 * 30)
    service.export("week-4", shifted(catalogue(60, 30)), ids)
    assert service.run(exit_code=4)["current"] == good
    assert service.accuracy(merged(catalogue(63, 3, seed=10))) > 0.95

    # The mended export moves a range of products to another code, as is meant. That takes the one step by hand.
    moved = {f"c{number:05d}": "c00059" for number in range(40, 59)}
    service.export("week-4", [(moved.get(label, label), text) for label, text in catalogue(60, 30)], ids)
    summary = service.run(exit_code=4)
    assert summary["current"] == good
    service.ecoc(*summary["message"].split("`")[-2].split()[1:])
    service.await_version(summary["version"])
    assert service.accuracy([("c00059", text) for _, text in catalogue(range(40, 59), 5, seed=10)]) > 0.5
    assert service.run()["result"] == "unchanged"

    # Week 5: callers send rows of another kind. The batch job and the server both say so, and only then.
    usual = catalogue(40, 25, seed=11)
    assert service.drift(usual) == (False, False)
    assert service.drift(aliases(100, 10)) == (True, True)
    assert service.drift(usual) == (False, False)

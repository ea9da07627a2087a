"""What one request, or many slow ones, can take of a real server."""

import json
import re
import resource
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp

import dask_ecoc
from dask_ecoc import ECOCClassifier
from dask_ecoc.serving.connections import MAX_CONNECTIONS
from dask_ecoc.serving.messages import MAX_BODY_BYTES
from tests.catalogue import catalogue
from tests.serving.server import served

HEAD = b"POST /predict HTTP/1.1\r\nhost: here\r\n"
MOST_MB = 300


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    labels, texts = map(list, zip(*catalogue(30, 10)))
    numbers = np.unique(labels, return_inverse=True)[1]
    rows = {
        "text": texts,
        "dense": np.random.default_rng(0).normal(size=(300, 30)) / 3 + np.eye(30)[numbers],
        "sparse": sp.csr_array(np.eye(30, 2000)[numbers]),
        "table": pd.DataFrame({"Title": texts, "size": numbers / 2, "shop": pd.Categorical(labels)}),
    }
    for name, some in rows.items():
        ECOCClassifier().fit(some, labels).save(folder / name)
    return folder


def peak_mb(server):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) // 1000


def body_of(instances):
    return json.dumps({"instances": instances}, ensure_ascii=False, separators=(",", ":")).encode()


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=120)


REQUESTS = {
    "numbers as strings": ("text", lambda: body_of([["0.1234"] * 768] * 1000), 400),
    "a long text": ("text", lambda: body_of(["窗装双创" * 400_000]), 200),
    "deep nesting": ("text", lambda: b'{"instances":[' + b"[" * 4_000_000 + b"]" * 4_000_000 + b"]}", 400),
    "tiny instances": ("text", lambda: body_of([{}] * 3_000_000), 400),
    "tiny values": ("table", lambda: body_of([{"title": "a", "size": 1, "shop": [[]] * 3000}] * 1000), 400),
    "unread keys": ("table", lambda: body_of([{"title": "a", "size": 1, "shop": "b", "x": [{}] * 3000}] * 1000), 200),
    "other keys in each row": (
        "dense",
        lambda: body_of([{f"{m}.{n}": 1 for n in range(30)} for m in range(1000)]),
        400,
    ),
    "one wide row": ("dense", lambda: body_of([{"v": [0] * 1_000_000}, *[{"v": None}] * 999]), 400),
    "sparse rows": ("sparse", lambda: body_of([{"indices": list(range(1500)), "values": [1] * 1500}] * 1000), 200),
}


@pytest.fixture(scope="module")
def server_of(models):
    """Gives the one server of a model. Its `idle_mb` is its peak before any question."""

    @cache
    def start(model):
        server = servers.enter_context(served(models / model))
        assert server.health["status"] == "ok"
        server.idle_mb = peak_mb(server)
        return server

    with ExitStack() as servers:
        yield start


@pytest.mark.parametrize("name", REQUESTS)
def test_one_request_takes_little_memory(server_of, name):
    model, body, status = REQUESTS[name]
    server = server_of(model)
    assert server.ask("POST", "/predict", body())[0] == status
    assert peak_mb(server) - server.idle_mb < MOST_MB


@pytest.mark.parametrize(
    ("model", "instances"),
    [
        ("dense", [[1, *[0] * 28, None], [0.5] * 30]),
        ("sparse", [{"indices": [3, 7], "values": [1, 0.5]}, {"Indices": [], "Values": []}]),
        (
            "table",
            [{"title": "pan", "SIZE": 2, "shop": "c00004", "x": {"y": [[]]}}, {"Title": 7, "size": None, "shop": None}],
        ),
    ],
)
def test_instances_read_one_at_a_time_get_the_models_answers(models, server_of, model, instances):
    labels, probabilities = dask_ecoc.load(models / model).predict(instances)
    predictions = server_of(model).ask("POST", "/predict", body_of(instances))[1]["predictions"]
    assert [each["labels"] for each in predictions] == labels.tolist()
    assert [each["probabilities"] for each in predictions] == pytest.approx(probabilities)


def test_stalled_clients_hold_little_and_are_dropped(models):
    upload = HEAD + b"content-length: %d\r\n\r\n" % MAX_BODY_BYTES + b" " * (MAX_BODY_BYTES - 1)
    chunked = HEAD + b"transfer-encoding: chunked\r\n\r\n" + b"1\r\n \r\n" * 1000

    def reply_to(start):
        with connect(server) as client:
            client.sendall(start)
            return client.recv(12)

    with served(models / "text") as server, ThreadPoolExecutor(60) as pool:
        assert server.health["status"] == "ok"
        before = peak_mb(server)
        heads = pool.map(reply_to, [b"", HEAD])
        bodies = [pool.submit(reply_to, start) for start in [chunked, *[upload] * 48]]
        next(as_completed(bodies))
        for instances in ["a pan"], ["a pan " * 100] * 1000:
            assert server.ask("POST", "/predict", body_of(instances))[0] == 200
        assert not all(each.done() for each in bodies)
        assert {each.result() for each in bodies} == {b"HTTP/1.1 408"}
        assert set(heads) == {b""}
        assert peak_mb(server) - before < MOST_MB


def test_idle_connections_make_way_for_a_new_one(models):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MAX_CONNECTIONS), hard))
    with served(models / "text") as server, ExitStack() as clients:
        for _ in range(MAX_CONNECTIONS + 100):
            clients.enter_context(connect(server))
        assert server.health["status"] == "ok"
        assert len(psutil.Process(server.process.pid).net_connections()) <= MAX_CONNECTIONS + 1  # with the listener

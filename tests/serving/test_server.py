"""A real server, following a real store."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import dask_ecoc
from dask_ecoc import ECOCClassifier
from dask_ecoc.model.store_state import create_store
from dask_ecoc.serving.messages import MAX_BODY_BYTES, MAX_INSTANCES
from dask_ecoc.storage.documents import DocumentFolder
from tests.catalogue import catalogue, class_words
from tests.class_files import write_class_file
from tests.faults.processes import wait_until
from tests.retraining.project import Project
from tests.serving.server import served

LABELS, TEXTS = map(list, zip(*catalogue(30, 1, seed=9)))


@pytest.fixture(scope="module")
def project(ecoc, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("served"), ecoc)
    project.add("a.tsv", catalogue(30, 30))
    project.run()
    return project


@pytest.fixture(scope="module")
def server(project):
    with socket.socket() as stalled:  # which must not keep it from stopping
        with served(project.store) as server:
            yield server
            stalled.connect(("127.0.0.1", server.port))
            stalled.sendall(b"POST /predict HTTP/1.1\r\nhost: here\r\ncontent-length: 100\r\n\r\n{")
            assert server.health["status"] == "ok"
        assert stalled.recv(12) == b"HTTP/1.1 503"


def test_it_listens_on_loopback_only(server):
    listening = [each for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]


def test_answers_are_the_models_whatever_else_is_asked_meanwhile(server, project):
    model = dask_ecoc.load(project.store)
    labels, probabilities = model.predict(TEXTS, top=3)
    bodies = [{"instances": [text], "top": 1 + n % 3} for n, text in enumerate(TEXTS)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda body: server.ask("POST", "/predict", body)[1], bodies))
    for n, answer in enumerate(answers):
        expected = {
            "labels": labels[n, : 1 + n % 3].tolist(),
            "probabilities": pytest.approx(probabilities[n, : 1 + n % 3]),
        }
        assert answer == {"version": model.version, "predictions": [expected]}
    _, answer = server.ask(
        "POST", "/predict", {"instances": [{"Text": each} for each in TEXTS], "target_precision": 0.9}
    )
    assert sum(row["answer"] == label and row["accepted"] for row, label in zip(answer["predictions"], LABELS)) > 25
    assert server.ask("POST", "/predict", {"instances": []})[1]["predictions"] == []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "Invalid JSON"),
        (b"\xff", 400, "Invalid JSON"),
        (b"[" * 5000, 400, "Invalid JSON"),
        (b'["a"]', 400, '{"instances"'),
        ({}, 400, "instances: Field required"),
        ({"instances": "a"}, 400, "instances: Input should be"),
        ({"instances": ["a", 5]}, 400, "instances[1] must be"),
        ({"instances": ["a", [1]]}, 400, "must all be"),
        ({"instances": [[1, 2]]}, 400, "trained on rows with text"),
        ({"instances": [{"title": "a"}]}, 400, "no key 'text'"),
        ({"instances": [{"text": {"a": 1}}]}, 400, "cannot be read"),
        ({"instances": ["a"], "top": 0}, 400, "top: "),
        ({"instances": ["a"], "topp": 1}, 400, "topp: "),
        ({"instances": ["a"] * (MAX_INSTANCES + 1)}, 400, "at most 1000"),
        (b'{"instances": ["a",]}', 400, "Invalid JSON in instances[1]"),
        (b'{"instances": ["a"}', 400, "Invalid JSON"),
        (b'{"instances": ["a"], "instances": []}', 400, "given twice"),
        ({"instances": ["a"], "among": []}, 400, "no label is allowed"),
        ({"instances": ["a"], "without": [[]]}, 400, "without: "),
        ({"instances": ["a"], "among": ["a"] * 60_000}, 400, "at most 200,000 bytes"),
        ({"instances": ["a"], "names": True}, 400, "class file"),
        ({"instances": ["a"], "min_probability": 0.5, "target_precision": 0.9}, 400, "cannot go with"),
        (b'{"instances": [[1, 2], unread]}', 400, "instances[0] has 2 numbers"),
        (b'{"instances": [["1"], unread]}', 400, "instances[0] must be"),
    ],
    ids=range(24),
)
def test_a_bad_request_is_told_why(server, body, status, cause):
    given, answer = server.ask("POST", "/predict", body)
    assert (given, cause in answer["error"]) == (status, True), answer


def test_json_may_be_written_in_any_way(server, project):
    texts = [f'{TEXTS[0]} "], [', f"{TEXTS[1]} \\", f'{{"{TEXTS[2]}\\": é']
    expected = dask_ecoc.load(project.store).predict(texts, top=1)[1]
    question = {"top": 1, "instances": texts, "target_precision": None}
    body = json.dumps(question, indent=1000, ensure_ascii=False).encode("utf-8-sig")
    for sent in question, body, (body[n : n + 3] for n in range(0, len(body), 3)):
        predictions = server.ask("POST", "/predict", sent)[1]["predictions"]
        assert [each["probabilities"] for each in predictions] == pytest.approx(expected)


def test_allowed_labels_and_a_least_probability(server):
    question = {"among": [*LABELS[:3], "instances", "["], "without": LABELS[1:2], "instances": [TEXTS[0], "nurse"]}
    answer = server.ask("POST", "/predict", question)[1]
    assert answer["predictions"][0]["labels"] == [LABELS[0], LABELS[2]]
    assert "lacks 2 listed labels" in answer["note"]
    sure, unsure = server.ask("POST", "/predict", {"instances": [TEXTS[0], "nurse"], "min_probability": 0.6})[1][
        "predictions"
    ]
    assert (len(sure["labels"]), unsure) == (10, {"labels": [], "probabilities": []})


def test_names_and_ancestors(tmp_path):
    labels, texts = zip(*catalogue(16, 20))
    ECOCClassifier(classes=write_class_file(tmp_path / "a.tsv", 16)).fit(texts, labels).save(tmp_path / "model")
    with served(tmp_path / "model") as server:
        question = {"instances": TEXTS[:1], "top": 1, "names": True, "target_precision": 0.5}
        (prediction,) = server.ask("POST", "/predict", question)[1]["predictions"]
    name = class_words(0)[0]
    assert prediction.items() >= {"names": [name], "accepted": True, "answer": "c00000", "answer_name": name}.items()


def test_metrics_show_drift_over_recent_rows(server):
    def after(texts):
        server.ask("POST", "/predict", {"instances": (texts * MAX_INSTANCES)[:MAX_INSTANCES]})
        families = text_string_to_metric_families(server.ask("GET", "/metrics")[1])
        return {family.name: family.samples[0].value for family in families}

    strange, usual = after(["senior welder", "night nurse"]), after(TEXTS)
    assert (strange["ecoc_drifted"], usual["ecoc_drifted"]) == (1, 0)
    assert strange["ecoc_accepted"] < 0.1 < 0.9 < usual["ecoc_accepted"]
    assert (
        strange["ecoc_confidence"]
        < 0.5
        < usual["ecoc_confidence"]
        == pytest.approx(usual["ecoc_usual_confidence"], abs=0.1)
    )


def test_a_large_body_is_refused_unread(server):
    status, answer = server.ask("POST", "/predict", headers={"content-length": str(MAX_BODY_BYTES + 1)})
    assert (status, "10,000,000 bytes" in answer["error"]) == (413, True)
    assert server.ask("POST", "/predict", iter([b" " * (MAX_BODY_BYTES + 1)]))[0] == 413


def test_the_other_routes(server):
    def rows():
        families = text_string_to_metric_families(server.ask("GET", "/metrics")[1])
        return next(family for family in families if family.name == "ecoc_rows").samples[0].value

    before = rows()
    server.ask("POST", "/predict", {"instances": TEXTS})
    assert rows() == before + len(TEXTS)
    description = server.ask("GET", "/openapi.json")[1]
    assert description["paths"].keys() == {"/predict", "/health", "/live", "/metrics"}
    assert description["components"]["schemas"]["Question"]["required"] == ["instances"]
    assert [server.ask("GET", path)[0] for path in ("/", "/predict")] == [404, 405]


def test_it_follows_the_store_and_fails_no_request(ecoc, server, project):
    stop, seen = threading.Event(), []

    def keep_asking():
        while not stop.wait(0.02):
            status, answer = server.ask("POST", "/predict", {"instances": TEXTS[:1], "top": 1})
            assert (status, answer["predictions"][0]["labels"]) == (200, LABELS[:1])
            seen.append(answer["version"])

    def reaches(version):
        start = time.monotonic()
        wait_until(lambda: seen[-1:] == [version] or asking.done())
        assert time.monotonic() - start < 10

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            project.add("b.tsv", catalogue(range(28, 34), 10, seed=1))
            project.run()
            reaches(2)
            ecoc("report", project.store)
            assert "What changed since version 1" in project.store.with_suffix(".html").read_text()
            ecoc("rollback", project.store)
            reaches(1)

            project.store.rename(away := project.folder / "away")
            wait_until(lambda: server.health["trouble"])
            away.rename(project.store)
            wait_until(lambda: not server.health["trouble"])

            project.add("c.tsv", catalogue(range(34, 36), 10))
            psutil.Process(server.process.pid).suspend()
            try:
                project.run()
                for path in project.store.glob("versions/000[13]-*/model/*.npy"):
                    path.write_bytes(b"damaged")
            finally:
                psutil.Process(server.process.pid).resume()
            wait_until(lambda: server.health["trouble"])
            assert "damaged" in server.health["trouble"]
            assert server.ask("POST", "/predict", {"instances": TEXTS})[1]["version"] == 1
            ecoc("rollback", project.store, 2)
            reaches(2)
        finally:
            stop.set()
        asking.result()


def test_it_waits_for_a_stores_first_version(ecoc, tmp_path):
    project = Project(tmp_path, ecoc)
    project.add("a.tsv", catalogue(30, 5))
    with served(project.store) as before_the_store:
        create_store(DocumentFolder(str(project.store)))
        with served(project.store) as before_the_version:
            servers = before_the_store, before_the_version
            for server in servers:
                assert [server.ask("GET", path)[0] for path in ("/live", "/health")] == [200, 503]
                assert server.health["status"] == "waiting"
                status, answer = server.ask("POST", "/predict", {"instances": TEXTS})
                assert (status, "no model yet" in answer["error"]) == (503, True)
            project.run()
            wait_until(lambda: all(server.ask("GET", "/health")[0] == 200 for server in servers))
            assert [server.ask("POST", "/predict", {"instances": TEXTS})[1]["version"] for server in servers] == [1, 1]


def test_a_port_in_use_and_a_folder_of_other_files(ecoc, server, project, tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "cannot listen" in ecoc("serve", project.store, "--port", server.port, exit_code=1).stderr
    assert "is not a model" in ecoc("serve", tmp_path, exit_code=2).stderr

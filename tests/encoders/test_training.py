"""Training with the real encoder."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

import dask_ecoc
from dask_ecoc import ECOCClassifier
from tests.catalogue import catalogue, write_tsv
from tests.encoders.models import MINI_LM, as_folder

WORDS = {
    "animal": ["dog", "cat", "horse", "cow", "sheep", "lion", "rabbit", "wolf", "zebra", "giraffe"],
    "fruit": ["apple", "pear", "plum", "grape", "cherry", "lemon", "peach", "melon", "banana", "mango"],
    "instrument": ["piano", "guitar", "drum", "flute", "harp", "cello", "trumpet", "organ", "violin", "saxophone"],
    "vehicle": ["car", "bus", "truck", "van", "tram", "taxi", "jeep", "tractor", "motorcycle", "limousine"],
}
FORMS = ["a {}", "I saw the {}", "this {} is nice", "where is my {}"]
TRAIN = [(label, form.format(word)) for label, words in WORDS.items() for word in words[:8] for form in FORMS]
UNSEEN = [(label, f"the {word}") for label, words in WORDS.items() for word in words[8:]]
LABELS, TEXTS = map(list, zip(*UNSEEN))


@pytest.fixture(scope="module")
def model(ecoc, scheduler, tmp_path_factory):
    """It is trained on a cluster, from an encoder's folder that is then removed."""
    folder = tmp_path_factory.mktemp("encoded")
    rows = write_tsv(folder / "train.tsv", TRAIN)
    ecoc("train", rows, "--encoder", as_folder(folder / "e"), "--scheduler", scheduler, "--out", folder / "model")
    shutil.rmtree(folder / "e")
    return folder / "model"


def test_words_that_training_never_saw(ecoc, model, tmp_path):
    assert dask_ecoc.load(model).predict(TEXTS).labels[:, 0].tolist() == LABELS
    assert json.loads(ecoc("evaluate", model, write_tsv(tmp_path / "a.tsv", UNSEEN), "--json").stdout)["top1"] == 1


def test_allowed_labels(model):
    labels = dask_ecoc.load(model).predict(TEXTS, without=["animal"]).labels
    assert "animal" not in labels and labels[2:, 0].tolist() == LABELS[2:]


def test_an_answer_does_not_depend_on_the_other_rows(ecoc, model, tmp_path):
    loaded = dask_ecoc.load(model)
    alone = np.concatenate([loaded.predict([text]).probabilities for text in TEXTS])
    rows = write_tsv(tmp_path / "a.tsv", (UNSEEN + TRAIN[:3]) * 100)
    ecoc("predict", model, rows, "--out", tmp_path / "a.jsonl")
    together = [json.loads(line)["probabilities"] for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert len(together) == 1100
    np.testing.assert_allclose(together[-11:-3], alone, atol=1e-3)


def test_an_empty_text_gets_no_confident_answer(model):
    assert dask_ecoc.load(model).predict([""]).probabilities.max() < 0.5


def test_prediction_needs_no_hub_and_other_models_no_extra(model):
    script = f"""
import sys, dask_ecoc, dask_ecoc.jobs.train
assert not {{"onnxruntime", "tokenizers"}} & set(sys.modules)
print(dask_ecoc.load({str(model)!r}).predict(["a zebra"]).labels[0, 0], "huggingface_hub" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["animal", "False"]


def test_classes_known_by_name_alone_in_the_estimator(tmp_path):
    (tmp_path / "c.csv").write_text("label,name\n" + "".join(f"{label},{label}\n" for label in WORDS))
    fitted = ECOCClassifier(classes=tmp_path / "c.csv", encoder=MINI_LM).fit([], [])
    assert np.mean(pickle.loads(pickle.dumps(fitted)).predict(TEXTS) == LABELS) >= 0.75


def test_a_second_run_resumes_and_embeddings_that_do_not_help_are_noted(ecoc, tmp_path):
    rows = write_tsv(tmp_path / "a.tsv", catalogue(30, 12))
    arguments = [rows, "--encoder", MINI_LM, "--keep-work", "--out", tmp_path / "m", "--json"]
    first, second = (json.loads(ecoc("train", *arguments, "--seed", seed).stdout) for seed in (0, 1))
    assert "the embeddings do not help" in first["notes"][0]
    assert first["stages"]["embed"]["reused"] == 0
    assert second["stages"]["embed"]["reused"] == second["stages"]["embed"]["tasks"]


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("label,x\na,1\nb,2\n", [], "encoder needs rows with text, but these have 1 numbers"),
        ("label,text\na,x\nb,y\n", ["--recipe", "bch"], "encoder applies to the grouped recipe only"),
        ("label,text\na,x\nb,y\n", ["--compress", 2], "without compression"),
        ("label,text\na,x\nb,y\n", ["--max-size", "50MB"], "the encoder alone takes"),
    ],
)
def test_refusals(ecoc, tmp_path, text, more, message):
    (tmp_path / "a.csv").write_text(text)
    assert (
        message
        in ecoc("train", tmp_path / "a.csv", "--encoder", MINI_LM, *more, "--out", tmp_path / "m", exit_code=2).stderr
    )


class NoSuchModel(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()


def test_a_model_that_the_hub_lacks(tmp_path):
    with HTTPServer(("127.0.0.1", 0), NoSuchModel) as hub:
        hub.paths = []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "no_proxy": "*"}
        arguments = ["train", write_tsv(tmp_path / "a.tsv", TRAIN), "--encoder", "no/such@v2", "--out", tmp_path / "m"]
        command = [sys.executable, "-m", "dask_ecoc", *arguments]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        hub.shutdown()
    assert done.returncode == 2
    assert "cannot be had from the Hugging Face hub" in done.stderr
    assert "/api/models/no/such/revision/v2" in hub.paths

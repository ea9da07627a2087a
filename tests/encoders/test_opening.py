import shutil

import numpy as np
import onnxruntime
import pytest

from dask_ecoc.encoders import extra
from dask_ecoc.encoders.opening import open_encoder
from dask_ecoc.errors import InputError
from tests.encoders.models import MINI_LM, as_folder

TEXTS = ["A cheap flight to Zürich", "my card was swallowed", "one two three four", "猫", "word " * 400]
MEAN = {"1_Pooling/config.json": {"pooling_mode_mean_tokens": True}}

# The first entries of what sentence-transformers 6.3 gives for TEXTS, with sentence-transformers/all-MiniLM-L6-v2.
REFERENCE = [
    [0.05855, 0.10029, 0.00669, 0.06112],
    [0.03265, 0.09223, -0.00668, 0.05174],
    [0.07784, 0.04689, -0.04183, -0.07904],
    [-0.0416, -0.02468, 0.07789, -0.00615],
    [-0.00812, -0.09559, -0.03867, 0.04966],
]


@pytest.fixture(scope="module")
def encoder():
    opened, notes = open_encoder(MINI_LM)
    assert not notes
    return opened


def unit(encoder, texts):
    return encoder.embed(texts).astype(float) / encoder.width**0.5


def test_embeddings_are_those_of_the_reference(encoder):
    assert (encoder.width, encoder.most_tokens, encoder.singly) == (384, 256, False)
    np.testing.assert_allclose(unit(encoder, TEXTS)[:, :4], REFERENCE, atol=2e-4)


def test_a_blank_text_has_no_embedding(encoder):
    assert encoder.embed(["", " \n", "a"]).any(axis=1).tolist() == [False, False, True]


@pytest.mark.parametrize("graph", ["onnx/model.onnx", "onnx/model_quantized.onnx"])
def test_a_vector_does_not_depend_on_its_batch(tmp_path, graph):
    encoder, _ = open_encoder(as_folder(tmp_path, graph, MEAN))
    np.testing.assert_allclose(unit(encoder, TEXTS[:4]), [unit(encoder, [text])[0] for text in TEXTS[:4]], atol=2e-4)


def test_a_models_own_pooling_limit_and_prefix(encoder, tmp_path):
    documents = {
        "1_Pooling/config.json": {"pooling_mode_cls_token": True},
        "sentence_bert_config.json": {"max_seq_length": 6},
        "config_sentence_transformers.json": {"prompts": {"passage": "no: ", "query": "query: "}},
    }
    own, _ = open_encoder(as_folder(tmp_path, documents=documents))
    ((_, inputs),) = encoder.network.batches(["query: one two"], singly=False)
    first = encoder.network.run(inputs)[0, 0]
    np.testing.assert_allclose(unit(own, ["one two three four"])[0], first / np.linalg.norm(first), atol=2e-4)


def test_a_prefix_that_only_the_models_card_states(tmp_path):
    assert open_encoder(as_folder(tmp_path / "e5-small-v2", documents=MEAN))[0].prefix == "query: "


def test_a_folder_that_does_not_say_how_it_pools(tmp_path):
    assert "the mean of up to 512 tokens is taken" in open_encoder(as_folder(tmp_path))[1][0]


def test_weights_in_a_file_of_their_own(encoder, tmp_path):
    source = as_folder(tmp_path / "source")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "model.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "model.onnx_data")
    onnxruntime.InferenceSession(f"{source}/onnx/model.onnx", options)
    shutil.copy(f"{source}/tokenizer.json", tmp_path)
    split, _ = open_encoder(str(tmp_path))
    (tmp_path / "model.onnx_data").unlink()
    np.testing.assert_allclose(unit(split, TEXTS[:2]), unit(encoder, TEXTS[:2]), atol=2e-4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("onnx/model.onnx", None, "has no ONNX weights"),
        ("onnx/model.onnx", "version https://git-lfs.github.com/spec/v1", "cannot be run"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{}", "cannot be run"),
        ("config.json", "{", "config.json is not valid JSON"),
        ("modules.json", "[1]", "settings files of an unknown form"),
        ("modules.json", '[{"type": "models.Dense", "path": "2_Dense"}]', "ends in a Dense module"),
    ],
)
def test_a_folder_that_cannot_serve(tmp_path, name, content, message):
    as_folder(tmp_path)
    (tmp_path / name).unlink(missing_ok=True)
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        open_encoder(str(tmp_path))


def test_a_path_that_is_no_folder(tmp_path):
    with pytest.raises(InputError, match="neither a folder nor a model's name"):
        open_encoder(str(tmp_path / "none"))


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'dask-ecoc\[encoder\]'"):
        open_encoder(MINI_LM)

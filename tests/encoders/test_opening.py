import json
import shutil

import numpy as np
import onnxruntime
import pytest

from dask_ecoc.encoders import network, opening
from dask_ecoc.encoders.opening import open_encoder
from dask_ecoc.encoders.origins import origin_of
from dask_ecoc.errors import InputError
from dask_ecoc.model.migrations import restore_part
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


@pytest.mark.parametrize(
    ("pooling", "reference", "of_version_1"),
    [
        ("cls", [0.19398, 0.23631, -0.0388, 0.19231], [0.03777, 0.0602, 0.02948, 0.04336]),
        ("mean", [0.20809, 0.22923, -0.0349, 0.19215], [0.07585, 0.08352, -0.01272, 0.07002]),
        ("weightedmean", [0.20739, 0.22857, -0.02427, 0.1786], [0.0761, 0.08387, -0.00567, 0.06155]),
    ],
)
def test_pooling_without_the_prefix_and_truncated_vectors(tmp_path, pooling, reference, of_version_1):
    """The figures are those of sentence-transformers 6.3, and of release 0.2.0, which kept all 384 dimensions."""
    documents = {
        "1_Pooling/config.json": {"pooling_mode": pooling, "include_prompt": False},
        "config_sentence_transformers.json": {"prompts": {"query": "query: "}, "truncate_dim": 64},
    }
    own, _ = open_encoder(as_folder(tmp_path, documents=documents))
    assert own.width == 64
    np.testing.assert_allclose(unit(own, TEXTS[:1])[0, :4], reference, atol=2e-4)
    stored = {name: value for name, value in own.fields().items() if name != "prefix_tokens"} | {"width": 384}
    np.testing.assert_allclose(unit(restore_part("encoder", 1, stored), TEXTS[:1])[0, :4], of_version_1, atol=2e-4)


def test_a_prefix_is_left_out_whole_where_no_token_closes_a_text(encoder, tmp_path):
    documents = {
        "1_Pooling/config.json": {"pooling_mode": "cls", "include_prompt": False},
        "config_sentence_transformers.json": {"prompts": {"query": "query: "}},
    }
    as_folder(tmp_path, documents=documents)
    (tmp_path / "tokenizer.json").unlink()
    bare = json.loads(encoder.tokenizer.tobytes()) | {"post_processor": None}
    (tmp_path / "tokenizer.json").write_text(json.dumps(bare))
    assert open_encoder(str(tmp_path))[0].prefix_tokens == 2


def test_what_lies_far_past_the_length_limit_is_not_tokenized(encoder):
    assert encoder.network.tokens("a" + " " * 15_000_000 + "b") == encoder.network.tokens("a")


@pytest.mark.parametrize(
    ("folder", "card", "prefix"),
    [
        ("e5-small-v2", "", "query: "),
        ("encoder", "---\nlicense: mit\n---\n\n# E5-small-v2\n", "query: "),
        ("encoder", "---\nbase_model: intfloat/e5-small-v2\n---\n## Usage\n", "query: "),
        ("e5/encoder", "# Another model\n## Against E5\n", ""),
    ],
)
def test_a_prefix_that_only_the_models_card_states(tmp_path, folder, card, prefix):
    as_folder(tmp_path / folder, documents=MEAN)
    (tmp_path / folder / "README.md").write_text(card)
    own, notes = open_encoder(str(tmp_path / folder))
    assert (own.prefix, notes) == (prefix, [])


def test_a_folder_that_does_not_say_how_it_pools_or_which_model_it_is(tmp_path):
    pooling, prefix = open_encoder(as_folder(tmp_path))[1]
    assert "the mean of up to 512 tokens is taken" in pooling
    assert "texts get no prefix" in prefix


def test_a_revision_on_the_hub(encoder):
    commit = origin_of(MINI_LM).folder.name
    assert open_encoder(f"{MINI_LM}@{commit}")[0].identity == encoder.identity


def split_export(folder, weights_name):
    """Write the model with its weights in a file of their own."""
    source = as_folder(folder / "source")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(folder / "model.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights_name)
    onnxruntime.InferenceSession(f"{source}/onnx/model.onnx", options)
    shutil.copy(f"{source}/tokenizer.json", folder)
    return str(folder)


@pytest.mark.parametrize("name", ["model.onnx_data", "model.onnx.data", "weights.bin"])
def test_weights_in_a_file_of_their_own(encoder, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)  # where onnxruntime would find them by itself
    split, _ = open_encoder(split_export(tmp_path, name))
    (tmp_path / name).unlink()
    np.testing.assert_allclose(unit(split, TEXTS[:2]), unit(encoder, TEXTS[:2]), atol=2e-4)
    with pytest.raises(InputError, match=f"has no {name}"):
        open_encoder(str(tmp_path))


@pytest.mark.parametrize(("name", "tensors"), [(b"another.bin", 1), (b"../away.bin", -1)])
def test_weights_in_several_files_or_elsewhere(tmp_path, name, tensors):
    split_export(tmp_path, "weights.bin")
    graph = tmp_path / "model.onnx"
    graph.write_bytes(graph.read_bytes().replace(b"weights.bin", name, tensors))
    with pytest.raises(InputError, match="all in one file beside its graph"):
        open_encoder(str(tmp_path))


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
        ("config_sentence_transformers.json", '{"truncate_dim": -1}', "a truncate_dim of -1, which is not supported"),
        ("sentence_bert_config.json", '{"modality_config": {"message": {}}}', "a chat template"),
        ("sentence_bert_config.json", '{"processing_kwargs": {"text": {"max_length": 8}}}', "processing_kwargs"),
        ("tokenizer_config.json", '{"truncation_side": "left"}', "truncation_side"),
    ],
)
def test_a_folder_that_cannot_serve(tmp_path, name, content, message):
    as_folder(tmp_path)
    (tmp_path / name).unlink(missing_ok=True)
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        open_encoder(str(tmp_path))


def test_a_graph_that_pools_a_prefix_which_the_model_leaves_out(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "POOLED_OUTPUT", encoder.network.output)
    documents = {"1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False}}
    with pytest.raises(InputError, match="its graph pools every token"):
        open_encoder(as_folder(tmp_path / "e5", documents=documents))


def test_a_path_that_is_no_folder(tmp_path):
    with pytest.raises(InputError, match="neither a folder nor a model's name"):
        open_encoder(str(tmp_path / "none"))


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(network, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[encoder\]"'):
        open_encoder(MINI_LM)

"""Tiny invented sets, from which `freeze_samples` makes a model with each kind of part."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["ash", "bay", "cob", "dew", "elm", "fig", "gum", "hop", "ivy", "jay", "kid", "log", "Öl", "мох", "木"]
_EMBEDDING = 32


class Data(NamedTuple):
    """Invented rows with their labels. The classes overlap, so that probabilities are seldom 0 or 1."""

    rows: Any
    labels: Any


def texts(count: int, classes: int, seed: int) -> Data:
    """Each class favours three words of a tiny vocabulary."""
    rng, numbers = np.random.default_rng(seed), np.arange(count) % classes
    favourites = np.random.default_rng(0).random((classes, len(WORDS))).argsort()[:, :3]
    rows = [[*rng.choice(favourites[number], 3), rng.integers(len(WORDS))] for number in numbers]
    return Data([" ".join(WORDS[word] for word in row) for row in rows], np.array([f"c{n:02d}" for n in numbers]))


def documents(count: int, classes: int, seed: int) -> Data:
    """Texts that are followed by 40 more words, long enough to have stems, which say nothing of the class."""
    (rows, labels), rng = texts(count, classes, seed), np.random.default_rng([2, seed])
    endings = np.char.add(rng.choice(WORDS, (count, 40)), rng.choice(["wooded", "woodland"], (count, 40)))
    return Data([" ".join([row, *ending]) for row, ending in zip(rows, endings)], labels)


def verses(count: int, classes: int, seed: int) -> Data:
    """Texts without spaces, in which each word has become two ideographs."""
    rows, labels = texts(count, classes, seed)
    written = {word: chr(0x4E00 + number) + chr(0x5C71 + number) for number, word in enumerate(WORDS)}
    return Data(["".join(written[word] for word in row.split()) + "。" for row in rows], labels)


def clouds(count: int, classes: int, seed: int) -> Data:
    """Each class is stretched along an axis of its own, which is what a dense expert learns."""
    rng, numbers = np.random.default_rng(seed), np.arange(count) % classes
    means, axes = np.random.default_rng(0).normal(size=(2, classes, 8))
    rows = means[numbers] + rng.normal(0, 1.5, (count, 1)) * axes[numbers] + rng.normal(0, 0.7, (count, 8))
    return Data(rows.round(3), 10 * numbers + 5)


def halves(count: int, classes: int, seed: int) -> Data:
    """Two classes that a hyperplane separates."""
    rng, numbers = np.random.default_rng(seed), np.arange(count) % classes
    return Data((rng.uniform(-1, 1, (count, 6)) + 1.5 * numbers[:, None]).round(3), np.array(["no", "yes"])[numbers])


def sparse_values(count: int, classes: int, seed: int) -> Data:
    """Five values of 120 in each row. They are not counts, and some are negative."""
    rng, numbers = np.random.default_rng(seed), np.arange(count) % classes
    rows = np.zeros((count, 120))
    for row, number in zip(rows, numbers):
        row[[*(3 * number + rng.integers(1, 9, 3)), *rng.integers(1, 120, 2)]] = rng.normal(1, 1, 5).round(2)
    return Data(sp.csr_array(rows), numbers - 1)


def table(count: int, classes: int, seed: int) -> Data:
    """A text, a categorical and two numeric columns, each of which says something of the class."""
    rng, numbers = np.random.default_rng([1, seed]), np.arange(count) % classes
    titles, labels = texts(count, classes, seed)
    colours = np.array(["red", "green", "blue", "grey"])[(numbers + rng.integers(2, size=count)) % 4]
    columns = {"price": rng.normal(20 + 3 * numbers, 6).round(2), "size": rng.poisson(2 + numbers % 3)}
    return Data(pd.DataFrame({"title": titles, "colour": pd.Categorical(colours), **columns}), labels)


def islands(count: int, classes: int, seed: int) -> Data:
    """Each class has several modes far apart, which only prototypes can describe."""
    rng, numbers = np.random.default_rng(seed), np.arange(count) % classes
    modes = np.random.default_rng(0).normal(size=(classes, 5, 8))
    return Data((modes[numbers, rng.integers(5, size=count)] + rng.normal(0, 0.3, (count, 8))).round(3), numbers)


def repeated(count: int, classes: int, seed: int) -> Data:
    """Texts of two words, so that most of them come many times."""
    rows, labels = texts(count, classes, seed)
    return Data([" ".join(row.split()[-2:]) for row in rows], labels)


def embedded(count: int, classes: int, seed: int) -> Data:
    """A text beside an embedding, which every sixth row lacks."""
    titles, labels = texts(count, classes, seed)
    means = np.random.default_rng(0).normal(size=(classes, _EMBEDDING))
    vectors = means[np.arange(count) % classes] + np.random.default_rng([2, seed]).normal(0, 2, (count, _EMBEDDING))
    lists = [row if number % 6 else None for number, row in enumerate(vectors.round(2).tolist(), 1)]
    return Data(pd.DataFrame({"title": titles, "embedding": lists}), labels)


def tagged(invent: Callable[[int, int, int], Data]) -> Callable[[int, int, int], Data]:
    """Give the rows of another set a second label, which every third class shares."""

    def with_tags(count: int, classes: int, seed: int) -> Data:
        rows, labels = invent(count, classes, seed)
        return Data(rows, [[str(label), f"tag{number % classes % 3}"] for number, label in enumerate(labels)])

    return with_tags


def write_class_file(path: Path, classes: int) -> Path:
    """A taxonomy of the classes of `texts`, with one more that has no rows."""
    lines = ["label,parent,name", *(f"n{node},,{WORDS[node]}" for node in range(3))]
    lines += [f"{label},n{n % 3},{row}" for n, (row, label) in enumerate(zip(*texts(classes + 1, classes + 1, seed=4)))]
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def write_encoder(folder: Path) -> Path:
    """An encoder that looks up a random vector for each word."""
    folder.mkdir()
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", *WORDS])}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    vectors = np.random.default_rng(0).standard_normal((len(WORDS) + 1, _EMBEDDING), np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["last_hidden_state"])],
        "lookup",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["texts", "tokens", _EMBEDDING])],
        [numpy_helper.from_array(vectors, "vectors")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder

"""Train and test one peer. This script runs in the peers' environment, where dask-ecoc is not installed.

Each peer keeps its documented defaults, except where its function says otherwise. Converting the matrices to a
peer's file format is not timed; nor is saving or loading a model, where the peer lets them be told apart.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy.sparse as sp

TOP = 10
BEAM = 10
RECALL_TREE_BITS = 26


class Trial:
    """The data, the limits, and the times taken so far."""

    def __init__(self, matrices, scratch, threads, memory_limit):
        self.train, self.test = (_load(matrices / side) for side in ("train", "test"))
        self.labels = _load(matrices / "train_labels")  # class numbers, or a sparse matrix of rows by labels
        self.classes = self.labels.shape[1] if sp.issparse(self.labels) else int(self.labels.max()) + 1
        self.scratch, self.threads, self.memory_limit = scratch, threads, memory_limit
        self.model = scratch / "model"
        self.model.mkdir()
        self.seconds = {}

    @contextmanager
    def timing(self, step):
        start = time.perf_counter()
        yield
        self.seconds[step] = time.perf_counter() - start

    def indicator(self):
        if sp.issparse(self.labels):
            return self.labels
        rows = len(self.labels)
        return sp.csr_matrix((np.ones(rows, np.float32), self.labels, np.arange(rows + 1)), (rows, self.classes))


def _load(stem):
    if stem.with_suffix(".npy").exists():
        return np.load(stem.with_suffix(".npy"))
    matrix = sp.csr_matrix(sp.load_npz(stem.with_suffix(".npz")), dtype=np.float32)
    matrix.sort_indices()
    return matrix


def _write_text(path, heads, matrix, first_line=""):
    """One line a row: its head, then `index:value` pairs."""
    matrix = sp.csr_matrix(matrix)
    with path.open("w") as file:
        file.write(first_line)
        for head, start, stop in zip(heads, matrix.indptr, matrix.indptr[1:]):
            pairs = zip(matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist())
            file.write(head + "".join([f" {index}:{value:.6g}" for index, value in pairs]) + "\n")
    return str(path)


def _padded(answers):
    ranked = np.full((len(answers), TOP), -1)
    for row, answer in zip(ranked, answers):
        row[: len(answer)] = answer
    return ranked


def trained_pecos(trial):
    """XR-Linear: PIFA label embeddings and hierarchical k-means."""
    from pecos.xmc import Indexer, LabelEmbeddingFactory
    from pecos.xmc.xlinear.model import XLinearModel

    targets = trial.indicator()
    with trial.timing("train"):
        embeddings = LabelEmbeddingFactory.create(targets, trial.train, method="pifa", threads=trial.threads)
        tree = Indexer.gen(embeddings, indexer_type="hierarchicalkmeans", threads=trial.threads)
        model = XLinearModel.train(trial.train, targets, C=tree, threads=trial.threads)
    model.save(str(trial.model))
    return XLinearModel.load(str(trial.model), is_predict_only=True)  # its fast layout


def pecos(trial):
    """With a beam of 10."""
    model = trained_pecos(trial)
    with trial.timing("predict"):
        scores = model.predict(trial.test, beam_size=BEAM, only_topk=TOP, threads=trial.threads)
    spans = map(slice, scores.indptr, scores.indptr[1:])
    return _padded([scores.indices[span][np.argsort(-scores.data[span], kind="stable")] for span in spans])


def napkinxc(trial):
    """A probabilistic label tree. It writes its model while it trains."""
    from napkinxc.models import PLT

    model = PLT(str(trial.model), threads=trial.threads, seed=0)
    targets = trial.indicator()
    with trial.timing("train"):
        model.fit(trial.train, targets)
    model.load()
    with trial.timing("predict"):
        answers = model.predict(trial.test, top_k=TOP)
    return _padded(answers)


def omikuji(trial):
    """Three trees, beam 10. Called through its C interface: the Python one would add parsing and copying."""
    from omikuji import Model, ffi, lib

    def thread_pool(threads):
        return ffi.gc(lib.init_omikuji_thread_pool(threads), lib.free_omikuji_thread_pool)

    shape = f"{trial.train.shape[0]} {trial.train.shape[1]} {trial.classes}\n"
    targets = trial.indicator()
    heads = (",".join(map(str, own)) for own in np.split(targets.indices, targets.indptr[1:-1]))
    path = _write_text(trial.scratch / "train.txt", heads, trial.train, shape)
    pool = thread_pool(trial.threads)
    rows = lib.load_omikuji_data_set(path.encode(), pool)
    with trial.timing("train"):
        pointer = lib.train_omikuji_model(rows, Model.default_hyper_param(), pool)
    model = Model(pointer)
    model.save(str(trial.model))
    model.densify_weights(n_threads=trial.threads)  # as its command line does before predicting
    test = sp.csr_matrix(trial.test)
    indices, values = ffi.from_buffer("uint32_t[]", test.indices), ffi.from_buffer("float[]", test.data)
    offsets = test.indptr.tolist()

    def predict(row):
        start, length = offsets[row], offsets[row + 1] - offsets[row]
        labels, scores = ffi.new("uint32_t[]", TOP), ffi.new("float[]", TOP)
        found = lib.omikuji_predict(pointer, BEAM, length, indices + start, values + start, TOP, labels, scores, pool)
        return ffi.unpack(labels, found)

    with trial.timing("predict"), ThreadPoolExecutor(trial.threads) as callers:
        answers = list(callers.map(predict, range(test.shape[0])))
    return _padded(answers)


def recall_tree(trial):
    """Vowpal Wabbit: one pass over shuffled rows, logistic loss, 2^26 weights. It has one thread and one answer."""
    from vowpalwabbit import Workspace

    def run(step, *arguments):
        with trial.timing(step):
            Workspace(arg_list=["--quiet", *map(str, arguments)]).finish()

    labels = trial.indicator().indices
    order = np.random.default_rng(0).permutation(len(labels))
    train = _write_text(trial.scratch / "train.vw", (f"{c + 1} |" for c in labels[order]), trial.train[order])
    test = _write_text(trial.scratch / "test.vw", ["|"] * trial.test.shape[0], trial.test)
    model, answers = trial.model / "weights", trial.scratch / "answers"
    learner = ("--recall_tree", trial.classes, "--loss_function", "logistic", "-b", RECALL_TREE_BITS)
    run("train", *learner, "-d", train, "-f", model, "--predict_only_model")
    run("load", "-t", "-i", model)
    run("load and predict", "-t", "-i", model, "-d", test, "-p", answers)
    trial.seconds["predict"] = max(0.0, trial.seconds["load and predict"] - trial.seconds["load"])
    return np.loadtxt(answers, dtype=np.int64, ndmin=2) - 1


def output_code(trial):
    """scikit-learn's random code, 1.5 columns a class, over `LinearSVC`. It gives one answer."""
    import joblib
    from sklearn.multiclass import OutputCodeClassifier
    from sklearn.svm import LinearSVC

    model = OutputCodeClassifier(LinearSVC(), n_jobs=trial.threads, random_state=0)
    columns = int(model.code_size * trial.classes)
    weights, code, targets = trial.train.shape[1], trial.classes, trial.train.shape[0]  # 8-byte numbers, a column
    if 8 * columns * (weights + code + targets) > trial.memory_limit:
        raise MemoryError
    with trial.timing("train"), joblib.parallel_config(backend="threading"):  # liblinear releases the GIL
        model.fit(trial.train, trial.indicator().indices)
    joblib.dump(model, trial.model / "model.joblib")
    with trial.timing("predict"):
        answers = model.predict(trial.test)
    return answers[:, None]


def main(name, matrices, scratch, threads, memory_limit):
    peers = {peer.__name__: peer for peer in (pecos, napkinxc, omikuji, recall_tree, output_code)}
    trial = Trial(Path(matrices), Path(scratch), int(threads), int(memory_limit))
    try:
        ranked = peers[name](trial)
    except MemoryError:
        report = {"status": "does not fit"}
    else:
        np.save(trial.scratch / "ranked.npy", ranked)
        report = {
            "status": "ok",
            "train_seconds": trial.seconds["train"],
            "predict_microseconds": 1e6 * trial.seconds["predict"] / len(ranked),
            "model_bytes": sum(path.stat().st_size for path in trial.model.rglob("*") if path.is_file()),
        }
    (trial.scratch / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])

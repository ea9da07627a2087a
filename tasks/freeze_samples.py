"""Freeze what the installed release stores: `python -m tasks.freeze_samples tests/compatibility/samples`.

Writes FOLDER/VERSION.zip, with tiny models and pickled estimators. Beside each one, `expected.json` has some rows and
the answers that this release gave for them. Run it once for each release; an existing archive is never replaced.
"""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd
import scipy.sparse as sp

import dask_ecoc
from dask_ecoc import ECOCClassifier
from dask_ecoc.learners import BoundMinimiser, CompressiveFisher, FisherEnsemble, HardMarginSVM, KernelFisher

WORDS = ["ash", "bay", "cob", "dew", "elm", "fig", "gum", "hop", "ivy", "jay", "kid", "log", "Öl", "мох", "木"]
NEW_ROWS = 24
TOP = 3


class Data(NamedTuple):
    """Invented rows with their labels. The classes overlap, so that probabilities are seldom 0 or 1."""

    rows: Any
    labels: np.ndarray


def texts(count: int, classes: int, seed: int) -> Data:
    """Each class favours three words of a tiny vocabulary."""
    rng, numbers = np.random.default_rng(seed), np.arange(count) % classes
    favourites = np.random.default_rng(0).random((classes, len(WORDS))).argsort()[:, :3]
    rows = [[*rng.choice(favourites[number], 3), rng.integers(len(WORDS))] for number in numbers]
    return Data([" ".join(WORDS[word] for word in row) for row in rows], np.array([f"c{n:02d}" for n in numbers]))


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


def as_json(rows: Any) -> dict[str, Any]:
    if isinstance(rows, pd.DataFrame):
        return {"frame": rows.to_dict("list"), "categorical": list(rows.select_dtypes("category"))}
    if sp.issparse(rows):
        return {"sparse": rows.toarray().tolist()}
    return {"array": rows.tolist()} if isinstance(rows, np.ndarray) else {"text": rows}


def write_input(stem: Path, data: Data) -> Path:
    """As the kind of file in which such rows usually come."""
    if sp.issparse(data.rows):
        pairs = [" ".join(f"{index}:{row[index]}" for index in row.nonzero()[0]) for row in data.rows.toarray()]
        path = stem.with_suffix(".svm")
        path.write_text("".join(f"{label} {each}\n" for label, each in zip(data.labels, pairs)))
    elif isinstance(data.rows, np.ndarray):
        np.save(path := stem.with_suffix(".npy"), data.rows)
        np.save(stem.with_suffix(".labels.npy"), data.labels)
    else:
        frame = data.rows if isinstance(data.rows, pd.DataFrame) else pd.DataFrame({"text": data.rows})
        frame.assign(kind=data.labels).to_csv(path := stem.with_suffix(".csv"), index=False)
    return path


def write_expected(folder: Path, expected: dict[str, Any]) -> None:
    (folder / "expected.json").write_text(json.dumps(expected, default=lambda array: array.tolist()))


def freeze_model(folder: Path, invent: Any, classes: int, options: str = "", validation_rows: int = 0) -> None:
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [write_input(Path(scratch, "train"), invent(40 * classes, classes, seed=1)), *options.split()]
        if validation_rows:
            validation = invent(validation_rows, classes, seed=2)
            arguments += ["--validation", write_input(Path(scratch, "validation"), validation)]
        subprocess.run([sys.executable, "-m", "dask_ecoc", "train", *arguments, "--out", folder / "model"], check=True)
    new, model = invent(NEW_ROWS, classes, seed=3), dask_ecoc.load(folder / "model")
    labels, probabilities = model.predict(new.rows, top=TOP)
    expected = {
        "input": write_input(folder / "new", new).name,
        "rows": as_json(new.rows),
        "truth": new.labels,
        "classes": model.classes,
        "labels": labels,
        "probabilities": probabilities,
    }
    write_expected(folder, expected)


def parameters(estimator: Any) -> dict[str, Any]:
    """Those of an inner estimator are listed as `estimator__NAME`."""
    return {name: value for name, value in estimator.get_params().items() if not hasattr(value, "fit")}


def answers(estimator: Any, rows: Any) -> dict[str, Any]:
    """What a fitted estimator says of `rows`, and its fitted attributes."""
    fitted = {name: value for name, value in vars(estimator).items() if name.endswith("_") and name[0] != "_"}
    found = {"attributes": fitted, "predict": estimator.predict(rows)}
    if not isinstance(estimator, ECOCClassifier):
        return found | {"decision_function": estimator.decision_function(rows)}
    labels, probabilities = estimator.predict_top_k(rows, k=TOP)
    return found | {"labels": labels, "probabilities": probabilities, "predict_proba": estimator.predict_proba(rows)}


def freeze_pickle(folder: Path, estimator: Any, invent: Any, classes: int, *, fit: bool = True) -> None:
    folder.mkdir(parents=True)
    train, new = invent(30 * classes, classes, seed=1), invent(NEW_ROWS, classes, seed=3)
    if fit:
        estimator.fit(*train)
    (folder / "estimator.pickle").write_bytes(pickle.dumps(estimator))
    expected = {
        "class": type(estimator).__name__,
        "parameters": parameters(estimator),
        "training_rows": as_json(train.rows),
        "training_labels": train.labels,
        "rows": as_json(new.rows),
        "truth": new.labels,
    }
    write_expected(folder, expected | (answers(estimator, new.rows) if hasattr(estimator, "classes_") else {}))


def saved_part(sample: Path, kind: str) -> dict[str, Any]:
    description = json.loads((sample / "model" / "model.json").read_text("utf-8"))
    return next(part for part in description["parts"] if part["kind"] == kind)


def freeze_models(folder: Path) -> None:
    columns = "--label-column kind --text-columns title --categorical-columns colour --numeric-columns price,size"
    freeze_model(folder / "dense", clouds, 12, validation_rows=600)
    freeze_model(folder / "dense-unquantised", clouds, 12, "--no-quantise", validation_rows=600)
    freeze_model(folder / "dense-bch", clouds, 12, "--recipe bch")
    freeze_model(folder / "table", table, 8, columns)
    freeze_model(folder / "hidden-units", texts, 260, "--label-column kind --segments 2", validation_rows=1600)
    freeze_model(folder / "libsvm", sparse_values, 12)
    for name in ("dense", "dense-unquantised"):
        if not saved_part(folder / name, "dense-experts")["values"]["trust"]:
            raise click.ClickException(f"the {name} sample dropped its experts, so it would not test them")
    if not np.load(next(folder.glob("hidden-units/model/blend.output.*.npy")))[1:].any():
        raise click.ClickException("the hidden-units sample has none, so it would not test them")


def freeze_classifiers(folder: Path, saved_model: Path) -> None:
    unfitted = ECOCClassifier(
        random_state=7, n_jobs=1, work="scratch", recipe="bch", passes=3, rate=0.5, code="simplex", loss="hinge"
    )
    freeze_pickle(folder / "unfitted", unfitted, texts, 5, fit=False)
    freeze_pickle(folder / "unfitted-estimator", ECOCClassifier(KernelFisher(gamma=0.1)), clouds, 4, fit=False)
    freeze_pickle(folder / "loaded", ECOCClassifier.load(saved_model), table, 8, fit=False)
    freeze_pickle(folder / "text", ECOCClassifier(random_state=1, segments=1, class_balance=0.25), texts, 5)
    freeze_pickle(folder / "array", ECOCClassifier(), clouds, 5)
    freeze_pickle(folder / "compressed", ECOCClassifier(compress=6), clouds, 5)
    freeze_pickle(folder / "frame", ECOCClassifier(), table, 5)
    freeze_pickle(folder / "code-size", ECOCClassifier(code_size=1.5, decoding="hard"), texts, 5)
    freeze_pickle(folder / "linear-estimator", ECOCClassifier(CompressiveFisher(dimension=6)), clouds, 4)
    freeze_pickle(folder / "kernel-estimator", ECOCClassifier(KernelFisher(dimension=20)), clouds, 4)
    freeze_pickle(folder / "voting-estimator", ECOCClassifier(FisherEnsemble(members=5, voting=True)), clouds, 4)


def freeze_learners(folder: Path) -> None:
    learners = {
        "hard-svm": HardMarginSVM(),
        "fisher": CompressiveFisher(dimension=4, projection="sign", random_state=1),
        "kernel-fisher": KernelFisher(dimension=10, gamma=0.2, random_state=2),
        "fisher-ensemble": FisherEnsemble(members=5, projection="achlioptas", random_state=3, n_jobs=1),
        "voting-ensemble": FisherEnsemble(members=7, voting=True, dimension=1, random_state=4),
        "bound-minimiser": BoundMinimiser(dimension=[8, 32]),
    }
    for name, learner in learners.items():
        freeze_pickle(folder / name, learner, halves, 2)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    archive = folder / f"{dask_ecoc.__version__}.zip"
    if archive.exists():
        raise click.ClickException(f"{archive} exists, and a release's samples are never made again")
    with tempfile.TemporaryDirectory() as name:
        made = Path(name)
        freeze_models(made / "models")
        freeze_classifiers(made / "classifiers", made / "models" / "table" / "model")
        freeze_learners(made / "learners")
        shutil.make_archive(str(archive.with_suffix("")), "zip", made)
    print(f"wrote {archive}")


if __name__ == "__main__":
    main()

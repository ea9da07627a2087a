"""Freeze what the installed release stores: `python -m tasks.freeze_samples tests/compatibility/samples`.

Writes FOLDER/RELEASE.zip, with tiny models and pickled estimators. Beside each one, `expected.json` has some rows and
the answers that this release gave for them. Run it once for each release; an existing archive is never replaced.
It needs the `test` extra, and `onnx`.
"""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import scipy.sparse as sp

import dask_ecoc
from dask_ecoc import ECOCClassifier
from dask_ecoc.learners import BoundMinimiser, CompressiveFisher, FisherEnsemble, HardMarginSVM, KernelFisher
from dask_ecoc.version import RELEASE
from tasks import invented
from tasks.invented import Data, clouds, embedded, halves, sparse_values, table, tagged, texts

NEW_ROWS = 24
TOP = 3
TARGET = 0.7  # of precision


def as_json(rows: Any) -> dict[str, Any]:
    if isinstance(rows, pd.DataFrame):
        return {"frame": rows.to_dict("list"), "categorical": list(rows.select_dtypes("category"))}
    if sp.issparse(rows):
        return {"sparse": rows.toarray().tolist()}
    return {"array": rows.tolist()} if isinstance(rows, np.ndarray) else {"text": rows}


def write_input(stem: Path, data: Data) -> Path:
    """As the kind of file in which such rows usually come."""
    if isinstance(data.labels, list) or "embedding" in getattr(data.rows, "columns", ()):
        frame = data.rows
        if not isinstance(frame, pd.DataFrame):
            frame = pd.DataFrame({"text": frame} if isinstance(frame, list) else {"features": frame.tolist()})
        frame.assign(kind=data.labels).to_parquet(path := stem.with_suffix(".parquet"))
    elif sp.issparse(data.rows):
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
        "threshold": model.threshold,
        "target_precision": TARGET,
        "answers": model.predict(new.rows, target_precision=TARGET).answers,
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
    return next((part for part in description["parts"] if part["kind"] == kind), {})


def freeze_models(folder: Path) -> None:
    columns = "--label-column kind --text-columns title --categorical-columns colour --numeric-columns price,size"
    freeze_model(folder / "dense", clouds, 12, validation_rows=600)
    freeze_model(folder / "dense-unquantised", clouds, 12, "--no-quantise", validation_rows=600)
    freeze_model(folder / "dense-bch", clouds, 12, "--recipe bch")
    freeze_model(folder / "table", table, 8, columns)
    freeze_model(folder / "hidden-units", texts, 260, "--label-column kind --segments 2", validation_rows=1600)
    freeze_model(folder / "libsvm", sparse_values, 12)
    for style, invent in {"documents": invented.documents, "unspaced": invented.verses}.items():
        freeze_model(folder / style, invent, 6, "--label-column kind")
        if not saved_part(folder / style, "sparse-featuriser")["values"][style]:
            raise click.ClickException(f"the {style} sample has another style of text, so it would not test that one")
    for name in ("dense", "dense-unquantised"):
        if not saved_part(folder / name, "dense-experts")["values"]["trust"]:
            raise click.ClickException(f"the {name} sample dropped its experts, so it would not test them")
    if not np.load(next(folder.glob("hidden-units/model/blend.output.*.npy")))[1:].any():
        raise click.ClickException("the hidden-units sample has none, so it would not test them")


def freeze_models_with_extras(folder: Path, scratch: Path) -> None:
    """Those with more than the plain parts: side information, kept rows, or several labels a row."""
    kind = "--label-column kind"
    vectors = f"{kind} --text-columns title --numeric-columns embedding"
    classes, encoder = (
        invented.write_class_file(scratch / "classes.csv", 9),
        invented.write_encoder(scratch / "encoder"),
    )
    with chdir(scratch):  # so that the models record no path of this machine
        cases = {
            "prototypes": (invented.islands, "", "prototypes"),
            "kept-rows": (invented.islands, "--keep-rows", "prototypes"),
            "repeats": (invented.repeated, kind, "repeats"),
            "class-file": (texts, f"{kind} --classes {classes.name}", "descriptions"),
            "encoder": (texts, f"{kind} --encoder ./{encoder.name}", "encoder"),
            "embeddings": (embedded, vectors, "fallback"),
            "labels": (tagged(texts), f"{kind} --multi-label", "precedents"),
            "labels-embeddings": (tagged(embedded), f"{vectors} --multi-label", "label-fallback"),
            "labels-compressed": (tagged(clouds), f"{kind} --multi-label --compress 6", "label-signals"),
        }
        for name, (invent, options, wanted) in cases.items():
            freeze_model(folder / name, invent, 9, options, validation_rows=300)
            if not saved_part(folder / name, wanted):
                raise click.ClickException(f"the {name} sample has no {wanted}, so it would not test them")


def freeze_classifiers(folder: Path, saved_model: Path) -> None:
    unfitted = ECOCClassifier(
        random_state=7, n_jobs=1, work="scratch", recipe="bch", passes=3, rate=0.5, code="simplex", loss="hinge"
    )
    freeze_pickle(folder / "unfitted", unfitted, texts, 5, fit=False)
    freeze_pickle(folder / "unfitted-estimator", ECOCClassifier(KernelFisher(gamma=0.1)), clouds, 4, fit=False)
    freeze_pickle(folder / "loaded", ECOCClassifier.load(saved_model), table, 8, fit=False)
    freeze_pickle(folder / "text", ECOCClassifier(random_state=1, segments=1, class_balance=0.25), texts, 5)
    freeze_pickle(folder / "labels", ECOCClassifier(), tagged(texts), 5)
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
    archive = folder / f"{RELEASE}.zip"
    if archive.exists():
        raise click.ClickException(f"{archive} exists, and a release's samples are never made again")
    with tempfile.TemporaryDirectory() as name:
        made = Path(name, "samples")
        freeze_models(made / "models")
        freeze_models_with_extras(made / "models", Path(name))
        freeze_classifiers(made / "classifiers", made / "models" / "table" / "model")
        freeze_learners(made / "learners")
        shutil.make_archive(str(archive.with_suffix("")), "zip", made)
    print(f"wrote {archive}")


if __name__ == "__main__":
    main()

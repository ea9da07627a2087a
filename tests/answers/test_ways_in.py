"""A row means the same whatever it came in, and whatever came with it."""

import json
import random
import unicodedata
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dask_ecoc
from dask_ecoc import ECOCClassifier, InputError
from dask_ecoc.dataset.draws import content_of
from dask_ecoc.readers.python_rows import as_table
from dask_ecoc.settings.reading import ReadOptions
from tests.serving.server import served

TITLES = ["steel cable", "wall bracket", 'filter, 12"', "café lamp"]
DEPARTMENTS = [1, 2, 12345678901, "Électricité"]
COLUMNS = ["--text-columns", "title", "--categorical-columns", "dept", "--numeric-columns", "size,shape"]
FILES = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "feather": lambda frame, path: frame.to_feather(path),
}


def products(count, seed):
    """Rows whose class follows from title and department. A fifth of their other values are missing."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        title, dept = chance.randrange(4), chance.randrange(4)
        size, shape = title + chance.randrange(8) / 4, [dept + chance.randrange(4) / 4, chance.randrange(4) / 4]
        size, shape = (each if chance.random() > 0.2 else None for each in (size, shape))
        row = {"title": TITLES[title], "dept": DEPARTMENTS[dept], "size": size, "shape": shape}
        rows.append(row | {"label": f"c{title}{dept}"})
    return rows


def respelled(row, chance):
    """Write each value in one of the ways that mean the same."""
    dept, size, shape = row["dept"], row["size"], row["shape"]
    ways = {
        "title": [row["title"]],
        "dept": [dept.upper(), unicodedata.normalize("NFD", dept)]
        if isinstance(dept, str)
        else [float(dept), f"{dept}.0"],
        "size": [None, "n/a"] if size is None else [size, str(size)],
        "shape": [None] if shape is None else [shape, str(shape), str(np.array(shape))],
    }
    return {key: chance.choice([row[key], *values]) for key, values in ways.items()}


def typed(rows):
    """Give a frame each of whose columns has one type, as Parquet needs."""
    return pd.DataFrame(rows).astype({"dept": str}).astype({"dept": "category"})


@pytest.fixture(scope="module")
def model(tmp_path_factory, ecoc):
    folder = tmp_path_factory.mktemp("ways")
    chance = random.Random(0)
    pd.DataFrame([row | respelled(row, chance) for row in products(400, 0)]).to_csv(folder / "rows.csv", index=False)
    ecoc("train", folder / "rows.csv", *COLUMNS, "--out", folder / "model")
    return folder / "model"


def predicted(ecoc, model, path):
    lines = map(json.loads, ecoc("predict", model, path, "--top", 3, "--out", "-").stdout.splitlines())
    return list(zip(*((line["labels"], line["probabilities"]) for line in lines)))


def test_a_row_gets_one_answer_through_every_way_in(model, ecoc, tmp_path):
    loaded, rows, chance = dask_ecoc.load(model), products(40, 1), random.Random(1)
    labels, probabilities = loaded.predict(rows, top=3)
    assert labels[:, 0].tolist() == [row["label"] for row in rows]

    def check(answers, way, chosen=slice(None)):
        assert np.array_equal(answers[0], labels[chosen]), way
        np.testing.assert_allclose(answers[1], probabilities[chosen], rtol=1e-3, atol=1e-6, err_msg=way)

    mixed = [respelled(row, chance) for row in rows]
    for number, row in enumerate(mixed):
        check(loaded.predict([row], top=3), f"{row} alone", [number])
        check(loaded.predict(pd.DataFrame([row]), top=3), f"{row} as a frame", [number])
        others = [number, *chance.sample(range(len(rows)), 2)]
        check(loaded.predict([mixed[each] for each in others], top=3), f"{row} among others", others)
    for frame in (pd.DataFrame(mixed), typed(rows), pl.from_pandas(typed(rows)), pa.Table.from_pandas(typed(rows))):
        check(loaded.predict(frame, top=3), str(type(frame)))
    for suffix, write in FILES.items():
        write(
            typed(rows) if suffix in ("parquet", "feather") else pd.DataFrame(mixed), path := tmp_path / f"a.{suffix}"
        )
        check(predicted(ecoc, model, path), suffix)
    with served(model) as server:
        for chosen in (range(len(rows)), [0], [1, 2]):
            _, answer = server.ask("POST", "/predict", {"instances": [mixed[each] for each in chosen], "top": 3})
            check(
                [[each[key] for each in answer["predictions"]] for key in ("labels", "probabilities")], "server", chosen
            )


@pytest.mark.parametrize("slip", [{"dpet": 1}, {}])
def test_a_missing_or_misspelt_key_is_refused_in_any_row(model, ecoc, tmp_path, slip):
    sound, other = products(2, 2)
    rows = [sound, {key: value for key, value in other.items() if key != "dept"} | slip]
    for some in (rows, rows[1:]):
        with pytest.raises(InputError, match=f"row {len(some) - 1}: no key 'dept'"):
            dask_ecoc.load(model).predict(some)
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "line 2: no key 'dept'" in ecoc("predict", model, path, exit_code=2).stderr


def test_keys_may_be_left_out_if_they_were_in_training(ecoc, tmp_path):
    rows = [{key: value for key, value in row.items() if value is not None} for row in products(100, 3)]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ecoc("train", path, *COLUMNS, "--out", tmp_path / "model")
    loaded = dask_ecoc.load(tmp_path / "model")
    assert np.array_equal(predicted(ecoc, tmp_path / "model", path)[0], loaded.predict(products(100, 3), top=3).labels)
    with pytest.raises(InputError, match="no key 'size', but there is 'szie'"):
        loaded.predict([*rows, {"title": "cable", "dept": 1, "szie": 2}])


@pytest.mark.parametrize("names", [{}, {"title": "text"}, {"shape": "features"}])
def test_a_typed_table_is_learned_alike_from_a_file_and_a_frame(ecoc, tmp_path, names):
    def table(count, seed):
        days = pd.to_datetime(np.random.default_rng(seed).integers(19_000, 20_000, count), unit="D")
        return typed(products(count, seed)).assign(day=days).sort_values("label", ignore_index=True).reset_index()

    frame = table(200, 4)
    frame.assign(shape=frame["shape"].map(str)).rename(columns=names).to_parquet(tmp_path / "a.parquet")
    frame = frame.rename(columns=names)
    assert "but not 'index'" in ecoc("train", tmp_path / "a.parquet", "--out", tmp_path / "model").stderr
    with pytest.warns(UserWarning) as caught:
        classifier = ECOCClassifier(n_jobs=1).fit(frame.drop(columns="label"), frame.label)
    assert any("'index'" in str(each.message) for each in caught)
    new = table(40, 5).rename(columns=names)
    expected = dask_ecoc.load(tmp_path / "model").predict(new, top=3)
    labels, probabilities = classifier.predict_top_k(new.drop(columns="label"), k=3)
    assert labels[:, 0].tolist() == expected.labels[:, 0].tolist() == new.label.tolist()
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-4)


@pytest.mark.parametrize("way", ["frame", "file"])
def test_a_model_records_the_form_of_each_numeric_column(ecoc, tmp_path, way):
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    vectors = {name: list(rng.normal(size=(60, width)) + labels[:, None]) for name, width in (("a", 2), ("b", 3))}
    frame = pd.DataFrame({"a": vectors["a"], "x": rng.random(60), "b": vectors["b"], "day": date(2024, 2, 1)})
    if way == "frame":
        ECOCClassifier(n_jobs=1).fit(frame, labels).save(tmp_path / "model")
    else:
        frame.assign(label=labels).to_parquet(tmp_path / "a.parquet")
        ecoc("train", tmp_path / "a.parquet", "--out", tmp_path / "model")
    loaded, sound = dask_ecoc.load(tmp_path / "model"), {"a": [1, 1], "x": 0.5, "b": [1, 1, 1], "day": "2024-02-01"}
    for gaps in ("a", "b", "ab", "axb"):
        row = sound | dict.fromkeys(gaps)
        expected = loaded.predict([sound, row]).probabilities[1:]
        (path := tmp_path / "a.jsonl").write_text(json.dumps(row))
        answers = [loaded.predict(alone).probabilities for alone in ([row], pd.DataFrame([row]))]
        for probabilities in (*answers, predicted(ecoc, tmp_path / "model", path)[1]):
            np.testing.assert_allclose(probabilities, expected, rtol=1e-3, atol=1e-6)
    for slip in ({"a": [1, 1, 1], "b": [1, 1]}, {"a": 1}, {"x": "2024-02-01"}, {"x": date(2024, 2, 1)}, {"day": 7}):
        for rows in ([sound | slip], pd.DataFrame([sound | slip]), [sound, sound | slip]):
            with pytest.raises(InputError, match=f"row {len(rows) - 1}: column '{next(iter(slip))}'"):
                loaded.predict(rows)


def test_zero_and_a_missing_number_have_one_spelling_each():
    odd, usual = (as_table(np.array([[sign * 0.0, np.copysign(np.nan, sign)]]), {}) for sign in (-1, 1))
    assert content_of(odd) == content_of(usual)


def test_ids_and_kept_columns_keep_their_types(model, ecoc, tmp_path):
    extra = {"id": [2**60 + 1, 7], "day": [date(2024, 2, 1), None], "tags": [[[1], None], None], "cost": [1.5, None]}
    table = pa.Table.from_pandas(typed(products(2, 6)))
    for name, column in extra.items():
        table = table.append_column(name, pa.array(column))
    pq.write_table(table, path := tmp_path / "a.parquet")
    command = "predict", model, path, "--keep-columns", "day,tags,cost"
    ecoc(*command, "--out", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").select(list(extra)).equals(pa.table(extra))
    first = json.loads(ecoc(*command, "--out", "-").stdout.splitlines()[0])
    assert [first[name] for name in extra] == [2**60 + 1, "2024-02-01", [[1], None], 1.5]
    assert '2024-02-01,"[[1], null]",1.5,' in ecoc(*command, "--out", "-", "--out-format", "csv").stdout


@pytest.mark.parametrize(("given", "ids"), [([5, None], [5, None]), ([5, "x"], ["5", "x"])])
def test_ids_of_several_types_are_text(model, ecoc, tmp_path, given, ids):
    for number, each in enumerate(given):
        (tmp_path / f"{number}.jsonl").write_text(json.dumps(products(1, 7)[0] | {"id": each}))
    lines = ecoc("predict", model, tmp_path, "--out", "-").stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == ids


def test_a_model_without_a_schema_reads_categories_as_they_are_written():
    rows = [{"dept": each} for each in ("3.0", "3", 3.0, "e\u0301", "é")]
    for facts, distinct in ({}, 4), ({"schema": {"absent_keys": False, "forms": {}}}, 2):
        options = ReadOptions().for_model(facts, from_files=False)
        indices = as_table(rows, {"categorical_columns": ["dept"]}, options=options)["indices"].to_pylist()
        assert len(set(map(tuple, indices))) == distinct and indices[1] == indices[2]

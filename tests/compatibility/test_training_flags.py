"""Each flag of `ecoc train` and `ecoc advise` that says what is learned, with each of its choices."""

import json
from pathlib import Path

import pytest

import dask_ecoc

# A row has a command's arguments, and the settings that the model must then record.
GROUPED = [
    ("text.csv --recipe grouped --seed 3 --passes 2 --rate 1.5", {"seed": 3, "passes": 2, "rate": 1.5}),
    ("text.csv --segments 1 --partitions 2 --class-balance 1", {"segments": 1, "partitions": 2, "class_balance": 1}),
    ("text.csv --assignment tree --quantise", {"assignment": "tree", "quantise": True}),
    ("text.csv --assignment random --no-quantise", {"assignment": "random", "quantise": False}),
    ("dense.npy --compress 10 --projection achlioptas", {"compress": 10, "projection": "achlioptas"}),
    ("dense.npy --compress 10 --projection very-sparse", {"projection": "very-sparse"}),
    ("dense.npy --compress auto --projection gaussian", {"compress": "auto", "projection": "gaussian"}),
]
BCH = [
    ("text.csv --code bch --columns 7 --assignment greedy --similarity pairs.csv", {"code": "bch", "columns": 7}),
    ("text.csv --code simplex --assignment random --loss logistic", {"code": "simplex", "loss": "logistic"}),
    ("text.csv --code random --columns 16 --loss hinge", {"code": "random", "loss": "hinge"}),
    ("text.csv --code one-vs-all --learner sgd --loss squared --decoding soft", {"code": "one-vs-all"}),
    ("text.csv --code all-pairs --decoding hard", {"code": "all-pairs", "decoding": "hard"}),
    ("dense.npy --learner hard-svm", {"learner": "hard-svm"}),
    ("dense.npy --learner fisher --dimension 10 --projection sign", {"learner": "fisher", "dimension": 10}),
    ("dense.npy --learner kernel-fisher", {"learner": "kernel-fisher"}),
    ("dense.npy --learner fisher-ensemble --members 9 --voting", {"members": 9, "voting": True}),
    ("dense.npy --learner bound-minimiser --dimension 8", {"learner": "bound-minimiser"}),
]
# The first release accepted these, although some flag in each had no effect. They must go on being accepted.
WITHOUT_EFFECT = [
    "text.csv --code bch --learner sgd --loss squared --decoding soft --members 100",
    "text.csv --recipe bch --class-balance 0.5 --members 100",
    "text.csv --projection sign",
    "text.csv --compress 16 --passes 2 --rate 1 --segments 2 --assignment greedy",
    "text.csv --recipe bch --compress 16 --passes 2 --rate 1",
    "text.csv --recipe bch --learner vw --no-quantise",
    "text.csv --recipe bch --assignment random --similarity pairs.csv",
    "text.csv --segments 3",
    "dense.npy --passes 2 --rate 1 --segments 2 --assignment tree",
    "dense.npy --recipe bch --passes 2 --rate 1 --no-quantise",
    "dense.npy --recipe bch --learner hard-svm --loss squared --projection sign --no-quantise",
    "dense.npy --delimiter ; --quotes text --decimal , --encoding cp1252 --first-label --hash-features",
]
ADVICE = [
    "text.csv --recipe grouped --seed 1 --passes 2 --rate 1 --assignment tree --segments 1 --partitions 2",
    "dense.npy --class-balance 0 --no-quantise --projection sign --validation dense.npy",
    "text.csv --recipe bch --code bch --columns 7 --similarity pairs.csv --loss squared --decoding soft --quantise",
    "dense.npy --recipe bch --learner fisher-ensemble --members 3 --voting --dimension 3",
]


@pytest.fixture
def train(shell, cluster):
    """Trains `model`, checks that it has learned its first input, and gives the settings that it records."""

    def run(arguments):
        result = json.loads(shell(f"train {arguments} --test {arguments.split()[0]} --out model --json {cluster}"))
        assert result["test"]["top1"] > 0.8
        return json.loads(Path("model/model.json").read_text("utf-8"))["facts"]["settings"]

    return run


@pytest.mark.parametrize(("arguments", "settings"), GROUPED, ids=[row[0] for row in GROUPED])
def test_the_default_recipe(train, arguments, settings):
    assert train(arguments).items() >= (settings | {"recipe": "grouped"}).items()


@pytest.mark.parametrize(("arguments", "settings"), BCH, ids=[row[0] for row in BCH])
def test_the_bch_recipe(train, arguments, settings):
    assert train(f"{arguments} --recipe bch").items() >= (settings | {"recipe": "bch"}).items()


@pytest.mark.parametrize("arguments", WITHOUT_EFFECT)
def test_flags_without_effect_are_accepted(train, arguments):
    train(arguments)
    assert len(dask_ecoc.load("model").classes) == 4


def test_several_inputs_and_kept_work_files(shell, cluster):
    inputs = "text.csv more.csv --test test.csv --test text.tsv --validation text.jsonl --validation text.parquet"
    result = json.loads(shell(f"train {inputs} --out model --work scratch --keep-work --json {cluster}"))
    assert result["test"]["rows"] == json.loads(shell("inspect model --json"))["rows"] == 240
    assert any(Path("scratch").iterdir())


@pytest.mark.parametrize("arguments", ADVICE)
def test_advice_takes_the_same_flags(shell, arguments):
    advice = json.loads(shell(f"advise {arguments} --try 6 --try 8 --tolerance 100 --json"))
    assert [each["dimension"] for each in advice["candidates"]] == [6, 8]
    assert (advice["tolerance"], advice["advised"]) == (100, 6)

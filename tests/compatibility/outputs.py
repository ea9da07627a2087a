"""Run every command that gives JSON, on the files of `inputs.py` in the current folder."""

import json
from pathlib import Path

TRAININGS = {
    "grouped": "text.csv --test test.csv",
    "greedy": "text.csv --assignment greedy",
    "bch": "text.csv --recipe bch",
    "dense": "dense.npy",
    "dense-bch": "dense.npy --recipe bch",
    "compressed": "dense.npy --compress 8",
    "fisher": "dense.npy --recipe bch --learner fisher",
}


def json_outputs(shell, cluster):
    """By a name for each output. `cluster` is the flag that says where training runs."""
    return _of_models(shell, cluster) | _of_inputs(shell) | _of_a_store(shell, cluster)


def _read(path):
    return json.loads(Path(path).read_text("utf-8"))


def _of_models(shell, cluster):
    outputs = {}
    for name, arguments in TRAININGS.items():
        outputs[f"train {name}"] = json.loads(shell(f"train {arguments} --out {name} --json {cluster}"))
        outputs[f"facts of {name}"] = _read(f"{name}/model.json")["facts"]
    for name in ("grouped", "bch"):
        outputs[f"evaluate {name}"] = json.loads(shell(f"evaluate {name} test.csv --bounds --json"))
        outputs[f"inspect {name}"] = json.loads(shell(f"inspect {name} --json"))
    outputs["train labels"] = json.loads(shell(f"train tags.jsonl --multi-label --out tags --json {cluster}"))
    outputs["evaluate labels"] = json.loads(shell("evaluate tags tags.jsonl --json"))
    outputs["explain"] = json.loads(shell("explain grouped pan --json"))
    outputs["run.json"] = _read("grouped/run.json")
    Path("plain.toml").write_text('train = "text.csv"\ntest = "test.csv"\nout = "plain"')
    outputs["run without a store"] = json.loads(shell(f"run plain.toml --json {cluster}"))
    return outputs


def _of_inputs(shell):
    lines = ["inspect text.csv", "inspect dense.npy", "inspect sparse.svm", "advise dense.npy --try 8 --tolerance 100"]
    lines += ["inspect tags.jsonl --multi-label", "audit test.csv --folds 2"]
    return {line: json.loads(shell(f"{line} --json")) for line in lines}


def _of_a_store(shell, cluster):
    def run(inputs, exit_code=0):
        Path("job.toml").write_text(f'train = {inputs}\ntest = "test.csv"\nout = "store"\n[store]\ngate_share = 0.2')
        return json.loads(shell(f"run job.toml --json {cluster}", exit_code))

    outputs = {
        "run, full": run(["text.csv"]),
        "run, unchanged": run(["text.csv"]),
        "run, warm": run(["text.csv", "more.csv"]),
        "run, rejected": run(["mislabelled.csv"], exit_code=4),
        "run, failed": run(["absent.csv"], exit_code=2),
    }
    outputs["stored summary"] = _read(f"store/runs/{outputs['run, warm']['run']}.json")
    outputs["versions"] = json.loads(shell("versions store --json"))
    outputs["inspect store"] = json.loads(shell("inspect store --json"))
    return outputs

"""Use a saved model on an input of any size."""

import re
import uuid
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.errors import InputError
from dask_ecoc.jobs.evaluate.stages import merge_tallies, summarise_tallies, tally_part, tally_shard
from dask_ecoc.jobs.predict import stages as decode
from dask_ecoc.jobs.predict.outputs import WRITERS
from dask_ecoc.jobs.predict.stages import Predicted, SavedModel, save_predictions
from dask_ecoc.model import folder
from dask_ecoc.model.store_state import resolve
from dask_ecoc.runtime.runner import Runner, Task
from dask_ecoc.settings.checking import checked
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage import files

if TYPE_CHECKING:  # it leads to `distributed`, which prediction does without
    from dask_ecoc.recipes.shared.fitted import Fitted

_PART_NAME = re.compile(r"part-\d+\.parquet")
_TRIAL_ROWS = 4000


def open_model(path: str) -> tuple[SavedModel, dict[str, Any]]:
    """A model folder, or a store's current version, and its description."""
    url = resolve(files.absolute(path))
    description = folder.read_description(url)
    return SavedModel(url, folder.fingerprint(description)), description


def reading_options(description: dict[str, Any], given: dict[str, Any]) -> ReadOptions:
    """Columns are named as they were in training, unless the user names others."""
    if "weight_column" in given:
        raise InputError("--weight-column is for training; here every row counts once")
    if "id_column" in given:
        return checked(ReadOptions, description["facts"]["input"] | given | {"weight_column": None})
    return checked(ReadOptions, description["facts"]["input"] | given).after_training()


def evaluate(runner: Runner, model: SavedModel, rows: Parsed) -> dict[str, Any]:
    rows_before = accumulate((part.rows for part in rows.parts), initial=0)
    return summarise(runner, model, [runner.submit(tally_part, model, *each) for each in zip(rows.parts, rows_before)])


def tally_trial(runner: Runner, fitted: "Fitted") -> list[Task]:
    """Start on some validation rows, so that a model that was given no test rows still has metrics to report."""
    tallies, left = [], _TRIAL_ROWS
    for shard in fitted.trial.shards:
        if left > 0:
            tallies.append(runner.submit(tally_shard, fitted.trial.parts, shard, left, fitted.facts["classes"]))
        left -= shard.rows
    return tallies


def summarise(runner: Runner, model: SavedModel, tallies: list[Task]) -> dict[str, Any]:
    return dict(runner.result(runner.submit(summarise_tallies, runner.reduce(merge_tallies, tallies), model)))


def is_folder(out: str) -> bool:
    """Whether predictions go to a folder of Parquet parts. Refuses a file of an unknown kind."""
    suffix = re.search(r"\.[A-Za-z]\w*$", out)
    filesystem, path = files.locate(out)
    is_stream = out == "-" or (not suffix and filesystem.exists(path) and not filesystem.isdir(path))
    if is_stream or (suffix and suffix[0].lower() not in WRITERS):
        raise InputError(
            f"{out}: predictions are written as {', '.join(WRITERS)}, or to a folder (end its name with /)"
        )
    others = (
        [] if suffix else [name for name in files.names_in(out) if not (_PART_NAME.fullmatch(name) or name[0] == ".")]
    )
    if others:
        raise InputError(f"{out} holds other files, such as {others[0]}; give the predictions a folder of their own")
    return not suffix


def predict(
    runner: Runner, model: SavedModel, rows: Parsed, out: str, top: int, min_probability: float
) -> dict[str, int]:
    """Write one result for each row, in order. `top` is at most the model's class count."""
    url, attempt = files.absolute(out), uuid.uuid4().hex
    done: list[Predicted] = runner.result(
        [runner.submit(decode.predict_part, model, part, top, min_probability) for part in rows.parts]
    )
    outputs = {url: [file for each in done for file in each.files]}
    if is_folder(out):
        outputs = {f"{url}/part-{number:06d}.parquet": each.files for number, each in enumerate(done)}
        for name in filter(_PART_NAME.fullmatch, files.names_in(url)):
            files.remove(f"{url}/{name}")
    with_ids = any(each.with_ids for each in done)
    runner.result(
        [runner.submit(save_predictions, parts, name, top, with_ids, attempt) for name, parts in outputs.items()]
    )
    return {name: sum(getattr(each, name) for each in done) for name in ("rows", "unanswered", "unseen_features")}

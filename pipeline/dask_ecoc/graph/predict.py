"""Use a saved model on an input of any size."""

import re
import uuid
from typing import Any

from dask_ecoc.errors import InputError
from dask_ecoc.graph.inputs import Parsed
from dask_ecoc.graph.runner import Runner
from dask_ecoc.model import folder
from dask_ecoc.outputs import WRITERS
from dask_ecoc.readers.options import ReadOptions
from dask_ecoc.settings import checked
from dask_ecoc.stages import decode
from dask_ecoc.stages.decode import Predicted, SavedModel
from dask_ecoc.stages.publish import save_predictions
from dask_ecoc.storage import files
from dask_ecoc.store.pointer import resolve

_PART_NAME = re.compile(r"part-\d+\.parquet")


def open_model(path: str) -> tuple[SavedModel, dict[str, Any]]:
    """A model folder, or a store's current version, and its description."""
    url = resolve(files.absolute(path))
    description = folder.read_description(url)
    return SavedModel(url, folder.fingerprint(description)), description


def reading_options(description: dict[str, Any], given: dict[str, Any]) -> ReadOptions:
    """Columns are named as they were in training, unless the user names others. Weights and ids need not be there."""
    saved = {name: value for name, value in description["facts"]["input"].items() if name != "weight_column"}
    return checked(ReadOptions, saved | given)


def evaluate(runner: Runner, model: SavedModel, rows: Parsed) -> dict[str, Any]:
    tallies = runner.reduce(
        decode.merge_tallies, [runner.submit(decode.tally_part, model, part) for part in rows.parts]
    )
    metrics: dict[str, Any] = runner.result(runner.submit(decode.summarise, tallies, model))
    return metrics


def is_folder(out: str) -> bool:
    """Whether predictions go to a folder of Parquet parts. Refuses a file of an unknown kind."""
    suffix = re.search(r"\.[A-Za-z]\w*$", out)
    if suffix and suffix[0].lower() not in WRITERS:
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
    if not rows.parts:
        raise InputError("the input has no rows")
    url, attempt = files.absolute(out), uuid.uuid4().hex
    done: list[Predicted] = runner.result(
        [runner.submit(decode.predict_part, model, part, top, min_probability) for part in rows.parts]
    )
    outputs = {url: [each.file for each in done]}
    if is_folder(out):
        outputs = {f"{url}/part-{number:06d}.parquet": [each.file] for number, each in enumerate(done)}
        for name in filter(_PART_NAME.fullmatch, files.names_in(url)):
            files.remove(f"{url}/{name}")
    with_ids = any(each.with_ids for each in done)
    runner.result(
        [runner.submit(save_predictions, parts, name, top, with_ids, attempt) for name, parts in outputs.items()]
    )
    return {name: sum(getattr(each, name) for each in done) for name in ("rows", "unanswered", "unseen_features")}

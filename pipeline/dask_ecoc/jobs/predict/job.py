"""The order of a prediction's tasks: decode each part of the input, and join the answers into the output."""

import re
import uuid

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.errors import InputError
from dask_ecoc.jobs.predict.outputs import WRITERS
from dask_ecoc.jobs.predict.stages import predict_part, save_predictions
from dask_ecoc.jobs.saved_model import SavedModel
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.storage import files

_PART_NAME = re.compile(r"part-\d+\.parquet")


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
    url = files.absolute(out)
    attempt = uuid.uuid4().hex
    done = runner.result([runner.submit(predict_part, model, part, top, min_probability) for part in rows.parts])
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

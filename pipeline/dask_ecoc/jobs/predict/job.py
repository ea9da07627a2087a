"""The order of a prediction's tasks: decode each part of the input, and join the answers into the output."""

import uuid

from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.jobs.portions import in_portions
from dask_ecoc.jobs.predict.destination import Destination
from dask_ecoc.jobs.predict.stages import predict_part, save_predictions
from dask_ecoc.jobs.saved_model import SavedModel
from dask_ecoc.runtime.runner import Runner

_COUNTS = ("rows", "unanswered", "unseen_features", "wild_numbers")


def predict(
    runner: Runner,
    model: SavedModel,
    rows: Parsed,
    out: Destination,
    top: int,
    min_probability: float,
    names: bool = False,
) -> dict[str, int]:
    """Write one result for each row, in order. `top` is at most the model's class count."""
    attempt = uuid.uuid4().hex
    rows = in_portions(runner, model, rows)
    tasks = [runner.submit(predict_part, model, part, top, min_probability, names) for part in rows.parts]
    for part, task in zip(rows.parts, tasks):
        runner.discard(part, after=task)
    done = runner.result(tasks)
    if out.is_folder:
        outputs = {out.part(number): each.files for number, each in enumerate(done)}
    else:
        outputs = {out.url: [file for each in done for file in each.files]}
    with_ids = any(each.with_ids for each in done)
    runner.result(
        [runner.submit(save_predictions, parts, name, top, with_ids, attempt) for name, parts in outputs.items()]
    )
    return {name: sum(getattr(each, name) for each in done) for name in _COUNTS}

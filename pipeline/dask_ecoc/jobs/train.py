"""The whole pipeline: parse, shard, fit a recipe, save, evaluate."""

import time
import uuid
from dataclasses import replace
from typing import Any

from dask_ecoc import __version__
from dask_ecoc.dataset.data import Data, extend, prepare
from dask_ecoc.dataset.inputs import Parsed, parse
from dask_ecoc.errors import InputError
from dask_ecoc.jobs.predict.job import evaluate, summarise, tally_trial
from dask_ecoc.jobs.predict.stages import SavedModel
from dask_ecoc.model import folder
from dask_ecoc.model.folder import write_part
from dask_ecoc.model.kinds import load_part
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.recipes.bch import recipe as bch
from dask_ecoc.recipes.compressed.recipe import compressed
from dask_ecoc.recipes.dense import recipe as dense
from dask_ecoc.recipes.grouped import recipe as grouped
from dask_ecoc.recipes.shared.fitted import ColdStart, Fitted
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.settings.job import Job
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.files import File, absolute
from dask_ecoc.storage.work import Work, stage

_SPARSE_RECIPES = {"grouped": grouped, "bch": bch}


def train(runner: Runner, job: Job) -> dict[str, Any]:
    """Write the model, and return the record of the run that is saved beside it."""
    start, out = time.perf_counter(), absolute(job.out)
    rows = parse(runner, list_sources(job.train), job.input)
    options = rows.with_columns(job.input)
    validation = parse_like(runner, job.validation, options, rows)
    test = parse_like(runner, job.test, options.after_training(), rows)
    fitted = fit(runner, rows, validation, job.model)
    tallies = [] if test else tally_trial(runner, fitted)
    model = save(runner, fitted, out, options)
    run: dict[str, Any] = {"seconds": time.perf_counter() - start, "skipped_rows": rows.skipped}
    if test:
        run["test"] = evaluate(runner, model, test)
    elif tallies:
        run["validation"] = summarise(runner, model, tallies)
    run |= {"stages": runner.stages(), "notes": runner.notes}
    folder.write_run(out, run)
    return run


def parse_like(runner: Runner, inputs: tuple[str, ...], options: ReadOptions, training: Parsed) -> Parsed | None:
    """Further labelled rows, read before training, so that a fault in them does not cost a whole run."""
    if not inputs:
        return None
    rows = parse(runner, list_sources(inputs), options)
    if rows.layout != training.layout:
        raise InputError(f"{inputs[0]} has rows with {rows.layout}, but the training rows have {training.layout}")
    return rows


def fit(runner: Runner, rows: Parsed, validation: Parsed | None, settings: Settings, gate: float = 0) -> Fitted:
    """A whole model's parts, in the work folder."""
    chosen = settings
    if settings.compress == "auto":
        from dask_ecoc.jobs.advise.job import Adviser  # not at the top: only this needs scikit-learn

        dimension = Adviser(runner, fit_shards, rows, validation, settings, gate).dimension()
        runner.note(f"compressing to {dimension} dimensions" if dimension else "not compressing: it may cost too much")
        chosen = settings.model_copy(update={"compress": dimension})
    data = prepare(runner, rows, validation, chosen, gate)
    return _complete(fit_shards(runner, data, chosen), data, settings)


def fit_shards(runner: Runner, data: Data, settings: Settings) -> Fitted:
    """The parts that follow the featuriser."""
    if isinstance(settings.compress, int):
        narrow, compressor = compressed(runner, data, settings.compress, settings)
        rest = fit_shards(runner, narrow, settings.model_copy(update={"compress": None}))
        return Fitted([compressor, *rest.parts], rest.facts | {"compressed": settings.compress}, trial=rest.trial)
    if settings.in_memory:
        return bch.fit_in_memory(runner, data, settings, dense.centroid_edges if data.features.dense else None)
    if data.features.dense:
        return dense.fit(runner, data, settings)
    fitted: Fitted = _SPARSE_RECIPES[settings.recipe].fit(runner, data, settings)
    return fitted


def warm_fit(
    runner: Runner, old: Fitted, added: Parsed, validation: Parsed | None, settings: Settings, gate: float = 0
) -> Fitted:
    """Go on from `old`, which had the same settings, with added rows. Raises ColdStart where that cannot be."""
    if old.checkpoint is None:
        raise ColdStart("this kind of model is always trained afresh")
    data = extend(runner, old.checkpoint.data, added, validation, settings, gate)
    if not data.shards:
        raise ColdStart("none of the added rows is for training")
    checkpoint = old.checkpoint.widened(data.features.width)
    fitted = _SPARSE_RECIPES[settings.recipe].warm(
        runner, replace(old, parts=old.parts[2:]), checkpoint, data, settings
    )
    return _complete(fitted, data, settings)


def _complete(fitted: Fitted, data: Data, settings: Settings) -> Fitted:
    facts = {
        "rows": data.classes.rows,
        "classes": data.classes.count,
        "features": data.features.width,
        "dense": data.features.dense,
        "values": data.features.values,
        "settings": settings.model_dump(exclude={"similarity"}),  # a URL can hold credentials
        "trained_by": __version__,
    }
    return replace(fitted, parts=[data.classes.part, data.features.part, *fitted.parts], facts=fitted.facts | facts)


def save(runner: Runner, fitted: Fitted, url: str, options: ReadOptions) -> SavedModel:
    """Workers write the arrays; the description that completes the model comes last."""
    folder.check_destination(url)
    attempt = uuid.uuid4().hex
    entries = runner.result([runner.submit(save_part, part, url, attempt) for part in fitted.parts])
    columns = {
        name: value
        for name, value in options.model_dump(mode="json").items()
        if "column" in name or name == "hash_features"
    }
    return SavedModel(url, folder.write_description(url, entries, fitted.facts | {"input": columns}))


@stage("save")
def save_part(work: Work, part: File, url: str, attempt: str) -> dict[str, Any]:
    return write_part(url, load_part(part))

"""The whole pipeline: parse, census, choose a recipe, shard, fit, save, evaluate."""

import time
import uuid
from collections import defaultdict
from dataclasses import replace
from typing import Any

from dask_ecoc.dataset.data import Counted, Data, take_census
from dask_ecoc.dataset.embedding import Embedder
from dask_ecoc.dataset.inputs import Parsed, parse_inputs
from dask_ecoc.dataset.side_information import SideInformation, open_side_information
from dask_ecoc.errors import InputError, LimitError
from dask_ecoc.jobs import recording
from dask_ecoc.jobs.evaluate.job import evaluate, evaluate_trial
from dask_ecoc.jobs.run_json import json_bytes, write_record
from dask_ecoc.jobs.saved_model import SavedModel
from dask_ecoc.kernels.ahead import compile_ahead
from dask_ecoc.model import folder
from dask_ecoc.model.kinds import load_part
from dask_ecoc.readers.listing import list_sources
from dask_ecoc.recipes.choose import choose, choose_for_labels, takes_narrow_rows
from dask_ecoc.recipes.preparing import extend, prepare
from dask_ecoc.recipes.shared.fitted import ColdStart, Fitted
from dask_ecoc.recipes.unused import note_unused
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Task
from dask_ecoc.settings.checking import shown_size
from dask_ecoc.settings.job import Job
from dask_ecoc.settings.learning import Settings
from dask_ecoc.settings.reading import ReadOptions
from dask_ecoc.storage.files import File, absolute
from dask_ecoc.storage.lock import FolderLock
from dask_ecoc.storage.secrets import redacted
from dask_ecoc.storage.work import Work, stage
from dask_ecoc.version import __version__

LEAST_PATH_SECONDS = 10  # a run that no cluster could shorten by more is not worth a note

_CLEARLY_MORE = 2  # threads for each that could be kept busy


def train(runner: Runner, job: Job) -> dict[str, Any]:
    """Write the model, and return the record of the run that is saved beside it."""
    start = time.perf_counter()
    sources = {role: list_sources(paths) for role, paths in job.inputs.items()}
    side_info = open_side_information(runner, job.model, job.input)
    inputs = parse_inputs(runner, sources, job.input, narrow=takes_narrow_rows(job.model))
    runner.keep(inputs.test)  # it may share files with the training rows
    facts = input_facts(inputs.options)
    fitted = fit(runner, inputs.train, inputs.validation, job.model, facts=facts, side_info=side_info, to_go_on=False)
    if not inputs.test and (caveat := fitted.trial.caveat()):
        runner.note(caveat)
    out = absolute(job.out)
    with folder.reserved(out) as lock:  # until the record is written, so that it measures this run's model
        model = save(runner, fitted, out, inputs.options, lock)
        run: dict[str, Any] = {"seconds": time.perf_counter() - start, "skipped_rows": inputs.train.skipped}
        if inputs.test:
            run["test"] = evaluate(runner, model, side_info.embedded(inputs.test))
        elif fitted.trial.answers:
            run["validation"] = evaluate_trial(runner, model, fitted.trial)
        run |= {"stages": runner.stages(), "notes": runner.notes}
        write_record(model.url, run, job.model.max_size)
    return run


def fit(
    runner: Runner,
    rows: Parsed,
    validation: Parsed | None,
    settings: Settings,
    gate: float = 0,
    facts: dict[str, Any] | None = None,
    *,
    side_info: SideInformation | None = None,
    to_go_on: bool = True,
) -> Fitted:
    """Learn a whole model, and leave its parts in the work folder. A share `gate` of the rows is left out.

    `facts` are those that the caller will save with the model, which count towards `max_size`. Without `to_go_on`,
    no warm start will follow. `side_info` is opened here unless given.
    """
    runner.trainings += 1
    side_info = side_info or open_side_information(runner, settings, ReadOptions())
    if side_info.embedder:
        _check_encoder(side_info.embedder.encoder, rows, settings)
    if not rows.parts and not validation:
        runner.note(
            "there are no rows to calibrate on, so probabilities are rough; a few hundred as --validation mend that"
        )
    if runner.is_local and settings.recipe == "grouped" and rows.parts and not rows.layout.numbers:
        compile_ahead(["sparse"])
    runner.keep(validation)
    census = take_census(runner, rows, gate, side_info.class_file)
    table = census.classes
    if validation and (unknown := recording.unknown_labels(runner, table.part, validation)).count == unknown.among:
        if rows.multi_label:
            raise InputError("no validation row has a label that training has, so probabilities cannot be fitted")
        runner.note("no validation row has a class that training has, so all probabilities are low")
    if rows.multi_label:
        recipe = choose_for_labels(settings, census.dense_width, table.count, rows.rows)
    else:
        recipe = choose(_with_compression_settled(runner, census, validation, settings), census.dense_width)
    note_unused(runner, recipe, rows.multi_label)
    data = prepare(runner, recipe, census, validation, side_info.embedder)
    data = replace(data, fact_bytes=json_bytes({"facts": facts}), to_go_on=to_go_on)
    runner.keep((data.first_parts, data.repeats))
    fitted = recipe.fit(runner, data)
    note_if_too_narrow(runner, takes_partitions="partitions" in recipe.takes())
    return recording.with_track_record(runner, _whole_model(fitted, data, settings), validation, settings.max_size)


def warm_fit(
    runner: Runner,
    old: Fitted,
    added: Parsed,
    validation: Parsed | None,
    settings: Settings,
    gate: float = 0,
    embedder: Embedder | None = None,
) -> Fitted:
    """Go on from `old`, which had the same settings, with added rows. Raises ColdStart where that cannot be."""
    if old.checkpoint is None:
        raise ColdStart("this kind of model is always trained afresh")
    runner.trainings += 1
    features = old.checkpoint.data.features
    recipe = choose(settings, features.width if features.dense else 0)
    note_unused(runner, recipe, added.multi_label)
    data = extend(runner, recipe, old.checkpoint.data, added, validation, gate, embedder)
    if not data.shards + data.held_out:  # every added row is held back, so there is nothing to learn
        return old
    fitted = _whole_model(recipe.warm(runner, old, old.checkpoint.widened(data.features.width), data), data, settings)
    if recording.PART in old.parts:  # it stands until the next full run, unless there are validation rows
        fitted = replace(fitted, parts=fitted.parts | {recording.PART: old.parts[recording.PART]})
    return recording.with_track_record(runner, fitted, validation, settings.max_size)


def save(runner: Runner, fitted: Fitted, url: str, options: ReadOptions, lock: FolderLock | None = None) -> SavedModel:
    """Write a model folder. Workers write the arrays, and the description that completes the model comes last."""
    attempt = uuid.uuid4().hex
    entries = runner.result([runner.submit(save_part, part, url, attempt) for part in fitted.parts.values()])
    fingerprint = folder.write_description(url, entries, fitted.facts | input_facts(options), lock)
    return SavedModel(url, fingerprint, embeds="encoder" in fitted.parts)


def input_facts(options: ReadOptions) -> dict[str, Any]:
    """What a model records of how its rows were read."""
    given = options.model_dump(mode="json")
    kept = {name: value for name, value in given.items() if "column" in name or name == "hash_features"}
    if options.multi_label:
        kept |= {"multi_label": True, "label_separator": options.label_separator}
    return {"input": kept, "schema": {"absent_keys": options.purpose.absent_keys, "forms": dict(options.purpose.forms)}}


@stage("save")
def save_part(work: Work, part: File, url: str, attempt: str) -> dict[str, Any]:
    """Copy a part out of the work folder. `attempt` is new in each run, since the destination may be gone."""
    return folder.write_part(url, load_part(part))


def _check_encoder(encoder: File, rows: Parsed, settings: Settings) -> None:
    """Refuse, before anything is embedded, a run that the encoder cannot serve."""
    if not rows.layout.text:
        raise InputError(f"encoder needs rows with text, but these have {rows.layout}; see --text-columns")
    if settings.max_size and settings.max_size <= encoder.size:
        limit, size = shown_size(settings.max_size), shown_size(encoder.size)
        raise LimitError(f"no model fits in a max_size of {limit}, since the encoder alone takes {size}")


def _with_compression_settled(
    runner: Runner, census: Counted, validation: Parsed | None, settings: Settings
) -> Settings:
    if settings.compress != "auto" or settings.encoder:
        return settings
    from dask_ecoc.jobs.advise.job import Adviser  # not at the top: it needs more of SciPy

    dimension = Adviser(runner, census, validation, settings).dimension()
    runner.note(f"compressing to {dimension} dimensions" if dimension else "not compressing: it may cost accuracy")
    return settings.model_copy(update={"compress": dimension})


def _whole_model(fitted: Fitted, data: Data, settings: Settings) -> Fitted:
    paths = {name: getattr(settings, name) for name in ("similarity", "classes")}
    facts = {
        "rows": data.classes.rows - data.classes.described,
        "classes": data.classes.count,
        "features": data.features.width,
        "dense": data.features.dense,
        "values": data.features.values,
        "settings": settings.model_dump() | {name: path and redacted(path) for name, path in paths.items()},
        "trained_by": __version__,
    }
    parts = data.first_parts | fitted.parts
    if data.repeats:
        parts["repeats"] = data.repeats
    return replace(fitted, parts=parts, facts=fitted.facts | facts, trial=replace(fitted.trial, copies=data.copies))


def critical_path(runner: Runner) -> list[Task]:
    """The chain of tasks that took longest in each phase, one after the other."""
    phases: dict[int, dict[str, list[Task]]] = defaultdict(dict)  # the longest chain that ends in each task
    for key, task in runner.lineage.tasks.items():
        chains = phases[task.phase]
        chains[key] = [*max((chains.get(need, []) for need in task.needs), key=_seconds, default=[]), task]
    return [task for phase in sorted(phases) if phase for task in max(phases[phase].values(), key=_seconds)]


def note_if_too_narrow(runner: Runner, *, takes_partitions: bool) -> None:
    """Tell the user if the cluster has clearly more threads than the tasks so far could keep busy."""
    tasks = list(runner.lineage.tasks.values())
    is_resumed = any(each.reused and each.stage != "parse" for each in tasks)
    if not runner.client or is_resumed:  # skipped tasks took no time
        return
    path_seconds = _seconds(critical_path(runner))
    if path_seconds < LEAST_PATH_SECONDS:
        return
    from dask_ecoc.runtime.cluster_watch import current_workers  # not at the top: it imports distributed

    threads = sum(worker["nthreads"] for worker in current_workers(runner.client, runner.guard).values())
    busy = round(_seconds(tasks) / path_seconds)
    if threads > _CLEARLY_MORE * busy:
        remedy = "raise --partitions, or use fewer workers" if takes_partitions else "fewer workers would be as quick"
        runner.note(f"the cluster has {threads:,} threads, but this run could keep only about {busy:,} busy; {remedy}")


def _seconds(tasks: list[Task]) -> float:
    return sum(task.seconds for task in tasks)

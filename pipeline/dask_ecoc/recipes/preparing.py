"""Give a recipe its shards, in the form that it learns from, once it is known to fit the workers."""

from dataclasses import replace

from dask_ecoc.dataset.census import (
    Features,
    extend_featuriser,
    list_classes,
    list_indices,
    make_dense_featuriser,
    make_sparse_featuriser,
    unfit_columns,
)
from dask_ecoc.dataset.copies import compared_buckets, gather_copies, list_rows
from dask_ecoc.dataset.data import Counted, Data, Shape, Sharding, count_rows, featurising_need
from dask_ecoc.dataset.descriptions import check_added_labels
from dask_ecoc.dataset.draws import DRAWS
from dask_ecoc.dataset.embedding import Embedder
from dask_ecoc.dataset.hold_out import Held, HoldOut, hold_out, hold_out_added, hold_out_none, validation_share
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.numbers import describe_survey, survey_numbers, survey_with
from dask_ecoc.dataset.remembering import remember
from dask_ecoc.dataset.shuffle import transposed
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.recipes.shared.fitted import ColdStart
from dask_ecoc.runtime.room import require_room
from dask_ecoc.runtime.runner import Runner
from dask_ecoc.runtime.tasks import Pending

_SAMPLE_ROWS, _SAMPLE_ROWS_A_CLASS = 100_000, 5


def prepare(
    runner: Runner,
    recipe: Recipe,
    census: Counted,
    validation: Parsed | None,
    embedder: Embedder | None = None,
    *,
    sampled: bool = False,
) -> Data:
    """Featurise and shard the training rows. With `sampled`, a large input gives only some, but some of every class."""
    settings = recipe.settings
    dense = recipe.dense and census.dense_width > 0
    remembers = recipe.remembers_repeats and not sampled
    classes = census.classes
    buckets = compared_buckets(census.rows.rows)
    listed = [runner.submit(list_rows, part, classes, dense, buckets) for part in census.rows.parts]

    generous = recipe.learns_held_out or sampled
    left_out = census.gate
    if sampled:
        held_share = 0 if validation else validation_share(classes.rows, generous)
        sample_share = max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_CLASS * classes.count) / classes.rows
        left_out = max(left_out, 1 - held_share - sample_share)
    gate = int(left_out * DRAWS)
    is_open = recipe.drafts_without_classes and not census.described and not sampled
    zero_shot = census.described.zero_shot if census.described else 0
    how = HoldOut(len(listed), settings.seed, gate, generous, is_open, zero_shot)
    by_bucket = gather_copies(runner, transposed(listed, buckets), classes, gate)
    if validation:
        held = [runner.submit(hold_out_none, pieces, how) for pieces in by_bucket]
    else:
        held = [runner.submit(hold_out, pieces, classes, how, len(by_bucket)) for pieces in by_bucket]
    listed = listed if remembers else []
    repeats = remember(runner, by_bucket, classes, settings.max_size) if remembers and not classes.multi_label else None
    if dense or census.rows.layout.numbers:  # their survey is planned by the rows that are learned
        held, listed, repeats = runner.result((held, listed, repeats))
    featuriser = _featuriser(runner, recipe, census, held, dense)
    held, listed, repeats, (features, number_notes) = runner.result((held, listed, repeats, featuriser))

    needs = {}
    if embedder:
        features = replace(features, vector_width=features.vector_width + embedder.width)
        needs["embed"] = embedder.need(classes.rows)
    shape = Shape.of(classes, features)
    require_room(runner, needs | {"featurise": featurising_need(shape)} | recipe.memory(shape), str(shape))
    if census.dense_width and not dense and not classes.multi_label:
        runner.note("this learner, loss or decoding takes dense rows as sparse; the defaults are far more accurate")
    for warning in [*(census.described.warnings if census.described else []), *classes.warnings, *number_notes]:
        runner.note(warning)

    rows, validation = _embedded(embedder, census.rows, validation)
    data = Sharding(runner, classes, features, settings).data(rows, held, validation)
    data = replace(data, described=census.described, encoder=embedder.encoder if embedder else None)
    copies = min(sum(each.repeats for each in held) / (classes.rows * (1 - left_out)), 1)
    return replace(data, repeats=repeats, listed=listed, copies=copies)


def extend(
    runner: Runner,
    recipe: Recipe,
    old: Data,
    added: Parsed,
    validation: Parsed | None,
    gate_share: float,
    embedder: Embedder | None = None,
) -> Data:
    """Shard added rows for a warm start. New classes and sparse features are numbered after the old ones."""
    settings = recipe.settings
    gate = int(gate_share * DRAWS)
    counts = count_rows(runner, added, old.features.style)
    if old.described:
        checking = runner.submit(check_added_labels, old.described.taxonomy, old.classes.part, counts)
        (node_gained_rows, warnings), counts = runner.result((checking, counts))
        if node_gained_rows:
            raise ColdStart("a node of the taxonomy has gained rows, and so becomes a class")
        for warning in warnings:
            runner.note(warning)
    table = runner.submit(list_classes, counts, [], added.integer_labels, gate, old.classes)
    if old.features.dense:
        survey = survey_with(runner, added, old.features.part, old.features.part)
        names = added.columns.get("numeric_columns", [])
        describing = runner.submit(describe_survey, survey, old.features.part, names)
        unfit, classes, notes = runner.result(
            (runner.submit(unfit_columns, counts, survey, old.features), table, describing)
        )
        if unfit:
            raise ColdStart(f"the added rows have {unfit:,} features that are new, or far outside their earlier range")
        for note in notes:
            runner.note(note)
        features = replace(old.features, values=classes.rows * old.features.width)
    else:
        features = runner.submit(extend_featuriser, counts, old.features, old.classes.rows)
    buckets = len(old.listed[0]) if old.listed else compared_buckets(added.rows)
    listed = old.listed + [runner.submit(list_rows, part, table, old.features.dense, buckets) for part in added.parts]
    classes, features, listed = runner.result((table, features, listed))
    by_bucket = gather_copies(runner, transposed(listed, buckets), classes, gate)
    remembers = old.listed and not classes.multi_label
    repeats = remember(runner, by_bucket, classes, settings.max_size) if remembers else None
    how = HoldOut(len(listed), settings.seed, gate, generous=True, is_open=not old.described)
    held = [
        runner.submit(hold_out_added, pieces, classes, old.classes, how, len(old.listed))
        if recipe.judges_by_added_rows and not validation
        else runner.submit(hold_out_none, pieces, how, len(old.listed))
        for pieces in by_bucket
    ]
    held, repeats = runner.result((held, repeats))
    added, validation = _embedded(embedder, added, validation)
    data = Sharding(runner, classes, features, settings).data(added, held, validation)
    data = replace(data, described=old.described, encoder=old.encoder)
    return replace(data, fact_bytes=old.fact_bytes, repeats=repeats, listed=listed if old.listed else [])


def _embedded(embedder: Embedder | None, rows: Parsed, validation: Parsed | None) -> tuple[Parsed, Parsed | None]:
    if not embedder:
        return rows, validation
    return embedder.embedded(rows), embedder.embedded(validation) if validation else None


def _featuriser(
    runner: Runner, recipe: Recipe, census: Counted, held: list[Held], dense: bool
) -> tuple[Pending[Features], Pending[list[str]]]:
    """Make the featuriser, and the notes on its numbers. A user's own estimator may need dense rows as they are."""
    submit = runner.submit
    rows = census.rows
    scaled = recipe.settings.estimator is None
    clean = recipe.settings.clean
    unit_rows = not recipe.takes_short_rows
    names = rows.columns.get("numeric_columns", [])
    if dense:
        indices = submit(list_indices, census.counts)
        survey = survey_numbers(runner, rows, held, indices, census.dense_width, scaled and clean)
        features = submit(make_dense_featuriser, rows.layout, indices, survey, scaled)
        return features, submit(describe_survey, survey, indices, names)
    counted = census.counts, rows.layout, census.style
    if not rows.layout.numbers:
        return submit(make_sparse_featuriser, *counted, None, unit_rows, vectors=False), []
    survey = survey_numbers(runner, rows, held, None, rows.layout.numbers, clean)
    features = submit(make_sparse_featuriser, *counted, survey, unit_rows, recipe.takes_vectors)
    return features, submit(describe_survey, survey, None, names)

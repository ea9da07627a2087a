"""Give a recipe its shards, in the form that it learns from, once it is known to fit the workers."""

from dask_ecoc.dataset.census import make_featuriser
from dask_ecoc.dataset.data import Counted, Data, Shape, Sharding, featurising_need
from dask_ecoc.dataset.draws import DRAWS
from dask_ecoc.dataset.inputs import Parsed
from dask_ecoc.dataset.shards import HoldOut
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.runtime.room import require_room
from dask_ecoc.runtime.runner import Runner

_SAMPLE_ROWS, _SAMPLE_ROWS_A_CLASS = 100_000, 5


def prepare(
    runner: Runner, recipe: Recipe, census: Counted, validation: Parsed | None, *, sampled: bool = False
) -> Data:
    """Featurise and shard the training rows. With `sampled`, a large input gives only some, but some of every class."""
    dense = recipe.dense and census.dense_width > 0
    scaled = recipe.settings.estimator is None  # a user's own estimator may need the features as they are
    featuriser = runner.submit(make_featuriser, census.counts, census.rows.layout, dense, scaled).output
    classes, features = runner.result((census.classes, featuriser))

    shape = Shape.of(classes, features)
    require_room(runner, {"featurise": featurising_need(shape)} | recipe.memory(shape), str(shape))
    if census.dense_width and not dense:
        runner.note("this learner, loss or decoding takes dense rows as sparse; the defaults are far more accurate")
    for warning in classes.warnings:
        runner.note(warning)

    held_share = 0 if validation else _validation_share(classes.rows, recipe.learns_held_out or sampled)
    left_out = census.gate
    if sampled:
        sample_share = max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_CLASS * classes.count) / classes.rows
        left_out = max(left_out, 1 - held_share - sample_share)
    held = HoldOut(gate=int(left_out * DRAWS), validation=int((1 - held_share) * DRAWS))
    if not sampled:  # or else training on all the rows may follow
        runner.discard(census.counts)
    sharding = Sharding(runner, classes, features, recipe.settings, last_use=not sampled)
    return sharding.data(census.rows, held, validation)


def _validation_share(rows: int, generous: bool) -> float:
    return min(16_000 / rows, max(0.1, min(0.25, 500 / rows))) if generous else min(2_000 / rows, 0.05)

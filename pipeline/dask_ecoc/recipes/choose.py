"""The one place that picks a recipe, from the settings and the census. docs/architecture.md has it as a table."""

from dask_ecoc.recipes.bch.recipe import BchRecipe
from dask_ecoc.recipes.compressed.recipe import CompressedRecipe
from dask_ecoc.recipes.dense.recipe import DenseCodeRecipe, DenseRecipe
from dask_ecoc.recipes.dense.sizing import PROJECTED_FEATURES
from dask_ecoc.recipes.grouped.recipe import GroupedRecipe
from dask_ecoc.recipes.interface import Recipe
from dask_ecoc.settings.learning import Settings

_STREAMING_LEARNERS = ("sgd", "vw")
_SOLVABLE = ("sgd", "squared", "soft")  # the learner, loss and decoding that the dense solve can stand in for


def choose(settings: Settings, dense_width: int) -> Recipe:
    """Pick the recipe. `dense_width` is the number of features if the rows are dense, and otherwise 0.

    A `compress` of "auto" must have been settled by now; if it has not, nothing is compressed.
    """
    if isinstance(settings.compress, int):
        return CompressedRecipe(settings, _uncompressed(settings, dense=True), settings.compress)
    recipe = _uncompressed(settings, dense=dense_width > 0)
    return CompressedRecipe(settings, recipe, PROJECTED_FEATURES) if dense_width > recipe.most_features else recipe


def _uncompressed(settings: Settings, dense: bool) -> Recipe:
    if settings.recipe == "grouped":
        return DenseRecipe(settings) if dense else GroupedRecipe(settings)
    if settings.estimator is not None or settings.learner not in _STREAMING_LEARNERS:
        from dask_ecoc.recipes.whole_data.recipe import WholeDataRecipe  # not at the top: it needs scikit-learn

        return WholeDataRecipe(settings, dense)
    if dense and (settings.learner, settings.loss, settings.decoding) == _SOLVABLE:
        return DenseCodeRecipe(settings)
    return BchRecipe(settings)

import pytest
from sklearn.linear_model import LogisticRegression

from dask_ecoc.recipes.choose import choose
from dask_ecoc.settings.learning import Settings

SPARSE, DENSE, WIDE = 0, 100, 9000
BCH = {"recipe": "bch"}


@pytest.mark.parametrize(
    ("settings", "width", "expected", "dimension", "dense"),
    [
        ({}, SPARSE, "GroupedRecipe", None, False),
        ({}, DENSE, "DenseRecipe", None, True),
        ({}, WIDE, "DenseRecipe", 4096, True),
        ({"compress": 64}, SPARSE, "DenseRecipe", 64, True),
        (BCH, SPARSE, "BchRecipe", None, False),
        (BCH, DENSE, "DenseCodeRecipe", None, True),
        (BCH | {"compress": 64}, SPARSE, "DenseCodeRecipe", 64, True),
        (BCH | {"learner": "vw"}, DENSE, "BchRecipe", None, False),
        (BCH | {"decoding": "hard"}, WIDE, "BchRecipe", None, False),
        (BCH | {"loss": "hinge", "compress": 64}, DENSE, "BchRecipe", 64, False),
        (BCH | {"learner": "fisher"}, SPARSE, "WholeDataRecipe", None, False),
        (BCH | {"learner": "fisher", "compress": 64}, SPARSE, "WholeDataRecipe", 64, True),
        (BCH | {"estimator": LogisticRegression()}, WIDE, "WholeDataRecipe", None, True),
    ],
)
def test_which_input_takes_which_path(settings, width, expected, dimension, dense):
    recipe = choose(Settings(**settings), width)
    assert type(getattr(recipe, "inner", recipe)).__name__ == expected
    assert (getattr(recipe, "dimension", None), recipe.dense) == (dimension, dense)

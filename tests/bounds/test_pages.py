import doctest
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["bounds.md", "learners.md"])
def test_examples_give_what_they_show(page):
    path = Path(__file__).parents[2] / "docs" / page
    failed, attempted = doctest.testfile(str(path), module_relative=False, encoding="utf-8")
    assert attempted and not failed

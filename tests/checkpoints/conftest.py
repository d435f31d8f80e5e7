import warnings

import pytest

import primezeta
from checkpoints.helpers import BLOCKS, ROWS


def _construct(arm):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", primezeta.CodebookWarning)
        return primezeta.construct(ROWS, BLOCKS, arm)


@pytest.fixture(scope="session")
def book():
    return _construct("prime_zeta")


@pytest.fixture(scope="session")
def control():
    return _construct("tangent_null")


@pytest.fixture(scope="session")
def codebook(tmp_path_factory, book, control):
    """The folder of `book`, with that of `control` beside it."""
    from primezeta.store.writer import write_codebook

    arms = tmp_path_factory.mktemp("artifacts") / book.recipe.default_name
    for each in (book, control):
        write_codebook(arms / each.recipe.label, each)
    return arms / book.recipe.label


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)

import shutil

import pytest

from store.helpers import build


@pytest.fixture(scope="session")
def _pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pristine") / "name" / "prime_zeta"
    return folder, build(folder)


@pytest.fixture
def book(_pristine):
    """The table in `folder`."""
    return _pristine[1]


@pytest.fixture
def folder(_pristine, tmp_path):
    """A codebook of 300 tokens and 3 blocks that the test may damage."""
    return shutil.copytree(_pristine[0], tmp_path / "artifacts" / "v300_b3" / "prime_zeta")

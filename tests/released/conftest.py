"""What release 1 (commit 881ee25) wrote. If a test here fails, mend the code, not the fixture."""

import hashlib
import tarfile
from pathlib import Path

import pytest

FIXTURE = Path(__file__).parents[1] / "fixtures" / "release-1.tar.gz"
FIXTURE_SHA256 = "e3c1476b519d9e2b6882dff38a26ac1b1d8427892c867e70dbd955c645d0078d"


@pytest.fixture
def release_1(tmp_path, monkeypatch):
    """A user's folder with configurations, builds, a study and layers, as the working folder."""
    assert hashlib.sha256(FIXTURE.read_bytes()).hexdigest() == FIXTURE_SHA256
    with tarfile.open(FIXTURE) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "release-1")
    return tmp_path / "release-1"

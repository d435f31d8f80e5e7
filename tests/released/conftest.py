"""What earlier releases wrote. If a test here fails, mend the code, never the fixture."""

import hashlib
import tarfile
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
SHA256 = {
    "release-1": "e3c1476b519d9e2b6882dff38a26ac1b1d8427892c867e70dbd955c645d0078d",
    "release-2": "d02c9dde26704aadc811ad0750a226ad007e464096038436bb112c312a690188",
    "format-3": "ed79860c3b08108d4e78919570c060b8f618b803e16b04f20d185047e36a1828",
}


def enter(name, tmp_path, monkeypatch):
    """Unpack a user's folder of builds, a study and saved layers, and work in it."""
    archive = FIXTURES / f"{name}.tar.gz"
    assert hashlib.sha256(archive.read_bytes()).hexdigest() == SHA256[name]
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / name)
    return tmp_path / name


@pytest.fixture
def release_1(tmp_path, monkeypatch):
    """Written by commit 881ee25."""
    return enter("release-1", tmp_path, monkeypatch)


@pytest.fixture
def release_2(tmp_path, monkeypatch):
    """Written by commit f104b2c."""
    return enter("release-2", tmp_path, monkeypatch)


@pytest.fixture
def format_3(tmp_path, monkeypatch):
    """The first tables without roots, and a model whose head is tied to one."""
    return enter("format-3", tmp_path, monkeypatch)

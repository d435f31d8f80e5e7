"""A fault in the surroundings is mended or named, and never passes for a difference."""

import errno
import os
import subprocess
import sys

import pytest

from primezeta import Recipe
from primezeta._util.atomic import atomic_path
from store.helpers import build


def primezeta(*arguments, **environment):
    command = [sys.executable, "-m", "primezeta", *map(str, arguments)]
    changed = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, env=changed, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    build(tmp_path / "book", Recipe(50, 3, "random_injective"))
    return tmp_path / "book"


KERNEL = """
import numpy as np
from primezeta._util.compiled import kernel, reads

@kernel(reads("f8"))
def first(values):
    return values[0]

if __name__ == "__main__":
    from summed import first
    print(first(np.ones(1)))
"""


@pytest.mark.parametrize("damaged", ["*.nbc", "*.nbi"])
def test_a_damaged_kernel_cache_is_mended(tmp_path, damaged):
    (tmp_path / "summed.py").write_text(KERNEL)
    command = [sys.executable, tmp_path / "summed.py"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run(command, env=environment, check=True)
    (file,) = tmp_path.rglob(damaged)
    file.write_bytes(b"")
    assert subprocess.check_output(command, env=environment) == b"1.0\n"
    assert file.stat().st_size > 0


@pytest.mark.parametrize("error", [EOFError, BrokenPipeError, MemoryError, ModuleNotFoundError])
def test_no_other_failure_exits_like_a_difference(cli, folder, monkeypatch, error):
    def fail(*arguments):
        raise error("broken")

    monkeypatch.setattr("primezeta.store.checks.compute_rows", fail)
    run = cli("verify", folder, "--rebuild", "--json")
    assert run.status == 2
    assert '"verdict": "unusable"' in run.out
    assert run.err


def test_a_build_needs_no_writable_home(tmp_path):
    (tmp_path / "a file").touch()
    home = tmp_path / "a file" / "home"
    flags = ["--vocabulary=9", "--blocks=3", "--arm=random_injective", "--no-stages"]
    run = primezeta("build", *flags, "--out", tmp_path, HOME=home, XDG_CACHE_HOME=home / ".cache")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(("command", "name"), [("release", "a.tar.gz"), ("export", "a.json")])
def test_a_full_disk_is_named_with_the_file(cli, folder, tmp_path, monkeypatch, command, name):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("gzip.GzipFile.write", full)
    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    run = cli(command, folder, "--out", tmp_path / name)
    assert run.status == 2
    assert run.err == f"error: cannot write {tmp_path / name}: No space left on device\n"
    assert list(tmp_path.iterdir()) == [folder]


KILLED = """
import os, pathlib, sys
from primezeta._util.atomic import atomic_path
with atomic_path(pathlib.Path(sys.argv[1])):
    os._exit(0)
"""


def test_a_killed_writers_file_is_removed_and_a_live_ones_is_not(cli, folder, tmp_path):
    out = tmp_path / "a [1].tar.gz"
    subprocess.run([sys.executable, "-c", KILLED, out], check=True)
    (dead,) = tmp_path.glob("*.partial")
    assert cli("release", folder, "--out", out).status == 0
    assert not dead.exists()
    with atomic_path(out) as live:
        assert cli("release", folder, "--out", out).status == 0
        assert live.exists()

"""The light routes of docs/install.md, in environments that hold nothing else."""

import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from store.helpers import build

REPOSITORY = Path(__file__).parents[2]
LIGHT = ("numpy", "safetensors", "pydantic")


def link(requirement, site):
    """Put an installed library and what it requires into `site`, as pip would from the network."""
    library = distribution(requirement.name)
    for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
        if not (site / top).exists():
            (site / top).symlink_to(library.locate_file(top))
    extras = [{"extra": extra} for extra in ("", *requirement.extras)]
    for needed in map(Requirement, library.requires or ()):
        if needed.marker is None or any(map(needed.marker.evaluate, extras)):
            link(needed, site)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", folder]
    subprocess.run(command, cwd=REPOSITORY, check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def run_with(wheel, tmp_path):
    """Run a script in a new environment that has primezeta and these libraries alone."""

    def run(libraries, script, *arguments):
        home = tmp_path / "env"
        venv.create(home, symlinks=True)
        python, (site,) = home / "bin/python", home.glob("lib/*/site-packages")
        pip = [sys.executable, "-I", "-m", "pip", "--python", python]
        subprocess.run(
            [*pip, "install", "--no-deps", "--no-index", "--no-compile", wheel], check=True
        )
        for name in libraries:
            link(Requirement(name), site)
        command = [python, "-I", "-c", script, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run


@pytest.fixture
def book(tmp_path):
    return build(tmp_path / "book")


def test_three_libraries_load_a_folder_a_release_and_a_uor_r4_file(run_with, book, cli, tmp_path):
    for command, name in (("release", "book.tar.gz"), ("export", "book.json")):
        assert cli(command, tmp_path / "book", "--out", tmp_path / name).status == 0
    script = """
import importlib.util, sys, primezeta
assert not any(map(importlib.util.find_spec, ["numba", "pyarrow", "rich", "torch", "yaml"]))
for path in sys.argv[1:]:
    book = primezeta.load(path)
    print(book.digest, abs(book.table).sum())
"""
    printed = run_with(LIGHT, script, "book", "book.tar.gz", "book.json")
    assert printed == 3 * [book.digest, str(abs(book.table).sum())]


def test_torch_is_all_that_installing_and_verifying_add(run_with, book):
    script = """
import torch, primezeta, primezeta.nn
from safetensors.numpy import save_file
from primezeta.torch import FrozenCodebookEmbedding
from primezeta.torch import initialize
from primezeta.torch import verify_checkpoint
from primezeta.torch import verify_model

book, model = primezeta.load("book"), torch.nn.Embedding(300, 24)
initialize(model, book, scale=0.02)
torch.save({"wte.weight": model.weight}, "step0.pt")
save_file({"wte.weight": model.weight.detach().numpy()}, "step0.safetensors")
for each in (model, FrozenCodebookEmbedding(book, scale=0.02)):
    print(verify_model(each, book, scale=0.02).verdict)
for path in ("step0.pt", "step0.safetensors"):
    print(verify_checkpoint(path, book, scale=0.02).verdict)
layers = torch.nn.Sequential(primezeta.nn.PESiLU(), primezeta.nn.ZetaDrop(2, 1.0, tau=1))
print(f"{layers(torch.ones(2))[0]:.3f}")
"""
    assert run_with((*LIGHT, "torch"), script) == [*4 * ["matches"], "0.336"]

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

# The suite runs on several workers; each keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")

TESTS = Path(__file__).parent
SLOW_FOLDERS = [TESTS / name for name in ("workflow", "study", "layers", "checkpoints")]


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    patch.setenv("PYTHONPATH", str(TESTS / "startup"), prepend=os.pathsep)
    config.add_cleanup(patch.undo)


def pytest_collection_modifyitems(items):
    """The slow files come first, so that no worker idles while another ends on one."""
    items.sort(key=lambda item: item.path.parent not in SLOW_FOLDERS)


@pytest.fixture(scope="session", autouse=True)
def private_zero_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRIMEZETA_CACHE", str(tmp_path_factory.mktemp("zeros")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    """No test draws differently when it runs alone, or after another."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return torch.empty(0, device=request.param).device


@pytest.fixture
def cli(capfd):
    """Run `primezeta ...` in this process; the result has `status`, `out` and `err`."""
    from primezeta.cli.app import main

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    return run

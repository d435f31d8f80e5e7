import os
import sys
from types import SimpleNamespace

import pytest

# The suite runs on several workers; each keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")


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

"""Every layer under FSDP2, on two real processes. The assertions are in sharded.py."""

import os
import subprocess
import sys
from pathlib import Path


def test_two_ranks_train_as_one_process_does(tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    options = {
        "cwd": Path(__file__).parents[1],
        "env": os.environ | {"GLOO_SOCKET_IFNAME": loopback},
    }
    with (tmp_path / "log").open("w") as log:
        commands = ([sys.executable, "-m", "layers.sharded", rank, tmp_path] for rank in "01")
        ranks = [subprocess.Popen(command, stderr=log, **options) for command in commands]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0], (tmp_path / "log").read_text()
    finally:
        for rank in ranks:
            rank.kill()

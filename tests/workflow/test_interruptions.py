import os
import signal
import subprocess
import sys
import time

import primezeta
from construction.expected import entry_for
from workflow.projects import SNAKEMAKE, new_project, snakemake

KEY = "v500_b3/prime_zeta"
CONFIG = "checkpoint0: false\ncodebooks: [{vocabulary: 500, blocks: 3}]\n"


def start(folder, command=(*SNAKEMAKE, "tables")):
    return subprocess.Popen(
        command,
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for(path, build):
    while not path.exists():
        assert build.poll() is None, build.stderr.read()
        time.sleep(0.02)


def test_the_same_command_finishes_a_killed_build(tmp_path):
    folder = new_project(tmp_path, CONFIG) / "artifacts" / KEY
    with start(tmp_path) as build:
        wait_for(folder / "stages/placement", build)
        os.killpg(build.pid, signal.SIGKILL)
    assert not (folder / "SHA256SUMS").exists()

    snakemake(tmp_path, "tables")
    assert primezeta.load(folder).digest == entry_for(KEY)["table_sha256"]
    assert not list(folder.rglob("*.partial"))


def test_ctrl_c_stops_a_command_quietly_and_it_carries_on_later(tmp_path):
    command = [sys.executable, "-m", "primezeta", "build", "--vocabulary=500", "--blocks=3"]
    folder = tmp_path / "artifacts" / KEY
    with start(tmp_path, command) as build:
        wait_for(folder / "stages", build)
        os.killpg(build.pid, signal.SIGINT)
        printed = build.stderr.read()
    assert build.returncode == 130
    assert [line for line in printed.splitlines() if " steps " not in line] == []

    subprocess.run(command, cwd=tmp_path, check=True)
    assert primezeta.load(folder).digest == entry_for(KEY)["table_sha256"]


def test_a_second_build_waits_for_the_first(tmp_path):
    folder = new_project(tmp_path, CONFIG) / "artifacts" / KEY
    with start(tmp_path) as first:
        wait_for(folder, first)
        # Held still, the first build cannot finish before the second has met its lock.
        os.killpg(first.pid, signal.SIGSTOP)
        with start(tmp_path) as second:
            waited = any("Waiting for another build" in line for line in second.stderr)
            os.killpg(first.pid, signal.SIGCONT)
            assert "Nothing to be done" in second.stderr.read()
        first.stderr.read()
    assert waited
    assert first.returncode == second.returncode == 0
    assert primezeta.load(folder).digest == entry_for(KEY)["table_sha256"]


def test_sigterm_stops_a_long_job(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIMEZETA_CACHE", str(tmp_path))
    shape = ["--vocabulary=500", "--blocks=100", "--first-zero=1000000"]
    with start(tmp_path, [sys.executable, "-m", "primezeta", "build", *shape]) as build:
        wait_for(tmp_path / "zeros.sqlite", build)
        build.terminate()
        printed = build.stderr.read()
    assert (build.returncode, "Traceback" in printed) == (143, False)
    assert not list(tmp_path.glob("artifacts/*/*/stages/*/*.parquet"))

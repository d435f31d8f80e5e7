"""A program written against release 1 keeps working: release-1.json lists what it may use."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from released import interface
from workflow.projects import new_project, snakemake

RELEASED = json.loads(Path(__file__).with_name("release-1.json").read_text())


def test_every_name_is_there_and_takes_the_same_calls():
    today = interface.callables()
    assert RELEASED["callables"].keys() - today.keys() == set()
    for name, released in RELEASED["callables"].items():
        if released is None:
            continue
        by_position = [p for p in released if p["kind"].startswith("POSITIONAL")]
        assert today[name][: len(by_position)] == by_position, name
        assert [p for p in released if p not in today[name]] == [], name
        added = [p for p in today[name] if p not in released and "VAR" not in p["kind"]]
        assert "required" not in [p["default"] for p in added], name


@pytest.mark.parametrize("kind", ["flags", "keys"])
def test_every_flag_and_key_is_there(kind):
    today = getattr(interface, kind)()
    for owner, names in RELEASED[kind].items():
        assert set(names) <= set(today[owner]), owner


def test_every_target_can_be_asked_for(tmp_path):
    targets = ["all", "tables", "release", "audit_ordinates", "study"]
    files = ["table.safetensors", "checkpoint0.json", "stages/quota/quota.parquet"]
    targets += [f"artifacts/v4096_b4/prime_zeta/{file}" for file in files]
    targets += ["artifacts/v4096_b4/report.html", "artifacts/studies/smoke/report.html"]
    assert "dry-run" in snakemake(new_project(tmp_path), "-n", *targets, "-C", "studies=[smoke]")


def test_the_old_entry_point_runs():
    code = "from primezeta.cli.app import main; main()"
    assert "verify" in subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)

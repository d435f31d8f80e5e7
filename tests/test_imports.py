"""The import rules in docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import primezeta

PACKAGE = Path(primezeta.__file__).parent
LOWER = {"construction", "artifact", "census", "torch", "nn"}
MAY_IMPORT = {
    "construction": set(),
    "artifact": {"construction"},
    "census": {"construction", "artifact"},
    "torch": {"construction", "artifact", "census"},
    "nn": {"construction"},
    "study": LOWER,
    "workflow": LOWER | {"study"},
    "cli": LOWER | {"study", "workflow"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    imported = set()
    for file in (PACKAGE / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                parent = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {f"{parent}{alias.name}" for alias in node.names}
    ours = {name.split(".")[1] for name in imported if name.startswith("primezeta.")}
    assert ours & MAY_IMPORT.keys() <= MAY_IMPORT[package] | {package}


JOBS = ", ".join(f"primezeta.workflow.jobs.{job}" for job in ("passes", "table", "report"))


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import primezeta.torch; primezeta.load", {"snakemake", "numba", "pyarrow"}),
        (f"import {JOBS}, primezeta.sources.zeta.spinors", {"torch", "snakemake", "pandas"}),
        ("import primezeta.cli.app", {"torch", "snakemake", "numba", "pyarrow"}),
    ],
)
def test_heavy_libraries_stay_out(code, unwanted):
    listing = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert not unwanted & set(loaded)

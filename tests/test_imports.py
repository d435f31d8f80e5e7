"""The import rules in docs/architecture.md."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import primezeta

PACKAGE = Path(primezeta.__file__).parent
LOW_TO_HIGH = """
    errors _util inputs text tables census store planning api nn torch study workflow cli
    __main__ __init__
""".split()  # noqa: SIM905
FILES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imports_of(module):
    """Our modules that it names: at its top, inside functions, for types only, or in a string."""
    named = set()
    for node in ast.walk(ast.parse(FILES[module].read_bytes())):
        if isinstance(node, ast.Import):
            named |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            named |= {member if member in FILES else node.module for member in members}
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            named |= set(re.findall(r"^(primezeta\.[\w.]+)(?::\w+)?$", node.value))
    return named & FILES.keys() - {module}


def level(module):
    return LOW_TO_HIGH.index([*module.split("."), "__init__"][1])


def test_no_import_runs_upward():
    pairs = [(module, other) for module in FILES for other in imports_of(module)]
    assert len(pairs) > len(FILES)
    assert [(module, other) for module, other in pairs if level(other) > level(module)] == []


def test_no_files_import_each_other_in_a_circle():
    graph = {module: imports_of(module) for module in FILES}
    assert set(TopologicalSorter(graph).static_order()) == FILES.keys()


JOBS = ", ".join(f"primezeta.workflow.jobs.{job}" for job in ("stages", "table", "report"))


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import primezeta.torch; primezeta.load", {"snakemake", "numba", "pyarrow"}),
        (f"import {JOBS}", {"torch", "snakemake", "pandas", "numba"}),
        ("import primezeta.cli.commands", {"torch", "snakemake", "numba", "pyarrow"}),
    ],
)
def test_heavy_libraries_stay_out(code, unwanted):
    listing = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert not unwanted & set(loaded)

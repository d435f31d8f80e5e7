"""What is declared, what is pinned and what `make` accepts agree with each other."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

REPOSITORY = Path(__file__).parents[2]
PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = [lines for name, lines in PROJECT["optional-dependencies"].items() if name != "dev"]
DECLARED = {
    canonicalize_name(requirement.name): requirement.specifier
    for lines in (PROJECT["dependencies"], *EXTRAS)
    for requirement in map(Requirement, lines)
}


def test_every_library_has_a_lower_bound_and_a_pin_that_meets_it():
    lines = (REPOSITORY / "requirements.txt").read_text().split()
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    for name, versions in DECLARED.items():
        assert {">=", "=="} & {clause.operator for clause in versions}, name
        assert pins[name] in versions, name


@pytest.mark.parametrize("version", ["2.6.0", "2.6.0+cpu", "2.7.1+cu128", "2.13.0+rocm7.0"])
def test_pip_has_no_reason_to_replace_the_torch_that_is_there(version):
    assert version in DECLARED["torch"]


def test_no_gpu_library_is_pinned():
    pins = (REPOSITORY / "requirements.txt").read_text().split()
    assert [pin for pin in pins if pin.startswith(("nvidia", "cuda", "triton")) or "+" in pin] == []


@pytest.mark.parametrize(
    ("version", "compiler", "refusal"),
    [
        ((3, 10), True, "needs Python 3.11 or later"),
        ((3, 13), False, None),
        ((3, 14), False, "needs a C compiler"),
        ((3, 14), True, None),
    ],
)
def test_make_says_why_a_python_will_not_do(version, compiler, refusal):
    script = f"""
import runpy, shutil, sys
sys.version_info, shutil.which = {version}, lambda name: {compiler}
runpy.run_path("scripts/check_python.py")
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == bool(refusal)
    assert (refusal or "") in done.stderr

"""Runs the packaged workflow for the command line."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from primezeta.errors import InputError, PrimezetaError, VerificationError
from primezeta.workflow import SNAKEFILE, preflight
from primezeta.workflow.job import DIFFERENCE
from primezeta.workflow.plan import Plan

_PROFILES = Path(__file__).with_name("profiles")


def run_workflow(
    settings: Mapping[str, Any],
    targets: Sequence[str],
    *,
    cores: int | None = None,
    profile: str | None = None,
    dry_run: bool = False,
) -> Plan:
    """Check `settings`, then build `targets`. Snakemake runs in the output folder."""
    plan = Plan(settings)
    preflight.refuse_unbuildable(plan, plan.out)
    # Our own locks replace Snakemake's, which outlive a killed build.
    options = ["--nolock", "--rerun-incomplete", "--workflow-profile=none"]
    options += ["--dry-run"] if dry_run else ["--quiet", "rules", "host"]
    if profile is not None:
        options.append(f"--profile={_profile_path(profile)}")
    else:
        options.append("--scheduler=greedy")
    if cores is not None or profile is None:
        options.append(f"--cores={cores or 'all'}")

    started = time.time()
    plan.out.mkdir(parents=True, exist_ok=True)
    # In the output folder, because cluster jobs read this file too.
    with tempfile.NamedTemporaryFile("w", dir=plan.out, prefix=".config-", suffix=".json") as file:
        json.dump(_seen_from_out(plan), file)
        file.flush()
        places = [
            f"--directory={plan.out.absolute()}",
            f"--configfile={Path(file.name).absolute()}",
        ]
        command = [sys.executable, "-P", "-m", "snakemake", f"--snakefile={SNAKEFILE}"]
        finished = subprocess.run([*command, *places, *options, "--", *targets], stdout=sys.stderr)
    if finished.returncode:
        raise _failure(plan.out, started)
    return plan


def _profile_path(profile: str) -> str:
    for folder in (Path(profile), _PROFILES / profile):
        if folder.is_dir():
            return str(folder.absolute())
    return profile  # Snakemake looks for it among the user's own profiles.


def _seen_from_out(plan: Plan) -> dict[str, Any]:
    """The settings with every local path made absolute. Hub and study names stay as they are."""

    def absolute(name: str | None) -> str | None:
        if name is None or not Path(name).expanduser().exists():
            return name
        return str(Path(name).expanduser().absolute())

    settings = plan.settings.model_dump()
    for codebook in settings["codebooks"]:
        codebook.update({key: absolute(codebook[key]) for key in ("tokenizer", "ordinates")})
    studies = [absolute(study) if Path(study).is_file() else study for study in settings["studies"]]
    return settings | {"out": ".", "pins": absolute(settings["pins"]), "studies": studies}


def _failure(out: Path, started: float) -> PrimezetaError:
    """Snakemake exits with 1 whatever went wrong; the jobs' logs tell what it was."""
    for log in out.glob("*/logs/**/*.log"):
        if log.stat().st_mtime >= started and log.read_bytes().startswith(DIFFERENCE.encode()):
            return VerificationError(f"the build stopped at a difference, recorded in {log}")
    return InputError("the workflow stopped: the first error above says why")

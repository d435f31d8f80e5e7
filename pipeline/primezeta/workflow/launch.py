"""Runs the packaged workflow for the command line."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from primezeta.errors import InputError, PrimezetaError, VerificationError
from primezeta.terminal import ANNOUNCE_ON_STDOUT, say
from primezeta.workflow import SNAKEFILE, preflight
from primezeta.workflow.job import DIFFERENCE, ERROR
from primezeta.workflow.plan import Plan

_PROFILES = Path(__file__).with_name("profiles")
_FINISHED = re.compile(r"Finished jobid: \d+ \(Rule: (\w+)\)")
_PROGRESS = re.compile(r"\d+ of \d+ steps .*done")
_KEPT_LINES = 40


def run_workflow(
    settings: Mapping[str, Any],
    targets: Sequence[str],
    *,
    cores: int | None = None,
    profile: str | None = None,
    dry_run: bool = False,
) -> Plan:
    """Check `settings`, then build `targets`."""
    plan = Plan(settings)
    preflight.refuse_unbuildable(plan, plan.out)
    # Our own locks replace Snakemake's, which outlive a killed build.
    options = ["--nolock", "--rerun-incomplete", "--workflow-profile=none"]
    options.append(f"--profile={_profile_path(profile)}" if profile else "--scheduler=greedy")
    if cores is not None or profile is None:
        options.append(f"--cores={cores or 'all'}")
    options += ["--dry-run"] if dry_run else ["--quiet", "rules", "host"]

    started = time.time()
    with tempfile.TemporaryDirectory() as scratch:
        # Snakemake's own files go under the output folder, where cluster jobs can read them.
        home = plan.out.absolute() / ".run"
        if dry_run and not home.exists():
            home = Path(scratch)
        try:
            home.mkdir(parents=True, exist_ok=True)
            handle, config = tempfile.mkstemp(".json", "config-", home)
        except OSError as error:
            raise InputError(f"cannot write in {plan.out}: {error.strerror}") from None
        try:
            with os.fdopen(handle, "w") as file:
                json.dump(_with_absolute_paths(plan), file)
            places = [f"--snakefile={SNAKEFILE}", f"--directory={home}", f"--configfile={config}"]
            verbose = dry_run or profile is not None
            status, last_lines = _snakemake([*places, *options, "--", *targets], verbose)
        finally:
            Path(config).unlink()
    if status:
        raise _failure(plan.out, started, last_lines)
    return plan


def _snakemake(arguments: list[str], verbose: bool) -> tuple[int, list[str]]:
    """Its exit status and last lines. Unless `verbose`, only its count of steps is shown."""
    last_lines: deque[str] = deque(maxlen=_KEPT_LINES)
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "snakemake", *arguments],
        stdout=2,
        stderr=None if verbose else subprocess.PIPE,
        env=os.environ | {ANNOUNCE_ON_STDOUT: "1"},
        text=True,
        errors="replace",
    ) as process:

        def terminate(number: int, _frame: object) -> None:
            process.terminate()
            sys.exit(128 + number)

        before = signal.signal(signal.SIGTERM, terminate)
        try:
            rule = ""
            for line in map(str.rstrip, process.stderr or ()):
                last_lines.append(line)
                if finished := _FINISHED.fullmatch(line):
                    rule = finished[1]
                elif _PROGRESS.fullmatch(line):
                    say(f"{line}: {rule}")
            process.wait()
        except (KeyboardInterrupt, SystemExit):
            process.communicate()  # It has had the same signal, and is tidying up.
            raise
        finally:
            signal.signal(signal.SIGTERM, before)
    return process.returncode, list(last_lines)


def _profile_path(profile: str) -> str:
    for folder in (Path(profile), _PROFILES / profile):
        if folder.is_dir():
            return str(folder.absolute())
    return profile  # Snakemake looks for it among the user's own profiles.


def _with_absolute_paths(plan: Plan) -> dict[str, Any]:
    """The settings as seen from another folder. Hub names and packaged studies stay as they are."""

    def absolute(name: str | None) -> str | None:
        return name if name is None or not Path(name).exists() else str(Path(name).absolute())

    settings = plan.settings.model_dump()
    for codebook in settings["codebooks"]:
        codebook.update({key: absolute(codebook[key]) for key in ("tokenizer", "ordinates")})
    studies = [absolute(study) if Path(study).is_file() else study for study in settings["studies"]]
    out, pins = str(plan.out.resolve()), absolute(settings["pins"])
    return settings | {"out": out, "pins": pins, "studies": studies}


def _failure(out: Path, started: float, last_lines: list[str]) -> PrimezetaError:
    """Snakemake exits with 1 whatever went wrong; the jobs' logs tell what it was."""
    logs = [*out.glob(".logs/**/*.log"), *out.glob("studies/*/logs/**/*.log")]
    recent = (log.read_text(errors="replace") for log in logs if log.stat().st_mtime >= started)
    for text in (*recent, *last_lines):
        kind, _, message = text.strip().partition(": ")
        if kind in (DIFFERENCE, ERROR):
            return VerificationError(message) if kind == DIFFERENCE else InputError(message)
    if last_lines:
        say("\n".join(last_lines))
    return InputError("the workflow stopped early; the same command carries on from there")

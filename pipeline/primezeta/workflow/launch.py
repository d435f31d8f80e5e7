"""Runs the packaged workflow for the command line."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
import psutil

from primezeta._util.atomic import scratch_beside
from primezeta._util.terminal import ANNOUNCE_ON_STDOUT, say
from primezeta.errors import InputError, PrimezetaError, VerificationError
from primezeta.workflow import SNAKEFILE
from primezeta.workflow.job import FAILURE_FILE
from primezeta.workflow.plan import Plan
from primezeta.workflow.refusals import refuse_unbuildable
from primezeta.workflow.settings import parse_settings

_PROFILES = Path(__file__).with_name("profiles")
_FINISHED = re.compile(r"Finished jobid: \d+ \(Rule: (\w+)\)")
_PROGRESS = re.compile(r"(\d+) of (\d+) steps .*done")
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
    plan = Plan(parse_settings(settings))
    refuse_unbuildable(plan, plan.out)
    for study in plan.studies.values():
        study.refuse_other_design(plan.out)
    # The rules take locks of their own, and keep their settings beside their outputs.
    options = ["--nolock", "--rerun-incomplete", "--rerun-triggers=mtime"]
    options.append(f"--profile={_profile_path(profile)}" if profile else "--scheduler=greedy")
    if cores is not None or profile is None:
        options.append(f"--cores={cores or 'all'}")
    options += ["--dry-run"] if dry_run else ["--quiet", "rules", "host"]

    with tempfile.TemporaryDirectory() as scratch:
        # Snakemake works in a folder inside the output folder, where cluster jobs can read its
        # files. It never sees the output folder's name, in which it would replace {a} and <a>.
        home, out = plan.out.resolve() / ".run", ".."
        if dry_run:
            home, out = Path(scratch), "out"
            (home / out).symlink_to(plan.out.resolve())
        with scratch_beside(home / "config") as config, scratch_beside(home / "failure") as failure:
            studies = [study.file.location for study in plan.studies.values()]
            moved = plan.settings.model_copy(update={"out": out, "studies": studies})
            config.write_text(moved.model_dump_json())
            options += [f"--snakefile={SNAKEFILE}", f"--directory={home}", f"--configfile={config}"]
            arguments = [*options, "--workflow-profile=none", "--", *targets]
            environment = _environment(home) | {FAILURE_FILE: str(failure)}
            status, last_lines = _snakemake(arguments, environment, dry_run or profile is not None)
            if status:
                raise _failure(failure, last_lines)
    for corpus in () if dry_run else plan.corpora:
        plan.read_counts(plan.out, corpus)
    return plan


def _environment(home: Path) -> dict[str, str]:
    environment = os.environ | {ANNOUNCE_ON_STDOUT: "1"}
    try:
        cache = platformdirs.user_cache_path("snakemake") / "snakemake" / "source-cache"
        cache.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache).close()
    except OSError:
        # Snakemake cannot start without a cache. Downloaded models stay where they are.
        environment.setdefault("HF_HOME", platformdirs.user_cache_dir("huggingface"))
        environment["XDG_CACHE_HOME"] = environment["MPLCONFIGDIR"] = str(home / "cache")
    return environment


def _snakemake(
    arguments: list[str], environment: dict[str, str], verbose: bool
) -> tuple[int, list[str]]:
    """Its exit status and last lines. Unless `verbose`, only its count of steps is shown."""
    last_lines: deque[str] = deque(maxlen=_KEPT_LINES)
    # A background command starts with Ctrl-C ignored, and Snakemake would inherit that.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    with psutil.Popen(
        [sys.executable, "-P", "-m", "snakemake", *arguments],
        stdout=2,
        stderr=None if verbose else subprocess.PIPE,
        env=environment,
        text=True,
        errors="replace",
    ) as process:
        try:
            rule, counting, is_counting = "", 0, False
            for line in map(str.rstrip, process.stderr or ()):
                last_lines.append(line)
                if finished := _FINISHED.fullmatch(line):
                    if is_counting := (rule := finished[1]) in ("count", "merge_counts"):
                        counting += 1
                        say(f"Counting the corpus: step {counting} done")
                elif (steps := _PROGRESS.fullmatch(line)) and not is_counting:
                    done, total = (int(number) - counting for number in steps.groups())
                    say(f"{done} of {total} steps ({done / total:.0%}) done: {rule}")
            return process.wait(), list(last_lines)
        except (KeyboardInterrupt, SystemExit) as reason:
            _stop(process, isinstance(reason, KeyboardInterrupt))
            raise


def _stop(snakemake: psutil.Popen, after_ctrl_c: bool) -> None:
    """Snakemake finishes its jobs after SIGTERM. After SIGINT it cancels those on a cluster."""
    with suppress(psutil.NoSuchProcess):
        if after_ctrl_c:
            # A terminal has sent it the same signal, and a second would cut its tidying short.
            with suppress(psutil.TimeoutExpired):
                snakemake.wait(timeout=5)
        for process in [snakemake, *snakemake.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGINT)
    snakemake.communicate()


def _profile_path(profile: str) -> str:
    for folder in (Path(profile), _PROFILES / profile):
        if folder.is_dir():
            return str(folder.absolute())
    return profile  # Snakemake looks for it among the user's own profiles.


def _failure(reported: Path, last_lines: list[str]) -> PrimezetaError:
    if reported.exists():
        status, message = json.loads(reported.read_bytes())
        return VerificationError(message) if status == 1 else InputError(message)
    # On a full disk a job can only print its error.
    for line in last_lines:
        if line.startswith("error: "):
            return InputError(line.removeprefix("error: "))
    if last_lines:
        say("\n".join(last_lines))
    return InputError("the workflow stopped early; the same command carries on from there")

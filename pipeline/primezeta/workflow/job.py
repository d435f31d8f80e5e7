"""Runs one job: `python -m primezeta.workflow.job MODULE.FUNCTION --PARAMETER ...`.

The function is one of those in jobs/, and the flags are its parameters. Where a rule names a
checksum file, the function gets the file that this stands for. It may return more files for the
checksum file of its first output to cover. A build starts dozens of these processes, so this
module imports only the job that it runs.
"""

import argparse
import gc
import inspect
import json
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from primezeta._util.atomic import write_atomically
from primezeta._util.terminal import announce, say
from primezeta.errors import PrimezetaError
from primezeta.tables.recipe import Recipe
from primezeta.workflow.builds import Build
from primezeta.workflow.checksum_files import covered_file, record

FAILURE_FILE = "PRIMEZETA_FAILURE_FILE"
"""Names a file for the exit status and the message of a failure: Snakemake passes on neither."""


def _path(text: str) -> Path:
    return covered_file(Path(os.path.normpath(Path(text).absolute())))


def _build(text: str) -> Build:
    fields = json.loads(text)
    return Build(**fields | {"recipe": Recipe(**fields["recipe"])})


_FLAG_OPTIONS: dict[Any, dict[str, Any]] = {
    Build: {"type": _build},
    Path: {"type": _path},
    Path | None: {"type": _path},
    list[Path]: {"type": _path, "nargs": "*"},
    int: {"type": int},
}
_EVERY_JOB = {"log": Path, "settings": str, "threads": int, "out": list[Path]}


@contextmanager
def plain_errors() -> Iterator[None]:
    """Stop with one line in place of a traceback, and tell the command that started us."""
    try:
        yield
    except (PrimezetaError, OSError) as error:
        status: int = getattr(error, "exit_status", 2)
        say(f"error: {error}")
        with suppress(KeyError, OSError):
            write_atomically(Path(os.environ[FAILURE_FILE]), json.dumps([status, str(error)]))
        sys.exit(status)


def run(job: str, arguments: list[str]) -> None:
    """Run the job, write the checksums of its outputs, and say in its log how it ended."""
    module, _, name = job.partition(".")
    function = getattr(import_module(f"primezeta.workflow.jobs.{module}"), name)
    wanted = {name: p.annotation for name, p in inspect.signature(function).parameters.items()}
    parser = argparse.ArgumentParser(description=function.__doc__)
    for name, kind in (wanted | _EVERY_JOB).items():
        parser.add_argument(f"--{name}", **_FLAG_OPTIONS.get(kind, {}))
    flags = parser.parse_args(arguments)
    values = {name: getattr(flags, name) for name in wanted}
    if wanted.get("out") is Path:
        (values["out"],) = flags.out
    try:
        companions = function(**values) or ()
        for output in flags.out or ():
            record(output, flags.settings, companions if output == flags.out[0] else ())
    except Exception:
        with suppress(OSError):  # The disk may be full.
            write_atomically(flags.log, traceback.format_exc())
        raise
    write_atomically(flags.log, f"{job} finished\n")


if __name__ == "__main__":
    # Ctrl-C ends a job without a traceback; the next build removes what it was writing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Collecting garbage often while Numba or torch is imported, and tearing them down at exit,
    # would each take longer than a small job's work. Every file is closed when `run` returns.
    gc.set_threshold(1_000_000)
    warnings.showwarning = lambda message, *_, **__: announce(f"warning: {message}")
    with plain_errors():
        run(sys.argv[1], sys.argv[2:])
    sys.stdout.flush()
    os._exit(0)

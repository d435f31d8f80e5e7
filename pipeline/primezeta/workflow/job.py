"""Runs one job: `python -m primezeta.workflow.job MODULE.FUNCTION --log=FILE --PARAMETER ...`.

The function is one of those in jobs/, and the flags are its parameters. A build starts dozens of
these processes, so this module imports only the job that it runs.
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
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from primezeta._util.atomic import write_atomically
from primezeta._util.terminal import announce, say
from primezeta.errors import PrimezetaError
from primezeta.tables.recipe import Recipe

FAILURE_FILE = "PRIMEZETA_FAILURE_FILE"
"""Names a file for the exit status and the message of a failure: Snakemake passes on neither."""

_FLAG_OPTIONS: dict[Any, dict[str, Any]] = {
    Recipe: {"type": lambda text: Recipe(**json.loads(text))},
    Path: {"type": Path},
    Path | None: {"type": Path},
    list[Path]: {"type": Path, "nargs": "*"},
    list[Path] | None: {"type": Path, "nargs": "*"},
    int: {"type": int},
    int | None: {"type": int},
}


def _parse(function: Callable[..., None], arguments: list[str]) -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=function.__doc__)
    parser.add_argument("--log", type=Path, required=True)
    for name, parameter in inspect.signature(function).parameters.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            required=parameter.default is parameter.empty,
            default=parameter.default,
            **_FLAG_OPTIONS.get(parameter.annotation, {}),
        )
    return vars(parser.parse_args(arguments))


def report_failure(error: PrimezetaError | OSError) -> int:
    """Tell the user, and the command that started the workflow. Returns the exit status."""
    status: int = getattr(error, "exit_status", 2)
    say(f"error: {error}")
    with suppress(KeyError, OSError):
        write_atomically(Path(os.environ[FAILURE_FILE]), json.dumps([status, str(error)]))
    return status


def run(job: str, arguments: list[str]) -> int:
    """Run the job, write how it ended to its log, and return the exit status."""
    module, _, name = job.partition(".")
    function = getattr(import_module(f"primezeta.workflow.jobs.{module}"), name)
    values = _parse(function, arguments)
    log = values.pop("log")
    try:
        function(**values)
    except (PrimezetaError, OSError) as error:
        status = report_failure(error)
        with suppress(OSError):  # The disk may be full.
            write_atomically(log, f"error: {error}\n")
        return status
    except Exception:
        write_atomically(log, traceback.format_exc())
        raise
    write_atomically(log, f"{job} finished\n")
    return 0


if __name__ == "__main__":
    # Ctrl-C ends a job without a traceback; the next build removes what it was writing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Collecting garbage often while Numba or torch is imported, and tearing them down at exit,
    # would each take longer than a small job's work. Every file is closed when `run` returns.
    gc.set_threshold(1_000_000)
    warnings.showwarning = lambda message, *_, **__: announce(f"warning: {message}")
    status = run(sys.argv[1], sys.argv[2:])
    sys.stdout.flush()
    os._exit(status)

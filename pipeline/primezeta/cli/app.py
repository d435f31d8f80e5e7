"""The `primezeta` command's entry point: how errors and signals become exit statuses."""

import io
import os
import signal
import sys
import threading
import traceback
import warnings

from primezeta._util.terminal import say
from primezeta.errors import PrimezetaError


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. Only a verification that finds a difference exits with 1."""
    # Token text can be in any script, and standard output in any encoding.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    if threading.current_thread() is threading.main_thread():
        # As an exception, so that half-written files are removed and jobs are stopped.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = 2
    try:
        from primezeta.cli.commands import app

        app(arguments, prog_name="primezeta")
    except SystemExit as stop:
        if stop.code in (None, 0, 2, 128 + signal.SIGINT, 128 + signal.SIGTERM):
            raise
        # typer exits with 1 on a closed pipe or an early end of file, and so may a user's code.
        say(f"error: stopped by {(stop.__context__ or stop)!r}")
    except (PrimezetaError, OSError) as error:
        say(f"error: {error}")
        status = getattr(error, "exit_status", 2)
    except ModuleNotFoundError as error:
        say(f"error: this command needs the package {error.name}, which is not installed")
    except Exception:
        say(traceback.format_exc())
    try:
        sys.stdout.flush()
    except OSError:
        # Python would try again as it ends, and then exit with 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)

"""The `primezeta` command's entry point: how errors and signals become exit statuses."""

import io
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
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    if threading.current_thread() is threading.main_thread():
        # As an exception, so that half-written files are removed and jobs are stopped.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        from primezeta.cli.commands import app

        app(arguments, prog_name="primezeta")
    except (PrimezetaError, OSError) as error:
        say(f"error: {error}")
        sys.exit(getattr(error, "exit_status", 2))
    except ModuleNotFoundError as error:
        say(f"error: this command needs the package {error.name}, which is not installed")
        sys.exit(2)
    except Exception:
        say(traceback.format_exc())
        sys.exit(2)

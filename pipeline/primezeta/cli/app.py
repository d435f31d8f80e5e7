"""The `primezeta` command: its subcommands, and how errors become exit statuses."""

import io
import sys
import warnings

import typer

from primezeta.cli import build, census, publish, study, verify
from primezeta.errors import PrimezetaError
from primezeta.terminal import say

app = typer.Typer(
    help="Build, inspect and verify token-embedding tables made from primes and zeta zeros.",
    epilog="Exit status: 0 good, 1 a verification found a difference, 2 the input is unusable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(build.build)
app.command()(verify.verify)
app.command()(census.census)
app.command()(census.diff)
app.command()(publish.export)
app.command()(publish.release)
app.command()(study.study)


@app.callback()
def _root() -> None:
    # Token text can be in any script, and standard output in any encoding.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit."""
    try:
        app(arguments, prog_name="primezeta")
    except PrimezetaError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"error: {error}")
        sys.exit(2)

"""The subcommands of `primezeta`."""

from collections.abc import Callable
from functools import wraps

import typer

from primezeta.cli import build, census, publish, study, verify

app = typer.Typer(
    help="Build, inspect and verify the starting token-embedding table of a language model.",
    epilog="Exit status: 0 good, 1 a verification found a difference, 2 anything else.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _register(command: Callable[..., None]) -> None:
    @wraps(command)
    def run(**arguments: object) -> None:
        try:
            command(**arguments)
        except (EOFError, BrokenPipeError) as error:
            # typer would hide these two, and exit with the status that means "differs".
            raise OSError(f"{type(error).__name__}: {error}") from error

    app.command()(run)


for command in (
    build.build,
    verify.verify,
    census.census,
    census.diff,
    publish.export,
    publish.release,
    study.study,
):
    _register(command)

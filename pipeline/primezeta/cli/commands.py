"""The subcommands of `primezeta`."""

from typing import Annotated

import typer

from primezeta.cli import build, census, publish, study, verify

app = typer.Typer(
    epilog="Exit status: 0 good, 1 a verification found a difference, 2 anything else.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"primezeta {version('primezeta')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Print the version and exit.")


@app.callback()
def _primezeta(version: Annotated[bool, _VERSION] = False) -> None:
    """Build, inspect and verify the starting token-embedding table of a language model."""


app.command()(build.build)
app.command()(verify.verify)
app.command()(census.census)
app.command()(census.diff)
app.command()(publish.export)
app.command()(publish.release)
app.command()(study.study)

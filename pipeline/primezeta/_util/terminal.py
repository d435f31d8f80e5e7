"""Messages and progress on standard error, with other people's text kept inert."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO, TypeVar

Item = TypeVar("Item")

ANNOUNCE_ON_STDOUT = "PRIMEZETA_ANNOUNCE_ON_STDOUT"
"""Set for a workflow whose standard error the command line holds back, to keep Snakemake quiet."""


def printable(text: object) -> str:
    """`text` on one line, with control and direction characters spelt out as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(message: object, stream: TextIO | None = None) -> None:
    """Print a message to standard error. Line breaks are kept; other controls are escaped."""
    lines = map(printable, str(message).split("\n"))
    print("\n".join(lines), file=stream or sys.stderr, flush=True)


def announce(message: object) -> None:
    """`say` what the user needs to see while a workflow is still running."""
    say(message, _announcements())


def _announcements() -> TextIO:
    return sys.stdout if ANNOUNCE_ON_STDOUT in os.environ else sys.stderr


def progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    """Iterate with a bar on a terminal, or a line for each tenth in a log."""
    if _announcements().isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(items, description, console=Console(file=_announcements(), markup=False))
        return
    for done, item in enumerate(items, start=1):
        yield item
        if 10 * done // len(items) > 10 * (done - 1) // len(items):
            announce(f"{description}: {done:,} of {len(items):,}")


def progress_if_long(pieces: Sequence[Item], description: str, least: int = 48) -> Iterable[Item]:
    """`progress`, unless there are too few pieces to take some seconds."""
    return progress(pieces, description) if len(pieces) >= least else pieces

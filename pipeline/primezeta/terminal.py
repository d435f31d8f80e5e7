"""Messages and progress on standard error, with other people's text kept inert."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def printable(text: object) -> str:
    """`text` on one line, with control and direction characters spelt out as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(message: object) -> None:
    """Print a message to standard error. Line breaks are kept; other controls are escaped."""
    print("\n".join(map(printable, str(message).split("\n"))), file=sys.stderr, flush=True)


def progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    """Iterate with a bar on a terminal, or a line for each tenth in a log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(items, description, console=Console(stderr=True, markup=False))
        return
    for done, item in enumerate(items, start=1):
        yield item
        if 10 * done // len(items) > 10 * (done - 1) // len(items):
            say(f"{description}: {done:,} of {len(items):,}")

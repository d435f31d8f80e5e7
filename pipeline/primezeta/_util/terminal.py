"""Messages and progress on standard error, with other people's text kept inert."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from typing import TextIO, TypeVar, cast

Item = TypeVar("Item")

QUIET_SECONDS = 2.0
"""Work that ends sooner than this shows no progress."""

ANNOUNCE_ON_STDOUT = "PRIMEZETA_ANNOUNCE_ON_STDOUT"
"""Set for a workflow whose standard error the command line holds back, to keep Snakemake quiet."""


def printable(text: object) -> str:
    """`text` on one line, with control and direction characters spelt out as escapes."""
    if (text := str(text)).isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: object, stream: TextIO | None = None) -> None:
    """Print a message to standard error. Line breaks are kept; other controls are escaped."""
    lines = map(printable, str(message).split("\n"))
    print("\n".join(lines), file=stream or sys.stderr, flush=True)


def announce(message: object) -> None:
    """`say` what the user needs to see while a workflow is still running."""
    say(message, _announcements())


def _announcements() -> TextIO:
    return sys.stdout if ANNOUNCE_ON_STDOUT in os.environ else sys.stderr


def progress(
    items: Iterable[Item],
    description: str,
    total: int | None = None,
    done: Callable[[], int] | None = None,
) -> Iterator[Item]:
    """Iterate, and show how far the work is once it has taken `QUIET_SECONDS`.

    A terminal gets a bar, and a log a line for each tenth. `total` is the number of items unless
    it is given. Work that is not counted in items, such as bytes read, passes `done` as well.
    """
    total = len(cast(Sized, items)) if total is None else total
    quiet_until = time.monotonic() + QUIET_SECONDS
    with ExitStack() as stack:
        show = None
        for count, item in enumerate(items, start=1):
            yield item
            reached = done() if done else count
            if not show and reached < total and time.monotonic() >= quiet_until:
                show = stack.enter_context(_meter(description, total))
            if show:
                show(min(reached, total))


@contextmanager
def _meter(description: str, total: int) -> Iterator[Callable[[int], None]]:
    if _announcements().isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(file=_announcements(), markup=False)) as bar:
            task = bar.add_task(description, total=total)
            yield lambda reached: bar.update(task, completed=reached)
        return
    tenths_shown = set()

    def show(reached: int) -> None:
        if (tenth := 10 * reached // total) not in tenths_shown:
            tenths_shown.add(tenth)
            announce(f"{description}: {reached:,} of {total:,}")

    yield show

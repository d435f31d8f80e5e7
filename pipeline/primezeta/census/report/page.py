"""The frame that every report shares: one HTML file that needs no network and runs no script."""

from pathlib import Path

from primezeta._util.atomic import write_atomically
from primezeta._util.templates import render


def write_page(path: Path, template: str, **values: object) -> None:
    """Render a template that extends page.html.j2."""
    write_atomically(path, render("primezeta.census.report", template, **values))

"""The frame that every report shares: one HTML file that needs no network and runs no script."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from primezeta._util.atomic import write_atomically
from primezeta._util.terminal import printable


def write_page(path: Path, template: str, **values: object) -> None:
    """Render a template that extends page.html.j2."""
    environment = Environment(
        loader=PackageLoader("primezeta.census.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_inert,
    )
    environment.filters["n"] = lambda number: "" if number is None else f"{number:,}"
    environment.filters["percent"] = "{:.1%}".format
    write_atomically(path, environment.get_template(template).render(values))


def _inert(value: object) -> object:
    """Escaping stops markup, but not control characters or a change of direction."""
    if type(value) is str:
        return "\n".join(map(printable, value.split("\n")))
    return value

"""Filling the Jinja templates of reports and cards, with other people's text kept inert."""

import json
import re
import shlex

from primezeta._util.terminal import printable


def render(package: str, template: str, **values: object) -> str:
    """Fill a file of `package`'s templates/ folder. HTML is escaped, and Markdown uses `code`."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(package),
        autoescape=".html" in template,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_inert,
        optimized=False,  # A template is filled once, which takes less time than optimizing it.
    )
    environment.filters["n"] = lambda number: "" if number is None else f"{number:,}"
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["shell"] = lambda text: shlex.quote(str(text))
    environment.filters["python"] = lambda text: json.dumps(str(text), ensure_ascii=False)
    environment.filters["code"] = _code
    return environment.get_template(template).render(values)


def _inert(value: object) -> object:
    """Escaping stops markup, but not control characters or a change of direction."""
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value


def _code(text: object) -> str:
    """A Markdown code span that nothing in `text` can end, nor the table cell that it is in."""
    return "`" + re.sub(r"[`|]", lambda mark: f"\\x{ord(mark[0]):x}", printable(text)) + "`"

"""Copy finished studies into results/, and make their pages and docs/results.md.

From the repository's root: python -m primezeta.study.publish [STUDY_FOLDER]...
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from primezeta._util.atomic import atomic_path, write_atomically
from primezeta._util.terminal import printable, say
from primezeta.errors import InputError, PrimezetaError
from primezeta.study import summary
from primezeta.study.layout import RESULT_FILES
from primezeta.study.report import draw_gaps
from primezeta.study.results import Results

MADE_BY = "<!-- Made by `python -m primezeta.study.publish` from results/. Do not edit. -->"
GAPS = "gaps.svg"
FINDING = "finding.txt"
"""Beside a study's data, if someone wrote it: the answer in words."""
INTRODUCTION = f"""\
# Results

{MADE_BY}

Each name leads to the study's question, tables and data. [Studies](studies.md) defines the
verdicts. They hold for small models and short budgets, and cover only the variation between seeds.
† marks a study whose page opens with a caution, or whose search ended at an edge. uor-r4's integer
learner was not run, so its hinge losses are not measured."""


def publish(folders: Sequence[Path], root: Path) -> None:
    """Check and copy each folder's tables, then rewrite the pages. Nothing else is replaced."""
    if not (root / "docs").is_dir():
        raise InputError(f"{root.resolve()} has no docs folder: run this at the repository's root")
    copies: dict[Path, bytes] = {}
    for folder in folders:
        target = root / "results" / Results.read(folder).name
        for name in RESULT_FILES:
            path, content = target / name, (folder / name).read_bytes()
            if copies.setdefault(path, path.read_bytes() if path.exists() else content) != content:
                raise InputError(
                    f"other results have the name {target}: remove those, or rename {folder}"
                )
    studies = {path.parent for path in (*copies, *root.glob("results/*/study.json"))}
    for page in (root / "docs/results.md", *(folder / "README.md" for folder in studies)):
        if page.exists() and MADE_BY.encode() not in page.read_bytes():
            raise InputError(f"{page} was not made by this command, and would be replaced: move it")
    for path, content in copies.items():
        with atomic_path(path) as partial:
            partial.write_bytes(content)
    for path, text in render_pages(root).items():
        write_atomically(path, text)
    for folder in {path.parent for path in copies}:
        if (results := Results.read(folder)).study.lengths:
            write_atomically(folder / GAPS, draw_gaps(results)[1])


def render_pages(root: Path) -> dict[Path, str]:
    """The page of verdicts, and the page of each study beside its data."""
    folders = [path.parent for path in sorted(root.glob("results/*/study.json"))]
    studies = {folder: Results.read(folder) for folder in folders}
    findings = {folder: _finding(folder / FINDING) for folder in folders}
    rows = [_verdict_row(studies[folder], findings[folder]) for folder in folders]
    verdicts = _table(["Study", "Finding", "Primary verdicts"], rows)
    pages = {f / "README.md": _study_page(studies[f], findings[f]) for f in folders}
    return {
        path: "\n\n".join(block for block in blocks if block) + "\n"
        for path, blocks in (pages | {root / "docs/results.md": [INTRODUCTION, verdicts]}).items()
    }


def _finding(path: Path) -> str:
    try:
        return " ".join(path.read_text(encoding="utf-8-sig").split()) if path.exists() else ""
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8: save it as that") from None


def _verdict_row(results: Results, finding: str) -> list[str]:
    link = f"[{_text(results.name)}](../results/{quote(results.name)}/README.md)"
    doubt = " †" if [*summary.cautions(results), *summary.at_an_edge(results)] else ""
    return [link, _text(finding or results.study.question), summary.tally(results) + doubt]


def _study_page(results: Results, finding: str) -> list[str]:
    blocks = [f"# {_text(results.name)}", MADE_BY]
    blocks += [f"{_text(results.study.question)} [Design](study.json).", _text(finding)]
    blocks += [_text(summary.headline(results)), summary.HOW_TO_READ]
    blocks += [f"![Each contrast against length]({GAPS})"] if results.study.lengths else []
    for table in summary.verdict_tables(results) + summary.detail_tables(results):
        rows = [list(map(_text, row)) for row in table.rows]
        blocks += [f"## {_text(table.title)}", _text(table.note)]
        blocks.append(_table(list(map(_text, table.header)), rows))
    return blocks


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _text(text: str) -> str:
    """Escape what Markdown would read as markup. An underscore within a word is not."""
    return re.sub(r"[\\`*<>|&~$]|^#|(?<=\])[(:]|\b_|_\b", r"\\\g<0>", printable(text))


if __name__ == "__main__":
    try:
        publish([Path(argument) for argument in sys.argv[1:]], Path())
    except PrimezetaError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)

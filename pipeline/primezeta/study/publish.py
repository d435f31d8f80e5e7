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
from primezeta.study.results import Results

MADE_BY = "<!-- Made by `python -m primezeta.study.publish` from results/. Do not edit. -->"
FINDING = "finding.txt"
"""Beside a study's data, if someone wrote it: the answer in words."""
INTRODUCTION = f"""\
# Results

{MADE_BY}

Each study's name leads to its full tables and its data. A verdict is on one planned contrast, with
δ the smallest difference of interest. [Studies](studies.md) defines the verdicts, and says how to
repeat a study or run your own.

The models are small and briefly trained. A verdict holds for its study's model, data and budget,
and the 95% interval covers the variation between seeds only. uor-r4's integer learner was not run,
so its hinge losses are not measured."""


def publish(folders: Sequence[Path], root: Path) -> None:
    """Check and copy each folder's tables, then rewrite the pages."""
    if not (root / "docs").is_dir():
        raise InputError(f"{root.resolve()} has no docs folder: run this at the repository's root")
    for folder, results in [(folder, Results.read(folder)) for folder in folders]:
        for name in RESULT_FILES:
            with atomic_path(root / "results" / results.name / name) as partial:
                partial.write_bytes((folder / name).read_bytes())
    for path, text in render_pages(root).items():
        write_atomically(path, text)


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
    study = results.study
    link = f"**[{_text(results.name)}](../results/{quote(results.name)}/README.md)**"
    margin = study.smallest_difference[study.primary_metric]
    label = results.metrics[study.primary_metric].label
    tally = f"{summary.tally(results)}, on {label} with δ = {margin:g}."
    verdicts = " ".join([*summary.cautions(results), tally, *summary.edges(results)])
    return [f"{link}: {_text(study.question)}", _text(finding), _text(verdicts)]


def _study_page(results: Results, finding: str) -> list[str]:
    blocks = [f"# {_text(results.name)}", MADE_BY]
    blocks += [f"{_text(results.study.question)} [Design](study.json).", _text(finding)]
    blocks += [_text(summary.headline(results)), summary.HOW_TO_READ]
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

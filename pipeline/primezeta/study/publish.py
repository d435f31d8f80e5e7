"""Copy finished studies into results/, and make docs/results.md from what is there.

From the repository's root: python -m primezeta.study.publish [STUDY_FOLDER]...
"""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from primezeta.errors import InputError, PrimezetaError
from primezeta.files.atomic import atomic_path, write_atomically
from primezeta.study import summary
from primezeta.study.layout import RESULT_FILES
from primezeta.study.results import Results
from primezeta.terminal import printable, say

INTRODUCTION = """\
# Results

<!-- Made by `python -m primezeta.study.publish` from results/. Do not edit. -->

Every figure and verdict here is computed from the tables in [results/](../results).
[Studies](studies.md) describes the designs, and how to repeat them or run your own.

These are small floating-point models, trained briefly. A verdict holds for the model, data and
budget in its study's Method table, and its interval covers the variation between seeds only.
uor-r4's integer learner was not run, so its hinge losses are not measured."""


def publish(folders: Sequence[Path], root: Path) -> None:
    """Check and copy each folder's tables, then rewrite the page."""
    if not (root / "docs").is_dir():
        raise InputError(f"{root.resolve()} has no docs folder: run this at the repository's root")
    for folder, results in [(folder, Results.read(folder)) for folder in folders]:
        for name in RESULT_FILES:
            with atomic_path(root / "results" / results.name / name) as partial:
                partial.write_bytes((folder / name).read_bytes())
    write_atomically(root / "docs" / "results.md", render_page(root / "results"))


def render_page(results_folder: Path) -> str:
    studies = [Results.read(path.parent) for path in sorted(results_folder.glob("*/study.json"))]
    blocks = [INTRODUCTION, summary.HOW_TO_READ]
    blocks.append(
        _table(
            ["Study", "Question", "Outcome"],
            [
                [
                    f"[{_text(item.name)}](#{item.name.lower()})",
                    _text(item.study.question),
                    _text(summary.headline(item)),
                ]
                for item in studies
            ],
        )
    )
    for results in studies:
        blocks += _section(results)
    return "\n\n".join(block for block in blocks if block) + "\n"


def _section(results: Results) -> Iterator[str]:
    yield f"## {_text(results.name)}"
    yield f"{_text(results.study.question)} [Design](../results/{results.name}/study.json)."
    for table in summary.verdict_tables(results) + summary.detail_tables(results):
        yield f"### {_text(table.title)}"
        yield _text(table.note)
        yield _table(list(map(_text, table.header)), [list(map(_text, row)) for row in table.rows])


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

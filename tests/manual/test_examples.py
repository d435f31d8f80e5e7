"""The manual's examples run as printed, a page at a time and from top to bottom.

Each page starts in a folder that has a clone's Snakefile and config.yaml, and:

    texts/a.jsonl, train.bin        one text, as documents and as ids
    my-model/                       its tokenizer, and the config of a tied Llama of 4096 × 32
    artifacts/v4096_b4/             prime_zeta and tangent_null_delta_1.0
    artifacts/mine/context_v1       from that text; CODEBOOK in a command stands for it
    my-run/step-0, my-run/step-5000 the Llama with that table at scale 0.1, and after training

A page's `python` blocks share their names, which start as `torch`, `primezeta`, `book`
(prime_zeta), `model` (the Llama), `documents` (ids) and `matrix` (4096 × 48). In `sh` blocks each
`primezeta` and `snakemake` command runs and must succeed; builds and studies only as a dry run.
A block that follows `<!-- file: NAME -->` is written to that file and not run. One that follows
`<!-- not run: REASON -->` is left out.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from primezeta.tables.arms import ARMS

REPOSITORY = Path(__file__).parents[2]
BLOCK = re.compile(r"^(?:<!-- (file|not run): ([^\n]+) -->\n+)?```(\w*)\n(.*?)^```", re.M | re.S)
EXAMPLES = {
    page.name: blocks
    for page in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
    if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))
}


def run_commands(script, cli):
    for line in script.replace("\\\n", " ").splitlines():
        match shlex.split(line.replace("CODEBOOK", "artifacts/mine/context_v1"), comments=True):
            case ["primezeta", *arguments]:
                is_long = arguments[0] in ("build", "study") and "--results" not in arguments
                run = cli(*arguments, *["--dry-run"] * is_long)
                assert run.status == 0, f"{line}\n{run.err}"
            case ["snakemake", *arguments]:
                command = [sys.executable, "-m", "snakemake", "--dry-run", *arguments]
                run = subprocess.run(command, capture_output=True, text=True)
                assert run.returncode == 0, f"{line}\n{run.stderr}"


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run(page, names, cli, request):
    # One page adds an arm, which other tests must not see.
    request.addfinalizer(lambda: ARMS.pop("mirrored", None))
    for mark, remark, language, code in EXAMPLES[page]:
        if mark == "file":
            Path(remark).write_text(code, encoding="utf-8")
        elif not mark and language == "python":
            exec(compile(code, page, "exec"), names)
        elif not mark and language == "sh":
            run_commands(code, cli)

"""Run by `make`, so that a Python which cannot install requirements.txt is told why at once."""

import shutil
import sys

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("primezeta needs Python 3.11 or later: try make PYTHON=python3.11")
if sys.version_info >= (3, 14) and not shutil.which("cc"):
    sys.exit(
        "Snakemake's dependency immutables has no wheel for Python 3.14 or later, and building it "
        "needs a C compiler: install one, or try make PYTHON=python3.13"
    )

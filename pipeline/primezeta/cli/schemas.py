"""Generate schemas/ from the models that read and write the files.

Run `python -m primezeta.cli.schemas schemas` after changing one of them.
"""

import sys
from pathlib import Path

from primezeta._util.atomic import write_atomically
from primezeta._util.validation import schema_text
from primezeta.census.comparison import Comparison
from primezeta.census.movement import CheckpointDiff
from primezeta.store.pins import Pins
from primezeta.store.receipt import Failure, Receipt
from primezeta.store.release import packed_schemas
from primezeta.study.design import AnyStudy
from primezeta.workflow.settings import Settings


def all_schemas() -> dict[str, str]:
    """Each file's content, by name."""
    return packed_schemas() | {
        "comparison.schema.json": schema_text(Comparison),
        "config.schema.json": schema_text(Settings),
        "diff.schema.json": schema_text(CheckpointDiff),
        "pins.schema.json": schema_text(Pins),
        "receipt.schema.json": schema_text(Receipt),
        "study.schema.json": schema_text(AnyStudy),
        "verify-failure.schema.json": schema_text(Failure),
    }


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m primezeta.cli.schemas FOLDER")
    for name, text in all_schemas().items():
        write_atomically(Path(sys.argv[1], name), text)

"""Generate schemas/ from the models that read and write the files.

Run `python -m primezeta.schemas schemas` after changing one of them.
"""

import json
import sys
from pathlib import Path
from pkgutil import resolve_name

from primezeta.files.atomic import write_atomically
from primezeta.store.columns import COLUMNS

# By name, so that asking for one schema does not import the others' modules.
MODELS = {
    "census.schema.json": "primezeta.census.model:Census",
    "comparison.schema.json": "primezeta.census.comparison:Comparison",
    "config.schema.json": "primezeta.workflow.settings:Settings",
    "diff.schema.json": "primezeta.census.movement:CheckpointDiff",
    "manifest.schema.json": "primezeta.store.manifest:Manifest",
    "pins.schema.json": "primezeta.store.pins:Pins",
    "receipt.schema.json": "primezeta.store.receipt:Receipt",
    "study.schema.json": "primezeta.study.design:Study",
    "verify-failure.schema.json": "primezeta.store.receipt:Failure",
}
TABLE_COLUMNS = "table.columns.json"
NAMES = (*MODELS, TABLE_COLUMNS)


def schema_text(name: str) -> str:
    """The content of `schemas/<name>`."""
    if name == TABLE_COLUMNS:
        document = {
            "description": (
                "The columns of table.parquet, which has one row a token, in id order. Types are "
                "Arrow's. A column with items_per_block is a fixed-size list of that many items "
                "for each of the table's blocks."
            ),
            "columns": [column._asdict() for column in COLUMNS],
        }
    else:
        document = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **resolve_name(MODELS[name]).model_json_schema(),
        }
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def write_schemas(folder: Path) -> None:
    for name in NAMES:
        write_atomically(folder / name, schema_text(name))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m primezeta.schemas FOLDER")
    write_schemas(Path(sys.argv[1]))

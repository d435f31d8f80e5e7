import json
from pathlib import Path

import jsonschema
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from primezeta.cli.schemas import all_schemas

SCHEMAS = Path(__file__).parents[2] / "schemas"


def committed(name):
    return json.loads((SCHEMAS / name).read_text("utf-8"))


def test_the_committed_schemas_are_the_models():
    files = {path.name: path.read_text("utf-8") for path in SCHEMAS.iterdir()}
    assert files == all_schemas(), "run `python -m primezeta.cli.schemas schemas`"


@pytest.mark.parametrize("name", [name for name in all_schemas() if "schema" in name])
def test_each_is_a_valid_json_schema(name):
    jsonschema.Draft202012Validator.check_schema(committed(name))


def test_the_manifest_schema_refuses_an_unknown_recipe_key(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    jsonschema.validate(manifest, committed("manifest.schema.json"))
    manifest["recipe"]["stride"] = 2
    with pytest.raises(jsonschema.ValidationError, match="stride"):
        jsonschema.validate(manifest, committed("manifest.schema.json"))


def test_the_parquet_table_has_the_columns_described(folder):
    written = pq.read_schema(folder / "table.parquet")
    for field, column in zip(written, committed("table.columns.json")["columns"], strict=True):
        items = column["items_per_block"]
        kind = field.type.value_type if items else field.type
        assert (field.name, field.nullable) == (column["name"], column["nullable"])
        assert kind == pa.type_for_alias(column["type"])
        assert not items or field.type.list_size == 3 * items

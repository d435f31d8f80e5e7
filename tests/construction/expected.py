"""The expected digests in digests.json."""

import json
from pathlib import Path

from primezeta import Recipe

EXPECTED = json.loads(Path(__file__).with_name("digests.json").read_text())
ENTRIES = EXPECTED["published"] + EXPECTED["derived"]


def recipe_of(entry):
    return Recipe(**{key: value for key, value in entry.items() if not key.endswith("_sha256")})


def entry_for(key):
    (entry,) = (entry for entry in ENTRIES if recipe_of(entry).key == key)
    return entry

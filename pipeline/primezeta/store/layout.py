"""The names in a codebook's folder, and the version of their format."""

from typing import Final

FORMAT_VERSION = 3
"""The latest. A recipe is written in the earliest format that can hold it."""

TENSORS = "table.safetensors"
PARQUET = "table.parquet"
CENSUS = "census.json"
ORDINATES = "ordinates.txt"
MANIFEST = "manifest.json"
CHECKSUMS = "SHA256SUMS"
CARD = "README.md"
SCHEMAS = "schemas"
RECEIPT = "checkpoint0.json"
PINS = "pins.json"
UOR_R4_SCHEMA: Final = "uor-r4.codebook-table/1"

FILE_NAME_PATTERN = rf"^({SCHEMAS}/)?[A-Za-z0-9][A-Za-z0-9._-]{{0,79}}$"
"""What a manifest or SHA256SUMS may list: nothing that could lead out of the folder."""

PIECE_VALUES = 2**22
"""Large tables are worked through in pieces of this many values or bytes, which bounds memory."""

"""The names in a codebook's folder."""

from typing import Final

TENSORS = "table.safetensors"
PARQUET = "table.parquet"
CENSUS = "census.json"
ORDINATES = "ordinates.txt"
MANIFEST = "manifest.json"
CHECKSUMS = "SHA256SUMS"
CARD = "README.md"
RECEIPT = "checkpoint0.json"
PINS = "pins.json"
UOR_R4_SCHEMA: Final = "uor-r4.codebook-table/1"

PIECE_VALUES = 2**22
"""Large tables are worked through in pieces of this many values or bytes, which bounds memory."""

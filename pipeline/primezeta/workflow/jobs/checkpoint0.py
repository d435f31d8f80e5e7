"""Put a built table into a model, and verify the checkpoint that the model saves."""

import os
import shutil
from pathlib import Path

from primezeta.files.atomic import PARTIAL_SUFFIX
from primezeta.store.loader import load
from primezeta.torch.checkpoint0 import prove_checkpoint0
from primezeta.workflow.seals import sealed_path
from primezeta.workflow.stamps import receipt_stamp


def prove(manifest: Path, out: Path, pins: Path | None = None) -> None:
    book = load(manifest.parent, pins=pins)
    # Beside the table, where the disk space was checked, and not in a small /tmp.
    scratch = out.with_name(f".checkpoint0.{os.getpid()}{PARTIAL_SUFFIX}")
    scratch.mkdir(exist_ok=True)
    try:
        receipt = prove_checkpoint0(book, scratch)
    finally:
        shutil.rmtree(scratch)
    with sealed_path(out, receipt_stamp(book.recipe, "pin" in book.checked_against)) as partial:
        partial.write_bytes(f"{receipt.model_dump_json(indent=2)}\n".encode())

"""A table goes into a small model, onto disk, and is verified from there."""

from pathlib import Path

from primezeta._util.atomic import scratch_beside, write_atomically
from primezeta.api import load
from primezeta.store.layout import RECEIPT
from primezeta.store.manifest import read_manifest
from primezeta.store.pins import is_pinned
from primezeta.workflow import versions
from primezeta.workflow.checksum_files import is_sound, record


def prove(tables: list[Path], pins: Path | None, out: Path) -> list[Path]:
    """Write the receipts that are lacking. Each has its own checksum, so a new arm costs one."""
    for folder in (table.parent for table in tables):
        recipe, receipt = read_manifest(folder).recipe, folder / RECEIPT
        pinned = is_pinned(recipe, folder, pins)
        settings = f"{recipe.key} pinned={pinned} version={versions.TABLES}"
        if not is_sound(receipt, settings):
            from primezeta.torch.checkpoint0 import prove_checkpoint0

            # Beside the table, where the disk space was checked, and not in a small /tmp.
            with scratch_beside(receipt) as scratch:
                proof = prove_checkpoint0(load(folder, pins=pins if pinned else None), scratch)
            write_atomically(receipt, f"{proof.model_dump_json(indent=2)}\n")
            record(receipt, settings)
    write_atomically(out, "")
    return [table.with_name(RECEIPT) for table in tables]

"""A table goes into a small model, onto disk, and is verified from there."""

from pathlib import Path

from primezeta._util.atomic import scratch_beside
from primezeta.loading import load
from primezeta.store.layout import RECEIPT
from primezeta.store.manifest import read_manifest
from primezeta.store.pins import is_pinned
from primezeta.torch.checkpoint0 import prove_checkpoint0
from primezeta.workflow import origins
from primezeta.workflow.checksum_files import fault_in, recorded_path


def prove(manifests: list[Path], pins: Path | None = None) -> None:
    """Write the receipts that are lacking. If none is, the job was forced: write them all."""
    wanted = {}
    for folder in (manifest.parent for manifest in manifests):
        recipe = read_manifest(folder).recipe
        wanted[folder / RECEIPT] = origins.of_receipt(recipe, is_pinned(recipe, folder, pins))
    for out in [out for out, origin in wanted.items() if fault_in(out, origin)] or wanted:
        book = load(out.parent, pins=pins)
        # Beside the table, where the disk space was checked, and not in a small /tmp.
        with scratch_beside(out) as scratch:
            receipt = prove_checkpoint0(book, scratch)
        with recorded_path(out, wanted[out]) as partial:
            partial.write_bytes(f"{receipt.model_dump_json(indent=2)}\n".encode())

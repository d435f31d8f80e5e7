"""The report on one codebook's arms. It runs beside Snakemake, so its warnings reach the user."""

from pathlib import Path

import numpy as np

from primezeta.census.advice import build_warnings
from primezeta.census.model import Census
from primezeta.numerics.logarithm import correctly_rounded_ln
from primezeta.report.tables import ArmView, write_report
from primezeta.sources.zeta.phases import channel_frequencies, phases_q29
from primezeta.sources.zeta.primes import token_primes
from primezeta.store.loader import load
from primezeta.terminal import say
from primezeta.workflow.seals import check_seal, seal
from primezeta.workflow.stamps import receipt_stamp, report_stamp

_PHASE_TOKENS = 4096


def write(files: list[Path], report: Path, comparison: Path, pins: Path | None = None) -> None:
    folders = [file.parent for file in files if file.name == "manifest.json"]
    with_receipts = any(file.name == "checkpoint0.json" for file in files)
    arms = [_view(folder, with_receipts, pins) for folder in folders]
    write_report(report.parent.name, arms, report, comparison)
    for output in (report, comparison):
        seal(output, report_stamp([(arm.recipe, arm.pinned) for arm in arms], with_receipts))
    for arm in arms:
        for warning in build_warnings(arm.recipe, arm.census):
            say(f"warning: {warning}")


def _view(folder: Path, has_receipt: bool, pins: Path | None) -> ArmView:
    book = load(folder, pins=pins)
    recipe, pinned = book.recipe, "pin" in book.checked_against
    if has_receipt:
        # The rule writes a receipt only for a pass.
        check_seal(folder / "checkpoint0.json", receipt_stamp(recipe, pinned))
    tokens = phases = None
    if recipe.has_phases:
        shown = min(recipe.vocabulary, _PHASE_TOKENS)
        tokens = np.arange(shown) * recipe.vocabulary // shown
        logs = correctly_rounded_ln(token_primes(recipe)[tokens])
        phases = phases_q29(logs, channel_frequencies(recipe, book.ordinates), threads=1)
    return ArmView(
        recipe=recipe,
        digest=book.digest,
        roots=book.roots,
        census=Census.model_validate_json((folder / "census.json").read_bytes()),
        pinned=pinned,
        verified=True if has_receipt else None,
        phase_tokens=tokens,
        phases=phases,
    )

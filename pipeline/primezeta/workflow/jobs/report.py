"""The report on one codebook's arms. It runs beside Snakemake, so its warnings reach the user."""

from pathlib import Path

from primezeta.census.advice import build_warnings
from primezeta.report.tables import ArmView, write_report
from primezeta.store.decoding import stored_census
from primezeta.store.layout import RECEIPT
from primezeta.store.loader import load_with_contents
from primezeta.terminal import say
from primezeta.workflow import origins
from primezeta.workflow.checksum_files import check_output, record


def write(
    manifests: list[Path],
    proved: list[Path],
    report: Path,
    comparison: Path,
    pins: Path | None = None,
) -> None:
    arms = [_view(manifest.parent, bool(proved), pins) for manifest in manifests]
    write_report(report.parent.name, arms, report, comparison)
    for output in (report, comparison):
        record(output, origins.of_report([(arm.recipe, arm.pinned) for arm in arms], bool(proved)))
    for arm in arms:
        for warning in build_warnings(arm.recipe, arm.census):
            say(f"warning: {warning}")


def _view(folder: Path, proved: bool, pins: Path | None) -> ArmView:
    book, contents = load_with_contents(folder, pins=pins)
    assert contents is not None
    pinned = "pin" in book.checked_against
    if proved:
        # A receipt is written only for a pass.
        check_output(folder / RECEIPT, origins.of_receipt(book.recipe, pinned))
    return ArmView.of(book, stored_census(contents), pinned, proved)

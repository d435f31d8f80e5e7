"""The report on one codebook's arms. It runs beside Snakemake, so its warnings reach the user."""

from dataclasses import replace
from pathlib import Path

from primezeta._util.terminal import say
from primezeta.census.advice import build_warnings
from primezeta.census.report.meaning import meaning_of
from primezeta.census.report.tables import ArmView, write_report
from primezeta.store.contents import read_folder
from primezeta.store.decoding import decode_texts, stored_census, stored_rows
from primezeta.store.layout import CENSUS, ORDINATES, PARQUET, RECEIPT, TENSORS
from primezeta.store.pins import is_pinned
from primezeta.tables.rows import Inputs
from primezeta.text.counting import read_counts
from primezeta.text.pair_counts import PairCounts
from primezeta.workflow import origins
from primezeta.workflow.builds import vectors_files
from primezeta.workflow.checksum_files import check_output, record
from primezeta.workflow.jobs.stages import stored_inputs


def write(
    manifests: list[Path],
    proved: list[Path],
    data: list[Path],
    report: Path,
    comparison: Path,
    pins: Path | None = None,
) -> None:
    counted = (read_counts(file).pairs for file in data if file.stem == "counts")
    counts = {pairs.sha256: pairs for pairs in counted}
    arms = [_view(manifest.parent, bool(proved), pins, counts) for manifest in manifests]
    write_report(report.parent.name, arms, report, comparison)
    for output in (report, comparison):
        record(output, origins.of_report([(arm.recipe, arm.pinned) for arm in arms], bool(proved)))
    for arm in arms:
        for warning in build_warnings(arm.recipe, arm.census):
            say(f"warning: {warning}")


def _view(folder: Path, proved: bool, pins: Path | None, counts: dict[str, PairCounts]) -> ArmView:
    # The files' checksums suffice: the job that wrote them has checked the digest and the pin.
    contents = read_folder(folder, keep={TENSORS, CENSUS, ORDINATES, PARQUET})
    book, recipe = stored_rows(contents), contents.manifest.recipe
    pinned = is_pinned(recipe, folder, pins)
    if proved:
        # A receipt is written only for a pass.
        check_output(folder / RECEIPT, origins.of_receipt(recipe, pinned))
    view = ArmView.of(book, stored_census(contents), pinned, proved)
    # An arm that needs no corpus is measured on the one that the others were made from.
    pairs = counts.get(recipe.counts_sha256 or next(iter(counts), ""))
    if not recipe.needs and not pairs:
        return view
    files = [folder.parent / file for file in vectors_files(recipe)]
    inputs = Inputs(data=pairs, vectors=stored_inputs(recipe, files).vectors)
    texts = decode_texts(contents) if recipe.needs and contents.manifest.tokenizer else None
    return replace(view, meaning=meaning_of(book, inputs, texts))

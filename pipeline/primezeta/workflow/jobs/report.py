"""The report on one codebook's arms. It runs beside Snakemake, so its warnings reach the user."""

from dataclasses import replace
from pathlib import Path

from primezeta._util.terminal import say
from primezeta.census.advice import build_warnings
from primezeta.census.model import Texts
from primezeta.census.report.findings import readable
from primezeta.census.report.meaning import meaning_of
from primezeta.census.report.tables import ArmView, write_report
from primezeta.store.contents import Contents, read_folder
from primezeta.store.layout import CENSUS, ORDINATES, PARQUET, TENSORS
from primezeta.store.manifest import read_manifest
from primezeta.store.pins import is_pinned
from primezeta.tables.inputs import Inputs
from primezeta.tables.sources.token_vectors import TokenVectors
from primezeta.text.counting import read_counts
from primezeta.text.pair_counts import PairCounts
from primezeta.workflow.builds import vectors_files
from primezeta.workflow.stage_files import read_columns


def write(
    tables: list[Path], proved: list[Path], data: list[Path], pins: Path | None, out: list[Path]
) -> None:
    counted = (read_counts(file).pairs for file in data if file.stem == "counts")
    counts = {pairs.sha256: pairs for pairs in counted}
    # The files' checksums suffice: the job that wrote them has checked the digest and the pin.
    stored = (read_folder(table.parent, {TENSORS, CENSUS, ORDINATES}) for table in tables)
    is_labelled = read_manifest(first := tables[0].parent).tokenizer is not None
    texts = readable(read_folder(first, {PARQUET}).texts()) if is_labelled else None
    arms = [_view(contents, bool(proved), pins, counts, texts) for contents in stored]
    write_report(out[0].parent.name, arms, out[0], out[1], texts)
    for arm in arms:
        for warning in build_warnings(arm.recipe, arm.census):
            say(f"warning: {warning}")


def _view(
    contents: Contents, proved: bool, pins: Path | None, counts: dict[str, PairCounts], texts: Texts
) -> ArmView:
    folder, book, recipe = contents.location, contents.rows(), contents.manifest.recipe
    view = ArmView(book, contents.census(), is_pinned(recipe, folder, pins), proved)
    # An arm that needs no corpus is measured on the one that the others were made from.
    pairs = counts.get(recipe.counts_sha256 or next(iter(counts), ""))
    if not recipe.made_from and not pairs:
        return view
    files = [folder.parent / file for file in vectors_files(recipe)]
    vectors = TokenVectors(*read_columns(files, "vector")) if files else None
    inputs = Inputs(counts=pairs, vectors=vectors)
    return replace(view, meaning=meaning_of(book, inputs, texts))

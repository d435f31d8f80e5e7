"""The finished codebook: table, census and manifest, written only if no digest has drifted."""

from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import numpy as np

from primezeta.errors import DamagedFileError, InputError, VerificationError
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.store.layout import CHECKSUMS
from primezeta.store.manifest import Manifest, read_manifest
from primezeta.store.pins import check_pin, pins_for
from primezeta.store.writer import write_codebook
from primezeta.tables.assign.placement import pass_blocks
from primezeta.tables.assign.roots import Int32Digest
from primezeta.tables.assign.sequence import Assignment
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Rows, compute_rows, recipe_ordinates, rows_from, stage_digest
from primezeta.tables.sources.zeta.channels import Channels
from primezeta.workflow import origins
from primezeta.workflow.checksum_files import record
from primezeta.workflow.jobs import stages as stage_jobs
from primezeta.workflow.stage_files import read_groups


def write(
    recipe: Recipe,
    stages: list[Path],
    data: list[Path],
    manifest: Path,
    threads: int,
    pins: Path | None = None,
    own: Path | None = None,
    tokenizer: str | None = None,
    revision: str | None = None,
) -> None:
    """From the files of its stages, or, if there are none, from the recipe."""
    folder, files = manifest.parent, dict[str, list[Path]]()
    for file in stages:
        files.setdefault(file.parent.name, []).append(file)
    tokens = (
        None
        if tokenizer is None
        else read_tokenizer(tokenizer, revision).resized(recipe.vocabulary)
    )
    if tokens and tokens.sha256 != recipe.tokenizer_sha256:
        raise InputError(f"the tokenizer {tokenizer} changed while the build was running")

    def digest_stored(_: Channels, stage: str) -> str:
        digest, names = Int32Digest(), stage_jobs.VALUE_COLUMNS[stage]
        for group in read_groups(files[stage], origins.of_stage(recipe), names):
            digest.update(stage_jobs.side_by_side(group, names))
        return digest.hexdigest()

    if files:
        rows = _stored_rows(recipe, files, own, threads)
    else:
        rows = compute_rows(recipe, stage_jobs.stored_inputs(recipe, data, own), threads)
    write_codebook(
        folder,
        rows,
        tokenizer=tokens,
        digest_stage=digest_stored if files else stage_digest,
        approve=lambda new: _refuse_drift(new, folder, pins),
        threads=threads,
    )
    record(folder / CHECKSUMS, origins.of_table(recipe))


def _stored_rows(
    recipe: Recipe, files: dict[str, list[Path]], own: Path | None, threads: int
) -> Rows:
    if "draw" in files:
        groups = list(read_groups(files["draw"], origins.of_stage(recipe)))
        drawn = {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}
        steps = [drawn[field.name] for field in fields(Assignment) if field.name in drawn]
        return rows_from(
            recipe,
            drawn["roots"],
            threads,
            ordinates=recipe_ordinates(recipe, stage_jobs.stored_inputs(recipe, [], own).ordinates),
            assignment=Assignment(*steps) if len(steps) > 1 else None,
            ways=drawn.get("way"),
        )
    placed, after_quota, roots = (
        stage_jobs.read(recipe, files[stage], "roots")[0]
        for stage in ("placement", "quota", "uniqueness")
    )
    scored = pass_blocks(*roots.shape)
    assignment = Assignment(roots, placed[:, scored], after_quota[:, scored])
    ordinates = stage_jobs.stored_ordinates(recipe, *files["ordinates"])
    order = stage_jobs.stored_order(recipe, *files["primes"])
    return rows_from(
        recipe, roots, threads, ordinates=ordinates, order=order, assignment=assignment
    )


def _refuse_drift(new: Manifest, folder: Path, pins: Path | None) -> None:
    if pins := pins_for(folder, pins):
        check_pin(pins, new.recipe, *new.digests)
    with suppress(DamagedFileError):
        if (earlier := read_manifest(folder).table_sha256) != new.table_sha256:
            raise VerificationError(
                f"{folder} holds the table {earlier}, but its recipe now gives {new.table_sha256}. "
                "The folder is unchanged: delete it to build the new table"
            )

"""The finished codebook: table, census and manifest, written only if no digest has drifted."""

from contextlib import suppress
from pathlib import Path

from primezeta._util.terminal import announce
from primezeta.errors import DamagedFileError, VerificationError
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.store.manifest import Manifest, read_manifest
from primezeta.store.pins import check_pin, pins_for
from primezeta.store.writer import write_codebook
from primezeta.tables.assign.placement import pass_blocks
from primezeta.tables.assign.roots import Int32Digest
from primezeta.tables.assign.sequence import Assignment
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Rows, compute_rows, rows_from, stage_digest
from primezeta.tables.sources.zeta.channels import Channels
from primezeta.workflow.builds import Build
from primezeta.workflow.jobs import stages as stage_jobs
from primezeta.workflow.stage_files import read_columns, read_groups


def write(
    build: Build, stages: list[Path], data: list[Path], pins: Path | None, out: Path, threads: int
) -> None:
    """From the files of its stages, or, if there are none, from the recipe."""
    files: dict[str, list[Path]] = {}
    for file in stages:
        files.setdefault(file.parent.name, []).append(file)

    def digest_stored(_: Channels, stage: str) -> str:
        digest, names = Int32Digest(), stage_jobs.VALUE_COLUMNS[stage]
        for group in read_groups(files[stage], names):
            digest.update(stage_jobs.side_by_side(group, names))
        return digest.hexdigest()

    if files:
        rows = _staged_rows(build.recipe, files, threads)
    else:
        rows = compute_rows(build.recipe, stage_jobs.stored_inputs(build, data), threads)
    write_codebook(
        out.parent,
        rows,
        tokenizer=read_tokenizer(build.tokenizer, build.revision) if build.tokenizer else None,
        digest_stage=digest_stored if files else stage_digest,
        approve=lambda new: _refuse_drift(new, out.parent, pins),
        threads=threads,
    )
    if rows.coverage:
        announce(f"{build.recipe.label}: {rows.coverage}")


def _staged_rows(recipe: Recipe, files: dict[str, list[Path]], threads: int) -> Rows:
    placed, after_quota, roots = (
        read_columns(files[stage], "roots")[0] for stage in ("placement", "quota", "uniqueness")
    )
    scored = pass_blocks(*roots.shape)
    return rows_from(
        recipe,
        roots,
        threads,
        ordinates=stage_jobs.stored_ordinates(*files["ordinates"]),
        order=stage_jobs.stored_order(*files["primes"]),
        assignment=Assignment(roots, placed[:, scored], after_quota[:, scored]),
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

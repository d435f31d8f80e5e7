"""What Snakemake does not check before it runs: damage, drift, disk space and a second build."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from primezeta.artifact.checksums import check_folder
from primezeta.artifact.manifest import read_manifest
from primezeta.artifact.pins import check_pin
from primezeta.artifact.seals import check_seal, seal_of
from primezeta.atomic import PARTIAL_SUFFIX
from primezeta.errors import DamagedFileError, InputError
from primezeta.terminal import say
from primezeta.workflow.builds import Build
from primezeta.workflow.plan import Plan, report_files

_held_locks: list[BaseFileLock] = []


def refuse_unbuildable(plan: Plan, root: Path) -> None:
    """Raise if a build would replace another recipe's table, has drifted, or would not fit."""
    if plan.pins is not None and not plan.pins.is_file():
        raise InputError(f"the pins file {plan.pins} is missing")
    for build in plan.builds:
        _check_existing_table(build, root / build.folder, plan.pins)
    needed = sum(max(0, b.disk_bytes - _bytes_under(root / b.folder)) for b in plan.builds)
    existing = next(folder for folder in (root.absolute() / "_").parents if folder.exists())
    if not existing.is_dir():
        raise InputError(f"cannot write under {existing}: it is a file, not a folder")
    if needed > (free := shutil.disk_usage(existing).free):
        raise InputError(
            f"not enough disk space: this build needs about {needed / 2**20:,.0f} MiB, and "
            f"{existing} has {free / 2**20:,.0f} MiB free"
        )


def _check_existing_table(build: Build, folder: Path, pins: Path | None) -> None:
    try:
        manifest = read_manifest(folder)
    except DamagedFileError:
        return  # There is no table to protect yet, or `damaged_outputs` has it rebuilt.
    if manifest.recipe != build.recipe:
        raise InputError(
            f"{folder} holds the table of another recipe ({manifest.recipe}), which a run may have "
            "started from: choose another name, or delete that folder"
        )
    if pins is not None:
        digests = manifest.table_sha256, manifest.phases_sha256, manifest.spinors_sha256
        check_pin(pins, build.recipe, *digests)


def _bytes_under(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("[!.]*") if file.is_file())


def lock(plan: Plan, root: Path) -> None:
    """Hold each codebook until this process ends. The system frees the locks after a kill."""
    names = {build.name for build in plan.builds} | (
        {"studies"} if plan.settings.studies else set()
    )
    # One order for everyone, so that two builds cannot wait for each other.
    for name in sorted(names):
        held = FileLock(root / ".locks" / name, is_singleton=True)
        try:
            held.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another build of {root / name} to end.")
            held.acquire()
        _held_locks.append(held)


def sweep(plan: Plan, root: Path) -> None:
    """Remove what a killed job left half-written, and the parts of another split into shards."""
    for name in {build.name for build in plan.builds}:
        for partial in list((root / name).rglob(f".*{PARTIAL_SUFFIX}")):
            if partial.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
            else:
                partial.unlink(missing_ok=True)
    for build in plan.configured:
        wanted = {root / file for file in build.all_stage_files}
        for part in set((root / build.folder).glob("stages/*/part-*-of-*.parquet")) - wanted:
            part.unlink()
            seal_of(part).unlink(missing_ok=True)


def damaged_outputs(plan: Plan, root: Path) -> Iterator[tuple[Path, DamagedFileError]]:
    """Outputs whose jobs must run again although Snakemake would call them up to date."""
    sealed = {file: name for name in plan.reports for file in report_files(name)}
    for build in plan.builds:
        sealed |= dict.fromkeys([*build.all_stage_files, build.receipt], build.recipe.key)
        if any((root / file).exists() for file in build.codebook_files):
            try:
                check_folder(root / build.folder)
            except DamagedFileError as damage:
                yield root / build.folder / "SHA256SUMS", damage
    for file, made_for in sealed.items():
        if (root / file).exists():
            try:
                check_seal(root / file, made_for)
            except DamagedFileError as damage:
                yield root / file, damage

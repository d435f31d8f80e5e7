"""Reasons not to start a build, and outputs that Snakemake would wrongly call up to date."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from primezeta.errors import DamagedFileError, InputError
from primezeta.recipe import Recipe
from primezeta.store.index import check_folder
from primezeta.store.layout import CHECKSUMS, MANIFEST
from primezeta.store.manifest import read_manifest
from primezeta.store.pins import check_pin, pins_for, read_pins
from primezeta.workflow import stamps
from primezeta.workflow.builds import Build
from primezeta.workflow.plan import Plan, report_files
from primezeta.workflow.seals import StaleFileError, check_seal


def refuse_unbuildable(plan: Plan, root: Path) -> None:
    """Raise if a build would replace another recipe's table, has drifted, or would not fit."""
    if plan.pins is not None and not plan.pins.is_file():
        raise InputError(f"the pins file {plan.pins} is missing")
    for build in plan.builds:
        _refuse_other_recipe(build, root / build.folder)
        _refuse_drift(root / build.folder, pins_for(root / build.folder, plan.pins))
    _refuse_full_disk(plan, root)


def _refuse_other_recipe(build: Build, folder: Path) -> None:
    # Read without its checksum, so that damage elsewhere does not cost a table its protection.
    try:
        stored = Recipe(**json.loads((folder / MANIFEST).read_bytes())["recipe"])
    except (OSError, ValueError, TypeError, KeyError):
        return
    if stored == build.recipe:
        return
    try:
        read_manifest(folder)
        doubt = ""
    except DamagedFileError as damage:
        doubt = f". It is also damaged, perhaps in that very recipe: {damage}"
    raise InputError(
        f"{folder} holds the table of another recipe ({stored}), which a run may have "
        f"started from: choose another name, or delete that folder{doubt}"
    )


def _refuse_drift(folder: Path, pins: Path | None) -> None:
    try:
        manifest = read_manifest(folder)
    except DamagedFileError:
        return  # It is missing or will be rebuilt, and the job checks the pin.
    if pins is not None:
        digests = manifest.table_sha256, manifest.phases_sha256, manifest.spinors_sha256
        check_pin(pins, manifest.recipe, *digests)


def _refuse_full_disk(plan: Plan, root: Path) -> None:
    needed = sum(max(0, b.disk_bytes - _bytes_under(root / b.folder)) for b in plan.builds)
    if plan.settings.checkpoint0:
        unproved = [b for b in plan.configured if not (root / b.receipt).exists()]
        needed += max((build.checkpoint_bytes for build in unproved), default=0)
    existing = next(folder for folder in (root.absolute() / "_").parents if folder.exists())
    if not existing.is_dir():
        raise InputError(f"cannot write under {existing}: it is a file, not a folder")
    if needed > (free := shutil.disk_usage(existing).free):
        raise InputError(
            f"not enough disk space: this build needs about {needed / 2**20:,.0f} MiB, and "
            f"{existing} has {free / 2**20:,.0f} MiB free"
        )


def _bytes_under(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("[!.]*") if file.is_file())


def unsound_outputs(plan: Plan, root: Path) -> Iterator[tuple[Path, DamagedFileError | None]]:
    """Outputs whose jobs must run again, each with its damage, or None if it is only stale."""
    sealed = _stamps(plan, root)
    for build in plan.builds:
        if any((root / file).exists() for file in build.codebook_files):
            try:
                check_folder(root / build.folder)
            except DamagedFileError as damage:
                del sealed[build.folder / CHECKSUMS]
                yield root / build.folder / CHECKSUMS, damage
    for file, stamp in sealed.items():
        if (root / file).exists():
            try:
                check_seal(root / file, stamp)
            except DamagedFileError as damage:
                yield root / file, None if isinstance(damage, StaleFileError) else damage


def _stamps(plan: Plan, root: Path) -> dict[Path, str]:
    sealed: dict[Path, str] = {}
    pinned: dict[Build, bool] = {}
    for build in plan.builds:
        pins = pins_for(root / build.folder, plan.pins)
        pinned[build] = pins is not None and build.recipe.key in read_pins(pins)
        sealed |= dict.fromkeys(build.all_stage_files, stamps.stage_stamp(build.recipe))
        sealed[build.folder / CHECKSUMS] = stamps.table_stamp(build.recipe)
        sealed[build.receipt] = stamps.receipt_stamp(build.recipe, pinned[build])
    for name, builds in plan.reports.items():
        arms = [(build.recipe, pinned[build]) for build in builds]
        stamp = stamps.report_stamp(arms, plan.settings.checkpoint0)
        sealed |= dict.fromkeys(report_files(name), stamp)
    return sealed

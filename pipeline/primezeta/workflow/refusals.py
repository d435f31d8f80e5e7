"""Reasons not to start a build: it would replace a table, mix experiments, drift, or not fit."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from primezeta.errors import DamagedFileError, InputError
from primezeta.store.layout import MANIFEST, RECEIPT
from primezeta.store.manifest import read_manifest
from primezeta.store.pins import check_pin, pins_for
from primezeta.tables.recipe import Recipe
from primezeta.tables.stored_recipe import from_stored
from primezeta.workflow.builds import Build, disagreement
from primezeta.workflow.plan import Plan


def refuse_unbuildable(plan: Plan, root: Path) -> None:
    """`root` is the output folder. Builds whose corpus has not been counted are left for later."""
    builds = [build for build in plan.builds if not plan.awaits_counts(build)]
    paths = (path for name in {b.name for b in builds} for path in (root / name).glob("*"))
    stored = {path: recipe for path in sorted(paths) if (recipe := _stored_recipe(path))}
    for build in builds:
        folder = root / build.folder
        if folder not in stored:
            _refuse_unmatched(build.recipe, folder, stored)
        elif stored[folder] != build.recipe:
            raise InputError(
                f"{folder} holds the table of another recipe ({stored[folder]}), which a run may "
                f"have started from: choose another name, or delete that folder{_damage(folder)}"
            )
        if pins := pins_for(folder, plan.pins):
            with suppress(DamagedFileError):  # It is to be built, and that job checks the pin.
                check_pin(pins, build.recipe, *read_manifest(folder).digests)
    _refuse_full_disk(plan, root)


def _damage(folder: Path) -> str:
    try:
        read_manifest(folder)
    except DamagedFileError as damage:
        return f". It is also damaged, perhaps in that very recipe: {damage}"
    return ""


def _stored_recipe(folder: Path) -> Recipe | None:
    # Read without its checksum, so that damage elsewhere does not cost a table its protection.
    with suppress(OSError, ValueError, TypeError, KeyError):
        return from_stored(json.loads((folder / MANIFEST).read_bytes())["recipe"])
    return None


def _refuse_unmatched(recipe: Recipe, folder: Path, stored: dict[Path, Recipe]) -> None:
    """Arms that share a name are each other's controls, so they must share their settings."""
    for path, other in stored.items():
        if path.parent == folder.parent and (setting := disagreement(recipe, other)):
            raise InputError(
                f"{path} was built with another {setting} ({other}), so {recipe.arm} would not "
                "match it: choose another name, or delete that folder"
            )


def _refuse_full_disk(plan: Plan, root: Path) -> None:
    due = [b for b in plan.builds if not (root / b.folder / MANIFEST).exists()]
    needed = sum(max(0, _disk_bytes(b) - _bytes_under(root / b.folder)) for b in due)
    if plan.settings.checkpoint0:
        # The receipts job holds one table at a time on disk, as float32.
        unproved = [b.recipe for b in plan.reported if not (root / b.folder / RECEIPT).exists()]
        needed += max((4 * recipe.vocabulary * recipe.width for recipe in unproved), default=0)
    existing = next(folder for folder in (root.absolute() / "_").parents if folder.exists())
    if not existing.is_dir():
        raise InputError(f"cannot write under {existing}: it is a file, not a folder")
    if needed > (free := shutil.disk_usage(existing).free):
        raise InputError(
            f"not enough disk space: this build needs about {-(-needed >> 20):,} MiB, and "
            f"{existing} has {free >> 20:,} MiB free"
        )


def _disk_bytes(build: Build) -> int:
    """A little more than the build writes."""
    per_block, per_token = (66, 260) if build.files("stages") else (15, 40)
    per_block += 16 * bool(build.recipe.made_from)
    return build.recipe.vocabulary * (per_block * build.recipe.blocks + per_token)


def _bytes_under(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("[!.]*") if file.is_file())

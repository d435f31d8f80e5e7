"""Reasons not to start a build, and outputs that Snakemake would wrongly call up to date."""

import json
import shutil
from pathlib import Path

from primezeta.errors import DamagedFileError, InputError
from primezeta.store.layout import CHECKSUMS, MANIFEST
from primezeta.store.manifest import check_folder, read_manifest
from primezeta.store.pins import check_pin, is_pinned, pins_for
from primezeta.store.stored_recipe import from_stored
from primezeta.workflow import origins
from primezeta.workflow.builds import Build
from primezeta.workflow.checksum_files import StaleFileError, fault_in
from primezeta.workflow.corpora import PlannedCorpus
from primezeta.workflow.plan import PROVED, REPORT_FILES, Plan


def refuse_unbuildable(plan: Plan, root: Path) -> None:
    """Raise if a build would replace another recipe's table, differs from a pin, or cannot fit."""
    if plan.pins is not None and not plan.pins.is_file():
        raise InputError(f"the pins file {plan.pins} is missing")
    for build in plan.builds:
        _refuse_other_recipe(build, root / build.folder)
        _refuse_drift(root / build.folder, pins_for(root / build.folder, plan.pins))
    _refuse_full_disk(plan, root)


def _refuse_other_recipe(build: Build, folder: Path) -> None:
    # Read without its checksum, so that damage elsewhere does not cost a table its protection.
    try:
        stored = from_stored(json.loads((folder / MANIFEST).read_bytes())["recipe"])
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
        check_pin(pins, manifest.recipe, *manifest.digests)


def _refuse_full_disk(plan: Plan, root: Path) -> None:
    due = [b for b in plan.builds if not all((root / file).exists() for file in b.all_files)]
    needed = sum(max(0, b.disk_bytes - _bytes_under(root / b.folder)) for b in due)
    if plan.settings.checkpoint0:
        unproved = [b for b in plan.configured if not (root / b.receipt).exists()]
        needed += max((build.checkpoint_bytes for build in unproved), default=0)
    existing = next(folder for folder in (root.absolute() / "_").parents if folder.exists())
    if not existing.is_dir():
        raise InputError(f"cannot write under {existing}: it is a file, not a folder")
    if needed > (free := shutil.disk_usage(existing).free):
        raise InputError(
            f"not enough disk space: this build needs about {_size(needed)}, and "
            f"{existing} has {_size(free)} free"
        )


def _size(count: int) -> str:
    return f"{count / 2**20:,.0f} MiB" if count >= 10 * 2**20 else f"{count:,} bytes"


def _bytes_under(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("[!.]*") if file.is_file())


def faults_in_counts(corpus: PlannedCorpus, root: Path) -> dict[Path, DamagedFileError]:
    wanted = {part: origins.of_counts(part.stem) for part in corpus.part_files}
    found = _faults_in(wanted, root)
    # A damaged part matters only if the total has to be made again.
    total = _faults_in({corpus.counts: corpus.origin}, root)
    return found | total if total or not (root / corpus.counts).exists() else {}


def _faults_in(wanted: dict[Path, str], root: Path) -> dict[Path, DamagedFileError]:
    files = ((root / file, origin) for file, origin in wanted.items() if (root / file).exists())
    return {file: fault for file, origin in files if (fault := fault_in(file, origin))}


def faults_in_builds(plan: Plan, builds: list[Build], root: Path) -> dict[Path, DamagedFileError]:
    """The outputs whose jobs must run again, each with its damage or a `StaleFileError`."""
    found: dict[Path, DamagedFileError] = {}
    wanted: dict[Path, str] = {}
    pinned = {b: is_pinned(b.recipe, root / b.folder, plan.pins) for b in plan.builds}
    for build in builds:
        wanted |= dict.fromkeys(build.vectors_files, origins.of_vectors(build.recipe))
        wanted |= dict.fromkeys(build.all_stage_files, origins.of_stage(build.recipe))
        wanted[build.receipt] = origins.of_receipt(build.recipe, pinned[build])
        if any((root / file).exists() for file in build.codebook_files):
            try:
                check_folder(root / build.folder)
                wanted[build.folder / CHECKSUMS] = origins.of_table(build.recipe)
            except DamagedFileError as damage:
                found[root / build.folder / CHECKSUMS] = damage
    for name in {build.name for build in builds} & plan.reports.keys():
        arms = [(build.recipe, pinned[build]) for build in plan.reports[name]]
        origin = origins.of_report(arms, plan.settings.checkpoint0)
        wanted |= {Path(name, file): origin for file in REPORT_FILES}
    found |= _faults_in(wanted, root)
    for build in set(builds).intersection(plan.configured):
        if root / build.receipt in found or not (root / build.receipt).exists():
            found[root / build.name / PROVED] = StaleFileError("a receipt is lacking")
    return found

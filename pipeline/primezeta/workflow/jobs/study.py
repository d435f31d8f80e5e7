"""The jobs of a study. `design` is its study.json, and `origin` that of all its outputs.

`code` is the folder of the task's module, if that is the user's own.
"""

import json
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from primezeta._util.atomic import write_atomically
from primezeta._util.validation import validating
from primezeta.errors import InputError
from primezeta.store.layout import CHECKSUMS
from primezeta.store.manifest import read_manifest
from primezeta.study import layout
from primezeta.study.design import Study
from primezeta.study.runner import RUNS, Runner, RunResult
from primezeta.study.source import open_study, read_fixed
from primezeta.study.task import Diagnostic
from primezeta.workflow.checksum_files import record, recorded_path

_DIAGNOSTICS = TypeAdapter(list[Diagnostic])


def prepare(design: Path, origin: str, source: str, code: Path | None = None) -> None:
    """Fix the design in `study.json`, and make the data that all runs share."""
    if code:
        sys.path.append(str(code))  # A relative PYTHONPATH leads nowhere from a job's folder.
    file, prepared = open_study(source), design.parent / layout.PREPARED
    study, data = file.study, prepared.parent
    if study.sha256 not in origin:
        raise InputError(f"{source} changed while the study was starting: run it again")
    data.mkdir(parents=True, exist_ok=True)
    facts = study.runner.prepare(study.arm_settings(), file.path.parent, data)
    for arm in study.arms:
        try:
            facts |= study.runner.prepare_condition(study.arm_settings(arm), file.path.parent, data)
        except InputError as error:
            raise InputError(f"condition {arm}: {error}") from None
    if study.own_code:
        facts["Task"] = f"{study.task}, whose code has SHA-256 {study.own_code.sha256}"
    about = {"command": f"primezeta study {Path(file.location).name}", "data": facts}
    write_atomically(design.parent / layout.DATA_FINGERPRINT, file.data_sha256)
    write_atomically(prepared, json.dumps(about, indent=2))
    record(prepared, origin, [path for path in sorted(data.rglob("[!.]*")) if path.is_file()])
    with recorded_path(design, origin) as partial:
        partial.write_bytes(study.to_json().encode())


def train(
    design: Path,
    origin: str,
    out: Path,
    arm: str,
    codebooks: list[Path],
    searches: list[Path] | None = None,
    seed: int | None = None,
    point: int | None = None,
    code: Path | None = None,
) -> None:
    """A search run if a point is given, or else a test run if a seed is.

    Without a seed: the extra searches that follow `searches`, or else all of a condition's runs.
    """
    study = _fixed(design, origin, code)
    runner = Runner(study, design.parent / "data", _by_recipe_key(codebooks))
    searched = _read_runs(searches or [])
    if seed is None:
        results = runner.extend(arm, searched) if searches else runner.whole_arm(arm)
    elif point is None:
        results = [runner.test(arm, seed, searched)]
    else:
        results = [runner.search(arm, point, seed)]
    with recorded_path(out, origin) as partial:
        partial.write_bytes(RUNS.dump_json(results))


def diagnose(
    design: Path, origin: str, out: Path, codebooks: list[Path], code: Path | None = None
) -> None:
    study, data = _fixed(design, origin, code), design.parent / "data"
    from_data = (study.runner.table_from_data(study.arm_settings(a), 0, data) for a in study.arms)
    codebooks += [folder / CHECKSUMS for folder in from_data if folder]
    found = study.runner.diagnose(study.arm_settings(), data, _by_recipe_key(codebooks))
    with recorded_path(out, origin) as partial:
        partial.write_bytes(_DIAGNOSTICS.dump_json(found))


def collect(design: Path, origin: str, code: Path | None = None) -> None:
    from primezeta.study.report import write_report
    from primezeta.study.results import About, Results

    study, folder = _fixed(design, origin, code), design.parent
    about = About(
        study_sha256=study.sha256,
        primezeta_version=version("primezeta"),
        diagnostics=_DIAGNOSTICS.validate_json((folder / layout.DIAGNOSTICS).read_bytes()),
        **json.loads((folder / layout.PREPARED).read_bytes()),
    )
    results = Results.gather(folder.name, study, about, _read_runs(layout.run_files(study, folder)))
    results.write(folder)
    write_report(results, folder / "report.html")
    for name in layout.REPORT_FILES:
        record(folder / name, origin)


def _fixed(design: Path, origin: str, code: Path | None) -> Study:
    """The folder's design. Its task is imported only if that is the design of the study file."""
    study = read_fixed(design.parent)
    if not isinstance(study, Study) or (code and study.sha256 not in origin):
        raise InputError(f"{design} is not the design of the study file: delete it, and run again")
    return study.with_code(code) if code else study


def _by_recipe_key(checksums: Sequence[Path]) -> dict[str, Path]:
    return {read_manifest(path.parent).recipe.key: path.parent for path in checksums}


def _read_runs(paths: Sequence[Path]) -> list[RunResult]:
    runs = []
    for path in paths:
        with validating(path):
            runs += RUNS.validate_json(path.read_bytes())
    return runs

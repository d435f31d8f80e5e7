"""The jobs of a study. `design` is its study.json, and `settings` name that design by its hash.

`code` is the folder of the task's module, if that is the user's own.
"""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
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

_DIAGNOSTICS = TypeAdapter(list[Diagnostic])


def prepare(source: str, settings: str, code: Path | None, out: list[Path]) -> list[Path]:
    """Fix the design in `study.json`, and make the data that all runs share."""
    if code:
        sys.path.append(str(code))  # A relative PYTHONPATH leads nowhere from a job's folder.
    file, (prepared, design) = open_study(source), out
    study, data = file.study, prepared.parent
    if study.sha256 not in settings:
        raise InputError(f"{source} changed while the study was starting: run it again")
    data.mkdir(parents=True, exist_ok=True)
    facts = study.experiment.prepare(study.arm_settings(), file.path.parent, data)
    for arm in study.arms:
        try:
            facts |= study.experiment.prepare_condition(
                study.arm_settings(arm), file.path.parent, data
            )
        except InputError as error:
            raise InputError(f"condition {arm}: {error}") from None
    if study.own_code:
        facts["Task"] = f"{study.task}, whose code has SHA-256 {study.own_code.sha256}"
    _refuse_other_text(prepared, facts)
    about = {"command": f"primezeta study {Path(file.location).name}", "data": facts}
    write_atomically(design.parent / layout.DATA_FINGERPRINT, file.data_sha256)
    write_atomically(prepared, json.dumps(about, indent=2))
    write_atomically(design, study.to_json())
    return [path for path in sorted(data.rglob("[!.]*")) if path.is_file() and path != prepared]


def _refuse_other_text(prepared: Path, facts: dict[str, str]) -> None:
    """The same files may be read in another way than when the folder's runs were made."""
    folder, earlier = prepared.parents[1], {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        earlier = json.loads(prepared.read_bytes())["data"]
    digests = (key for key in facts if key.endswith("SHA-256"))
    if any(folder.glob("runs/*/*.json")) and any(
        earlier.get(k, facts[k]) != facts[k] for k in digests
    ):
        raise InputError(f"the runs in {folder} were made on other text: give the study a new name")


def train(
    design: Path,
    tables: list[Path],
    searches: list[Path],
    settings: str,
    code: Path | None,
    cluster: str | None,
    out: Path,
) -> None:
    """The name of `out` says which runs it holds. If they are there, they are kept."""
    with suppress(OSError, InputError):
        _read_runs([out])
        return
    study, arm = _fixed(design, settings, code), out.parent.name
    runner = Runner(
        study, design.parent / "data", _by_recipe_key(tables), gpu_is_allotted=bool(cluster)
    )
    match out.stem.split("_"):
        case ["search", point, seed]:
            results = [runner.search(arm, int(point), int(seed))]
        case ["seed", seed]:
            results = [runner.test(arm, int(seed), _read_runs(searches))]
        case ["extra", "searches"]:
            results = runner.extend(arm, _read_runs(searches))
        case _:
            results = runner.whole_arm(arm)
    write_atomically(out, RUNS.dump_json(results).decode())


def diagnose(design: Path, tables: list[Path], settings: str, code: Path | None, out: Path) -> None:
    study, data = _fixed(design, settings, code), design.parent / "data"
    from_data = (
        study.experiment.table_from_data(study.arm_settings(a), 0, data) for a in study.arms
    )
    tables += [folder / CHECKSUMS for folder in from_data if folder]
    found = study.experiment.diagnose(study.arm_settings(), data, _by_recipe_key(tables))
    write_atomically(out, _DIAGNOSTICS.dump_json(found).decode())


def collect(design: Path, settings: str, code: Path | None) -> None:
    from primezeta.study.report import write_report
    from primezeta.study.results import About, Results

    study, folder = _fixed(design, settings, code), design.parent
    about = About(
        study_sha256=study.sha256,
        primezeta_version=version("primezeta"),
        diagnostics=_DIAGNOSTICS.validate_json((folder / layout.DIAGNOSTICS).read_bytes()),
        **json.loads((folder / layout.PREPARED).read_bytes()),
    )
    results = Results.gather(folder.name, study, about, _read_runs(layout.run_files(study, folder)))
    results.write(folder)
    write_report(results, folder / "report.html")


def _fixed(design: Path, settings: str, code: Path | None) -> Study:
    """The folder's design. Its task is imported only if that is the design of the study file."""
    study = read_fixed(design.parent)
    if not isinstance(study, Study) or (code and study.sha256 not in settings):
        raise InputError(f"{design} is not the design of the study file: delete it, and run again")
    if code and study.with_code(code).code_version not in settings:
        raise InputError(f"{study.task} changed while the study was running: run it again")
    return study


def _by_recipe_key(checksums: Sequence[Path]) -> dict[str, Path]:
    return {read_manifest(path.parent).recipe.key: path.parent for path in checksums}


def _read_runs(paths: Sequence[Path]) -> list[RunResult]:
    runs = []
    for path in paths:
        with validating(path):
            runs += RUNS.validate_json(path.read_bytes())
    return runs

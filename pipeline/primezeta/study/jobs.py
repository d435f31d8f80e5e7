"""The jobs that workflow/rules/study.smk starts, each in a process of its own."""

import argparse
import gc
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from primezeta.errors import DamagedFileError, InputError, PrimezetaError
from primezeta.files.atomic import write_atomically
from primezeta.study.layout import DATA_FINGERPRINT, run_files
from primezeta.study.runner import Runner, RunResult
from primezeta.study.source import open_study, read_fixed
from primezeta.study.task import Diagnostic
from primezeta.terminal import say

_RUNS = TypeAdapter(list[RunResult])
_DIAGNOSTICS = TypeAdapter(list[Diagnostic])


def prepare(folder: Path, source: str, sha256: str) -> None:
    """Fix the design in `study.json`, and make the data that all runs share."""
    file = open_study(source)
    study = file.study
    if study.sha256 != sha256:
        raise InputError(f"{source} changed while the study was starting: run it again")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    facts = study.runner.prepare(study.arm_settings(), file.path.parent, folder / "data")
    prepared = {"command": f"primezeta study {Path(file.location).name}", "data": facts}
    write_atomically(folder / "data" / "prepared.json", json.dumps(prepared, indent=2))
    write_atomically(folder / DATA_FINGERPRINT, file.data_sha256)
    write_atomically(folder / "study.json", study.to_json())


def train(
    folder: Path,
    out: Path,
    arm: str,
    seed: int | None,
    rate_index: int | None,
    codebooks: Sequence[Path],
    runs: Sequence[Path],
) -> None:
    """A search run if a rate is given; else a test run if a seed is; else the whole arm."""
    runner = Runner(read_fixed(folder), folder / "data", _by_recipe_key(codebooks))
    if seed is None:
        results = runner.whole_arm(arm)
    elif rate_index is None:
        results = [runner.test(arm, seed, read_runs(runs))]
    else:
        results = [runner.search(arm, rate_index, seed)]
    for result in results:
        name = runner.study.primary_metric
        outcome = result.diverged or f"{name} {result.metrics[name]:.4g}"
        say(f"{arm}, seed {result.seed}, rate {result.learning_rate:g}, {result.split}: {outcome}")
    write_atomically(out, _RUNS.dump_json(results).decode())


def diagnose(folder: Path, out: Path, codebooks: Sequence[Path]) -> None:
    study = read_fixed(folder)
    found = study.runner.diagnose(study.arm_settings(), folder / "data", _by_recipe_key(codebooks))
    write_atomically(out, _DIAGNOSTICS.dump_json(found).decode())


def collect(folder: Path) -> None:
    from importlib.metadata import version

    from primezeta.study.report import write_report
    from primezeta.study.results import About, Results

    study = read_fixed(folder)
    about = About(
        study_sha256=study.sha256,
        primezeta_version=version("primezeta"),
        diagnostics=_DIAGNOSTICS.validate_json((folder / "runs/diagnostics.json").read_bytes()),
        **json.loads((folder / "data" / "prepared.json").read_bytes()),
    )
    results = Results.gather(folder.name, study, about, read_runs(run_files(study, folder)))
    results.write(folder)
    write_report(results, folder / "report.html")


def _by_recipe_key(checksum_files: Sequence[Path]) -> dict[str, Path]:
    if not checksum_files:
        return {}
    from primezeta.store.manifest import read_manifest

    return {read_manifest(path.parent).recipe.key: path.parent for path in checksum_files}


def read_runs(paths: Sequence[Path]) -> list[RunResult]:
    runs = []
    for path in paths:
        try:
            runs += _RUNS.validate_json(path.read_bytes())
        except ValidationError:
            raise DamagedFileError(f"{path} is damaged: delete it, and it is run again") from None
    return runs


def main(arguments: Sequence[str]) -> int:
    """Run one job, and return its exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    parsers = {job: jobs.add_parser(job.__name__) for job in (prepare, train, diagnose, collect)}
    for job, options in parsers.items():
        options.set_defaults(job=job)
        options.add_argument("design", type=Path, help="study.json, in the study's folder")
    parsers[prepare].add_argument("--source", required=True)
    parsers[prepare].add_argument("--sha256", required=True)
    parsers[train].add_argument("--arm", required=True)
    parsers[train].add_argument("--seed", type=int)
    parsers[train].add_argument("--rate-index", type=int)
    parsers[train].add_argument("--runs", type=Path, nargs="*", default=[])
    for job in (train, diagnose):
        parsers[job].add_argument("--out", type=Path, required=True)
        parsers[job].add_argument("--codebooks", type=Path, nargs="*", default=[])
    values = vars(parser.parse_args(arguments))
    try:
        values.pop("job")(values.pop("design").parent, **values)
    except (PrimezetaError, OSError) as error:
        say(f"error: {error}")
        return error.exit_status if isinstance(error, PrimezetaError) else 2
    return 0


if __name__ == "__main__":
    # Rare collections and no teardown spare every job a pass over all of torch's objects.
    gc.set_threshold(1_000_000)
    os._exit(main(sys.argv[1:]))

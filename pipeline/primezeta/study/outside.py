"""Verdicts for runs that were trained elsewhere."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from primezeta._util.atomic import write_atomically
from primezeta._util.checksums import sha256_file
from primezeta._util.config import read_config
from primezeta._util.terminal import printable, say
from primezeta._util.validation import validating
from primezeta.errors import InputError
from primezeta.study import layout
from primezeta.study.design import RUN_COLUMNS, OutsideStudy, Study, hint, open_task
from primezeta.study.report import write_report
from primezeta.study.results import About, Results, Row
from primezeta.study.run_table import RunTable, normal, read_run_table
from primezeta.study.source import study_path
from primezeta.study.task import Metric

_NAMED = 12
_LACKS = "has no finite"
_FINISHED = re.compile(r"|-|0([.,]0*)?|f|false|n|no|nan|#?n/?a|null|none", re.IGNORECASE)


def judge_runs(study_file: str, runs_file: Path, out: Path) -> Path:
    """Write the report and tables that a trained study has, and return their folder."""
    path = study_path(study_file)
    folder = layout.study_folder(out, path.stem)
    if any((folder / name).exists() for name in ("data", "runs")):
        raise InputError(
            f"{folder} holds a study that was trained here: give another --out, or rename "
            f"{path.name}"
        )
    results = read_results(path, runs_file)
    if left_out := results.about.data.get("Left out"):
        say(f"note: left out {left_out}")
    results.write(folder)
    write_atomically(folder / layout.DESIGN, results.study.to_json())
    write_report(results, folder / "report.html")
    return folder


def read_results(path: Path, runs_file: Path) -> Results:
    study, known, seeds = _read_design(path)
    table = read_run_table(runs_file)
    table, left_out = _test_runs(table, study.arms)
    values = {name: table.numbers(name) for name in study.smallest_difference}
    judged = set(map(normal, values))
    for name in table.header:
        if name and normal(name) not in {*judged, *RUN_COLUMNS} and table.is_numeric(name):
            values[name] = table.numbers(name)

    marks = table.column("diverged") if table.has("diverged") else [""] * len(table.rows)
    runs: list[Row] = []
    for at, (arm, seed) in enumerate(zip(table.column("arm"), table.seeds(), strict=True)):
        found = {name: column[at] for name, column in values.items()}
        lacking = [name for name in study.smallest_difference if found[name] is None]
        why = f"{table.places[at]} {_LACKS} {', '.join(lacking)}" if lacking else None
        # Our own note, in a runs.parquet that is read again, is about some metrics only.
        if not _FINISHED.fullmatch(marks[at]) and _LACKS not in marks[at]:
            # The last finite values of a run that blew up are not a result.
            why = f"{table.places[at]} has diverged {marks[at]!r:.80}"
            found = dict.fromkeys(found)
        about_run = {"arm": arm, "seed": seed, "split": "test", "diverged": why}
        runs.append({"study_sha256": study.sha256} | about_run | found)
    if faults := _unpaired(table, runs, study.arms):
        # A misspelt name shows as a missing seed.
        note = f". Left out were {left_out}" if left_out else ""
        raise InputError(f"{runs_file} needs one run for each condition and seed: {faults}{note}")
    _check_splits(table)
    if (count := len(runs) // len(study.arms)) < 2:
        raise InputError(f"{runs_file} has only one seed: an interval needs two or more")
    if seeds is not None and str(seeds) != str(count):
        raise InputError(f"{runs_file} has {count} seeds, but {path.name} says {seeds}")

    about = About(
        study_sha256=study.sha256,
        command=f"primezeta study {path.name} --results {runs_file.name}",
        primezeta_version=version("primezeta"),
        data={"Runs": f"{runs_file.name}, with SHA-256 {sha256_file(runs_file)}"}
        | ({"Left out": left_out} if left_out else {}),
        diagnostics=[],
        metrics={name: _metric(name, study, known) for name in values},
    )
    runs.sort(key=lambda run: (study.arms.index(run["arm"]), run["seed"]))
    return Results(path.stem, study, about, runs, [])


def _read_design(path: Path) -> tuple[OutsideStudy, Mapping[str, Metric], object]:
    """The design, the metrics of its task if it names one, and its `seeds` if it has them."""
    content = read_config(path)
    training = Study.model_fields.keys() - OutsideStudy.model_fields.keys()
    with validating(path):
        study = OutsideStudy.model_validate({k: v for k, v in content.items() if k not in training})
    known = open_task(str(content["task"]), path.parent)[0].metrics if "task" in content else {}
    # Columns match in any letter case, so Top1 must keep the direction of the task's top1.
    spelt = {normal(name): metric for name, metric in known.items()}
    as_typed = {m: spelt[normal(m)] for m in study.smallest_difference if normal(m) in spelt}
    known = {**as_typed, **known}
    higher = [m for m in study.smallest_difference if m in known and not known[m].lower_is_better]
    higher = list(dict.fromkeys([*study.higher_is_better, *higher]))
    return study.model_copy(update={"higher_is_better": higher}), known, content.get("seeds")


def _metric(name: str, study: OutsideStudy, known: Mapping[str, Metric]) -> Metric:
    smallest = study.smallest_difference.get(name, 0.001)
    usual = known.get(name, Metric(name, decimals=max(3, 1 - math.floor(math.log10(smallest)))))
    return Metric(usual.label, name not in study.higher_is_better, usual.decimals)


def _test_runs(table: RunTable, arms: Sequence[str]) -> tuple[RunTable, str]:
    """The rows that the contrasts need, named as in the study, and a note on the rest."""
    notes = []
    splits = list(map(normal, table.column("split"))) if table.has("split") else []
    if "test" in splits and (others := len(splits) - splits.count("test")):
        notes.append(f"{others:,} row(s) whose split is not test")
        table = table.keeping([split == "test" for split in splits])
    spellings = {normal(arm): arm for arm in arms}
    typed = table.column("arm")
    if "" in typed:
        raise InputError(f"{table.path}, {table.places[typed.index('')]}: `arm` is empty")
    named = [name if name in arms else spellings.get(normal(name), name) for name in typed]
    for arm in arms:
        if arm not in named:
            advice = hint("condition", arm, list(dict.fromkeys(named))[:100])
            raise InputError(f"{table.path} has no run of {arm!r}: {advice}")
    if unused := dict.fromkeys(name for name in named if name not in arms):
        notes.append(f"the runs of {_some(unused)}, which no contrast names")
    kept = table.with_column("arm", named).keeping([name in arms for name in named])
    return kept, "; ".join(notes)


def _unpaired(table: RunTable, runs: Sequence[Row], arms: Sequence[str]) -> str:
    places: dict[tuple[str, int], list[str]] = {}
    for run, place in zip(runs, table.places, strict=True):
        places.setdefault((run["arm"], run["seed"]), []).append(place)
    seeds = sorted({seed for _, seed in places})
    faults = [
        f"{arm} repeats seed {seed} ({_some(found)})"
        for (arm, seed), found in places.items()
        if len(found) > 1
    ]
    for arm in arms:
        if missing := [seed for seed in seeds if (arm, seed) not in places]:
            faults.append(f"{arm} lacks seed {_some(missing)}")
    return _some(faults, "; ")


def _check_splits(table: RunTable) -> None:
    """Where no split is `test`, every row is kept, and a pair may have been measured on two."""
    if not table.has("split"):
        return
    first: dict[int, str] = {}
    for place, seed, split in zip(table.places, table.seeds(), table.column("split"), strict=True):
        if normal(first.setdefault(seed, split)) != normal(split):
            raise InputError(
                f"{table.path}, {place}: seed {seed} has the split {split!r:.40} here and "
                f"{first[seed]!r:.40} above: measure its runs on the same data"
            )


def _some(items: Iterable[object], separator: str = ", ") -> str:
    names = list(map(printable, items))
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return separator.join(names[:_NAMED]) + more

"""Verdicts for runs that were trained elsewhere."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from primezeta._util.atomic import write_atomically
from primezeta._util.file_checks import sha256_file
from primezeta._util.terminal import printable, say
from primezeta._util.validation import validating
from primezeta._util.yaml_files import read_config
from primezeta.errors import InputError
from primezeta.study import layout
from primezeta.study.design import RUN_COLUMNS, OutsideStudy, Study, at_each_length, hint
from primezeta.study.own_code import open_task
from primezeta.study.report import write_report
from primezeta.study.results import About, Results, Row
from primezeta.study.run_table import RunTable, bare, normal, read_run_table
from primezeta.study.source import read_fixed, study_path
from primezeta.study.task import Metric

_NAMED = 12
_STEP = re.compile(r"(.*[./])?(global_|last_|training_|_)?(step|epoch|iter|iter_num|iteration)")
_NO = r"|-|0([.,]0*)?|f|false|n|no|nan|#?n/?a|null|none"
# A list of the good states, since trackers have many words for the others.
_FINISHED = "finished|completed?|done|success|succeeded|ok|inactive|early.?stop(ped|ping)?"
_NO_BREAK = "(?!(crashed|failed|killed|aborted|cancell?ed|interrupted|preempted|running|timeout)$)"
_GOOD_MARKS = {
    **dict.fromkeys(("diverged", "failed", "crashed", "killed", "exit_code"), _NO),
    **dict.fromkeys(("finished", "completed", "done"), f"(?!({_NO})$){_NO_BREAK}.*"),
    **dict.fromkeys(("state", "status"), f"|{_FINISHED}"),
}
"""The columns that tell how a run ended, and what each holds for one that ended well."""


def judge_runs(study_file: str, runs_file: Path, out: Path) -> Path:
    """Write the report and tables that a trained study has, and return their folder."""
    path = study_path(study_file)
    folder = layout.study_folder(out, path.stem)
    taken = {(folder / name).resolve() for name in (layout.DESIGN, *layout.REPORT_FILES)}
    advice = f"give another --out, or rename {path.name}"
    if inputs := taken & {path.resolve(), runs_file.resolve()}:
        raise InputError(f"the results would replace their own input, {min(inputs)}: {advice}")
    is_trained = (folder / layout.DESIGN).exists() and isinstance(read_fixed(folder), Study)
    if is_trained or any((folder / name).exists() for name in ("data", "runs")):
        raise InputError(f"{folder} holds a study that primezeta trained: {advice}")
    results = read_results(path, runs_file)
    if left_out := results.about.data.get("Left out"):
        say(f"note: left out {left_out}")
    earlier = None
    with suppress(InputError):
        earlier = Results.read(folder)
    if earlier != results and any(map(Path.exists, taken)):
        layout.set_aside(folder)
    results.write(folder)
    write_atomically(folder / layout.DESIGN, results.study.to_json())
    write_report(results, folder / "report.html")
    return folder


def read_results(path: Path, runs_file: Path) -> Results:
    study, metrics, planned_seeds = _read_design(path)
    table, arms, split, left_out = _test_runs(read_run_table(runs_file), study.arms)
    seeds, unfinished = table.seeds(), _unfinished(table)
    if faults := _unpaired(arms, seeds):
        # A misspelt name shows as a missing seed.
        note = f". Left out were {left_out}" if left_out else ""
        raise InputError(f"{runs_file} needs one run for each condition and seed: {faults}{note}")
    if (count := len(set(seeds.values()))) < 2:
        raise InputError(f"{runs_file} has only one seed: an interval needs two or more")
    if planned_seeds is not None and str(planned_seeds) != str(count):
        raise InputError(f"{runs_file} has {count} seeds, but {path.name} says {planned_seeds}")

    values = {name: table.numbers(name) for name in metrics}
    for name in metrics:
        filled = {arms[at] for at, cell in table.column(name).items() if cell or at in unfinished}
        if empty := [arm for arm in study.arms if arm not in filled]:
            raise InputError(f"{runs_file}: the column {name!r} is empty for {_some(empty)}")
    taken = {*map(bare, metrics), *RUN_COLUMNS, *_GOOD_MARKS, ""}
    for name in (name for name in table.header if bare(name) not in taken):
        with suppress(InputError):  # Only the other columns that hold numbers are reported.
            if set((numbers := table.numbers(name)).values()) != {None}:
                values[name], metrics[name] = numbers, Metric(name)

    runs: list[Row] = []
    for at in sorted(arms, key=lambda at: (study.arms.index(arms[at]), seeds[at])):
        # The last values of a run that broke off are not a result.
        found = {name: None if at in unfinished else column[at] for name, column in values.items()}
        lacking = ", ".join(name for name in study.smallest_difference if found[name] is None)
        why = unfinished.get(at, f"{at} has no finite {lacking}" if lacking else None)
        run = {"study_sha256": study.sha256, "arm": arms[at], "seed": seeds[at], "split": split}
        runs.append(run | {"diverged": why} | found)
    about = About(
        study_sha256=study.sha256,
        command=f"primezeta study {path.name} --results {runs_file.name}",
        primezeta_version=version("primezeta"),
        data={"Runs": f"{runs_file.name}, with SHA-256 {sha256_file(runs_file)}"}
        | ({"Left out": left_out} if left_out else {}),
        diagnostics=[],
        metrics=metrics,
    )
    return Results(path.stem, study, about, runs, [])


def _read_design(path: Path) -> tuple[OutsideStudy, dict[str, Metric], object]:
    """The design, the metrics that get verdicts, and its `seeds` if it has them."""
    content = read_config(path)
    training = Study.model_fields.keys() - OutsideStudy.model_fields.keys()
    with validating(path):
        study = OutsideStudy.model_validate({k: v for k, v in content.items() if k not in training})
    if isinstance(lengths := content.get("steps") or content.get("passes"), list):
        study = study.model_copy(update={"contrasts": at_each_length(study.contrasts, lengths)})
    known = open_task(str(content["task"]), path.parent)[0].metrics if "task" in content else {}
    of_task = {normal(name): metric for name, metric in known.items()}
    stated = dict.fromkeys(study.higher_is_better, False)
    stated |= dict.fromkeys(study.lower_is_better, True)
    metrics = {}
    for name, smallest in study.smallest_difference.items():
        decimals = max(3, 1 - math.floor(math.log10(smallest)))
        usual = of_task.get(bare(name), Metric(name, decimals=decimals)).called(name)
        if (lower := stated.get(name, usual.lower_is_better)) is None:
            raise InputError(
                f"{path} does not say which way {name} is better: list it under "
                "`higher_is_better` or `lower_is_better`"
            )
        metrics[name] = Metric(usual.label, lower, usual.decimals)
    implied = [name for name in metrics if name not in stated and not metrics[name].lower_is_better]
    study = study.model_copy(update={"higher_is_better": study.higher_is_better + implied})
    return study, metrics, content.get("seeds")


def _test_runs(table: RunTable, arms: Sequence[str]) -> tuple[RunTable, dict[str, str], str, str]:
    """The rows that the contrasts need, their conditions, their split, and a note on the rest."""
    notes = []
    splits = table.column("split") if table.has("split") else dict.fromkeys(table.rows, "test")
    tests = [place for place, split in splits.items() if normal(split) == "test"]
    if 0 < len(tests) < len(splits):
        notes.append(f"{len(splits) - len(tests):,} row(s) whose split is not test")
    spellings, named = {normal(arm): arm for arm in arms}, {}
    for place, name in table.only(tests or table.rows).column("arm").items():
        if not name:
            raise InputError(f"{table.path}, {place}: `arm` is empty")
        named[place] = name if name in arms else spellings.get(normal(name), name)
    found = list(dict.fromkeys(named.values()))
    if missing := [arm for arm in arms if arm not in found]:
        advice = hint("condition", missing[0], found[:100])
        raise InputError(f"{table.path} has no run of {missing[0]!r}: {advice}")
    if unused := [name for name in found if name not in arms]:
        notes.append(f"the runs of {_some(unused)}, which no contrast names")
    named = {place: name for place, name in named.items() if name in arms}
    split, *others = sorted({normal(splits[place]) for place in named})
    if others:
        raise InputError(f"{table.path} mixes the splits {[split, *others]!r:.200}: keep one")
    return table.only(named), named, split or "test", "; ".join(notes)


def _unfinished(table: RunTable) -> dict[str, str]:
    """By its place, why each run that broke off, or is still going, has no result."""
    good, has_state = {}, False
    for at, name in enumerate(table.header):
        if (kind := bare(name)) in ("", "arm"):
            continue
        cells = [row[at] for row in table.rows.values()]
        has_state |= kind in _GOOD_MARKS and kind != "diverged" and any(cells)
        # Under any heading, a word such as "crashed" says so.
        good[at] = _GOOD_MARKS.get(kind, f"(?s){_NO_BREAK}.*")
        if kind in ("state", "status") and any(re.fullmatch(_FINISHED, c.lower()) for c in cells):
            good[at] = _FINISHED  # A run that is marked when it ends has no mark until then.
    for name in () if has_state else filter(_STEP.fullmatch, map(normal, table.header)):
        if len(ends := set(table.column(name).values())) > 1:
            raise InputError(
                f"the runs in {table.path} stopped at different steps ({name}: "
                f"{_some(sorted(ends))}): add a column `state` that says which are `finished`"
            )
    return {
        place: f"{place} has {table.header[at]} {row[at]!r:.80}"
        for at, marks in good.items()
        for place, row in table.rows.items()
        if not re.fullmatch(marks, row[at], re.IGNORECASE)
    }


def _unpaired(arms: Mapping[str, str], seeds: Mapping[str, int]) -> str:
    places: dict[tuple[str, int], list[str]] = {}
    for place, arm in arms.items():
        places.setdefault((arm, seeds[place]), []).append(place)
    repeats = ((arm, seed, found) for (arm, seed), found in places.items() if len(found) > 1)
    faults = [f"{arm} repeats seed {seed} ({_some(found)})" for arm, seed, found in repeats]
    for arm in dict.fromkeys(arms.values()):
        if missing := sorted({seed for seed in seeds.values() if (arm, seed) not in places}):
            faults.append(f"{arm} lacks seed {_some(missing)}")
    return _some(faults, "; ")


def _some(items: Iterable[object], separator: str = ", ") -> str:
    names = list(map(printable, items))
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return separator.join(names[:_NAMED]) + more

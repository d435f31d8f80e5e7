"""A study's results in words and tables: the one source of the report and the docs page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from primezeta.study.design import Role
from primezeta.study.results import Results, Row
from primezeta.study.statistics import Comparison, failed_controls
from primezeta.study.task import Diagnostic, Value

ROLE_TITLES: dict[Role, str] = {
    "primary": "Primary contrasts",
    "positive_control": "Positive controls",
    "secondary": "Secondary contrasts",
}
HOW_TO_READ = (
    "A difference is the arm minus the arm it is set against, paired by seed. Intervals are 95% "
    "Student intervals, widened by Bonferroni's rule over the contrasts of one role on one metric. "
    "Equivalent: the interval lies within the smallest difference of interest on both sides. "
    "Otherwise better or worse: it excludes zero. Otherwise, or if a run diverged: undecided."
)


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]


def headline(results: Results) -> str:
    """The primary verdicts in a sentence, and whether the study can be believed."""
    study = results.study
    verdicts = Counter(item.verdict for item in on_primary_metric(results, "primary"))
    tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    label = study.runner.metrics[study.primary_metric].label
    margin = study.smallest_difference[study.primary_metric]
    text = f"Primary contrasts on {label}, smallest difference of interest {margin:g}: {tally}."
    if failed := failed_controls(study, results.comparisons):
        arms = ", ".join(item.arm for item in failed)
        text = f"This study is broken: its positive control ({arms}) was not found worse. {text}"
    elif on_primary_metric(results, "positive_control"):
        text += " The positive control came out worse, as it must."
    diverged = sum(run["diverged"] is not None for run in results.runs)
    return f"{text} {diverged} of {len(results.runs)} runs diverged."


def on_primary_metric(results: Results, role: Role) -> list[Comparison]:
    wanted = (role, results.study.primary_metric)
    return [item for item in results.comparisons if (item.role, item.metric) == wanted]


def verdict_tables(results: Results) -> list[Table]:
    return [
        _contrast_table(results, title, items)
        for role, title in ROLE_TITLES.items()
        if (items := on_primary_metric(results, role))
    ]


def detail_tables(results: Results) -> list[Table]:
    tables = [
        _arm_table(results),
        _other_metric_table(results),
        _diverged_table(results),
        *map(_diagnostic_table, results.about.diagnostics),
        _search_table(results),
        _method_table(results),
    ]
    return [table for table in tables if table.rows]


def _contrast_table(results: Results, title: str, items: Sequence[Comparison]) -> Table:
    metric = results.study.runner.metrics[results.study.primary_metric]
    direction = "Lower" if metric.lower_is_better else "Higher"
    return Table(
        title,
        f"On {metric.label}, over {results.study.seeds} pairs. {direction} is better.",
        ["Arm", "Against", "Difference [interval]", "SD of pairs", "Verdict"],
        [
            [
                item.arm,
                item.against,
                _estimate(item, metric.decimals),
                _number(item.sd, metric.decimals),
                item.verdict,
            ]
            for item in items
        ],
    )


def _other_metric_table(results: Results) -> Table:
    study, metrics = results.study, results.study.runner.metrics
    names = [name for name in study.smallest_difference if name != study.primary_metric]
    rows: dict[tuple[str, str], list[str]] = {}
    for item in results.comparisons:
        if item.metric in names:
            cell = f"{_estimate(item, metrics[item.metric].decimals)} {item.verdict}"
            rows.setdefault((item.arm, item.against), []).append(cell)
    headings = [f"{metrics[name].label} (±{study.smallest_difference[name]:g})" for name in names]
    return Table(
        "The contrasts on other metrics",
        "Difference, interval and verdict. The smallest difference of interest is in the heading.",
        ["Arm", "Against", *headings],
        [[*pair, *cells] for pair, cells in rows.items()],
    )


def _arm_table(results: Results) -> Table:
    study, metrics = results.study, results.study.runner.metrics
    rows = []
    for arm in study.arms:
        tests = results.tests(arm)
        rate = tests[0]["learning_rate"]
        at_edge = study.searches and rate in (min(study.learning_rates), max(study.learning_rates))
        rows.append(
            [arm, f"{rate:g}{' (edge)' if at_edge else ''}"]
            + [_spread(results.scores[arm, name], item.decimals) for name, item in metrics.items()]
            + [str(sum(run["diverged"] is not None for run in tests))]
        )
    return Table(
        "Arms",
        "Mean ± standard deviation over the seeds that finished. A rate marked (edge) was the "
        "lowest or highest tried, so a better one may lie outside the search.",
        ["Arm", "Learning rate", *(item.label for item in metrics.values()), "Diverged"],
        rows,
    )


def _search_table(results: Results) -> Table:
    study = results.study
    metric = study.runner.metrics[study.primary_metric]
    searches: dict[tuple[str, float], list[Row]] = {}
    for run in results.runs:
        if run["split"] == "validation":
            searches.setdefault((run["arm"], run["learning_rate"]), []).append(run)

    def cell(runs: Sequence[Row]) -> str:
        if any(run["diverged"] for run in runs):
            return "diverged"
        return _number(fmean(run[study.primary_metric] for run in runs), metric.decimals)

    return Table(
        "Learning-rate search",
        f"The primary metric on validation data, over {study.search_seeds} seed(s) of its own.",
        ["Arm", *(f"{rate:g}" for rate in study.learning_rates)],
        [
            [arm, *(cell(searches[arm, rate]) for rate in study.learning_rates)]
            for arm in study.arms
            if searches
        ],
    )


def _diverged_table(results: Results) -> Table:
    return Table(
        "Diverged runs",
        "A diverged test run leaves every contrast of its arm undecided.",
        ["Arm", "Seed", "Learning rate", "Measured on", "What happened"],
        [
            [run["arm"], str(run["seed"]), f"{run['learning_rate']:g}", run["split"], why]
            for run in results.runs
            if (why := run["diverged"])
        ],
    )


def _diagnostic_table(diagnostic: Diagnostic) -> Table:
    header = list(diagnostic.rows[0]) if diagnostic.rows else []
    rows = [[_plain(row[key]) for key in header] for row in diagnostic.rows]
    return Table(diagnostic.title, diagnostic.note, header, rows)


def _method_table(results: Results) -> Table:
    return Table("Method", "", ["Item", "Value"], [list(row) for row in _method_rows(results)])


def _method_rows(results: Results) -> Iterator[tuple[str, str]]:
    study, about, runs = results.study, results.about, results.runs
    yield "Command", about.command
    yield "Study SHA-256", study.sha256
    yield "Budget", f"{len(study.arms)} arms, {study.seeds} seeds, {study.steps:,} steps a run"
    if study.settings:
        yield "Settings", ", ".join(f"{key} {value}" for key, value in study.settings.items())
    yield from about.data.items()
    if verified := sum(bool(run.get("checkpoint0")) for run in runs):
        yield "Checkpoint 0", f"verified from disk in {verified} of {len(runs)} runs"
    yield "Hardware", "; ".join(sorted({run["hardware"] for run in runs}))
    yield "CPU time of the runs", f"{sum(run['cpu_seconds'] for run in runs) / 60:.1f} minutes"
    yield "primezeta", about.primezeta_version


def _estimate(item: Comparison, decimals: int) -> str:
    if item.difference is None:
        return f"none: {item.diverged_pairs} of {item.pairs} pairs diverged"
    style = f"+z.{decimals}f"
    return f"{item.difference:{style}} [{item.low:{style}}, {item.high:{style}}]"


def _spread(values: Sequence[float | None], decimals: int) -> str:
    finished = [value for value in values if value is not None]
    mean = _number(fmean(finished) if finished else None, decimals)
    return f"{mean} ± {_number(stdev(finished), decimals)}" if len(finished) > 1 else mean


def _number(value: float | None, decimals: int) -> str:
    return "n/a" if value is None else f"{value:z.{decimals}f}"


def _plain(value: Value) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else _number(value, 4)

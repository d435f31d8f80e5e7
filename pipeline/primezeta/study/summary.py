"""A study's results in words and tables: the one source of the report and the docs page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from primezeta.study.design import Role, Study
from primezeta.study.results import Results, point_of
from primezeta.study.search import Point, untried_neighbours
from primezeta.study.statistics import Comparison, failed_controls
from primezeta.study.task import Diagnostic, Value

ROLE_TITLES: dict[Role, str] = {
    "primary": "Primary contrasts",
    "positive_control": "Positive controls",
    "secondary": "Secondary contrasts",
}
HOW_TO_READ = (
    "A difference is a condition minus the one it is set against, paired by seed. Intervals are "
    "95% Student intervals, widened by Bonferroni's rule over the contrasts of one role on one "
    "metric. Equivalent: the interval lies within the smallest difference of interest on both "
    "sides. Otherwise better or worse: it excludes zero. Otherwise, or if a run diverged: "
    "undecided."
)


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]


def cautions(results: Results) -> list[str]:
    """Reasons to doubt the verdicts, which are given before them."""
    found = []
    if failed := failed_controls(results.study, results.comparisons):
        arms = ", ".join(item.arm for item in failed)
        found.append(f"This study is broken: its positive control ({arms}) was not found worse.")
    found += _barely_learned(results)
    if not on_primary_metric(results, "positive_control"):
        found.append("It has no positive control, so nothing shows that it can find a difference.")
    return found + [item.caution for item in results.about.diagnostics if item.caution]


def _barely_learned(results: Results) -> Iterator[str]:
    """A primary contrast says little if neither of its sides has learned."""
    for diagnostic in results.about.diagnostics:
        for name, least in diagnostic.least_learning.items():
            metric = results.metrics[name]
            arms: dict[str, float | None] = {}
            sign = 1 if metric.lower_is_better else -1
            for item in on_primary_metric(results, "primary"):
                sides = {arm: _mean(results.scores[arm, name]) for arm in (item.arm, item.against)}
                if all(m is not None and sign * m > sign * least for m in sides.values()):
                    arms |= sides
            if arms:
                listed = ", ".join(f"{a} {_number(m, metric.decimals)}" for a, m in arms.items())
                yield (
                    f"The models barely learned, so their verdicts say little: {metric.label} is "
                    f"{listed}, short of {_number(least, metric.decimals)} "
                    f"(see “{diagnostic.title}”)."
                )


def tally(results: Results) -> str:
    """Such as "2 better, 1 undecided"."""
    verdicts = Counter(item.verdict for item in on_primary_metric(results, "primary"))
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())


def outcome(results: Results) -> str:
    """The primary verdicts in a sentence, and how the runs went."""
    study, counted = results.study, tally(results)
    label = results.metrics[study.primary_metric].label
    margin = study.smallest_difference[study.primary_metric]
    text = f"Primary contrasts on {label}, smallest difference of interest {margin:g}: {counted}."
    controls = on_primary_metric(results, "positive_control")
    if controls and not failed_controls(study, controls):
        text += " The positive control came out worse, as it must."
    diverged = sum(run["diverged"] is not None for run in results.runs)
    return " ".join([text, *edges(results), f"{diverged} of {len(results.runs)} runs diverged."])


def edges(results: Results) -> list[str]:
    """A sentence if any search stopped short, and otherwise none."""
    arms = results.study.arms
    count = sum(_is_at_edge(results, arm) for arm in arms)
    sentence = f"{count} of {len(arms)} conditions did best at an edge of their search."
    return [sentence] if count else []


def headline(results: Results) -> str:
    return " ".join([*cautions(results), outcome(results)])


def _is_at_edge(results: Results, arm: str) -> bool:
    tried = results.tried(arm)
    return bool(tried and untried_neighbours(point_of(results.tests(arm)[0]), tried))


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
    metric = results.metrics[results.study.primary_metric]
    direction = "Lower" if metric.lower_is_better else "Higher"
    return Table(
        title,
        f"On {metric.label}, over {results.seeds} pairs. {direction} is better.",
        ["Condition", "Against", "Difference [interval]", "SD of pairs", "Verdict"],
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
    study, metrics = results.study, results.metrics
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
        ["Condition", "Against", *headings],
        [[*pair, *cells] for pair, cells in rows.items()],
    )


def _arm_table(results: Results) -> Table:
    metrics, rows = results.metrics, []
    chosen = _chosen_heading(results)
    for arm in results.study.arms:
        tests = results.tests(arm)
        remarks = _own_scale(results, arm) + (" (edge)" if _is_at_edge(results, arm) else "")
        rows.append(
            [arm, *(_point(point_of(tests[0])) + remarks for _ in chosen)]
            + [_spread(results.scores[arm, name], item.decimals) for name, item in metrics.items()]
            + [str(sum(run["diverged"] is not None for run in tests))]
        )
    note = "Mean ± standard deviation over the seeds that finished."
    if chosen:
        note += " (edge): the search did not look past this choice, so a better one may lie there."
    labels = [item.label for item in metrics.values()]
    return Table("Conditions", note, ["Condition", *chosen, *labels, "Diverged"], rows)


def _own_scale(results: Results, arm: str) -> str:
    study = results.study
    scale = study.arms[arm].get("scale") if isinstance(study, Study) else None
    return "" if scale is None else f", at its own scale {scale}"


def _chosen_heading(results: Results) -> list[str]:
    """The heading of what the search chooses; none where there is no such thing."""
    study = results.study
    if not isinstance(study, Study) or not study.learning_rates:
        return []
    return ["Learning rate, scale" if study.scales else "Learning rate"]


def _point(point: Point) -> str:
    return ", ".join(f"{value:g}" for value in point if value is not None)


def _search_table(results: Results) -> Table:
    decimals = results.metrics[results.study.primary_metric].decimals
    searches = {arm: results.tried(arm) for arm in results.study.arms}
    rates = sorted({point.rate for tried in searches.values() for point in tried})
    scaled = any(point.scale for tried in searches.values() for point in tried)

    def cell(values: Sequence[float | None]) -> str:
        return "diverged" if None in values else _number(_mean(values), decimals) if values else ""

    rows = [
        [arm, *([f"{scale:g}" if scale else "its own"] if scaled else [])]
        + [cell(tried.get(Point(rate, scale), ())) for rate in rates]
        for arm, tried in searches.items()
        for scale in dict.fromkeys(sorted((p.scale for p in tried), key=lambda s: s or 0))
    ]
    return Table(
        "Search",
        "The primary metric on validation data at each learning rate, with seeds of its own.",
        ["Condition", *(["Scale"] if scaled else []), *(f"{rate:g}" for rate in rates)],
        rows,
    )


def _diverged_table(results: Results) -> Table:
    chosen = _chosen_heading(results)
    return Table(
        "Diverged runs",
        "A diverged test run leaves the contrasts of its condition undecided.",
        ["Condition", "Seed", *chosen, "Measured on", "What happened"],
        [
            [r["arm"], str(r["seed"]), *(_point(point_of(r)) for _ in chosen), r["split"], why]
            for r in results.runs
            if (why := r["diverged"])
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
    yield "Budget", ", ".join(_budget(results))
    if isinstance(study, Study) and study.settings:
        yield "Settings", ", ".join(f"{key} {value}" for key, value in study.settings.items())
    yield from about.data.items()
    if passes := sorted({run["passes"] for run in runs if run.get("passes")}):
        yield "Passes over the training split", ", ".join(map(str, passes))
    if verified := sum(bool(run.get("checkpoint0")) for run in runs):
        yield "Checkpoint 0", f"verified from disk in {verified} of {len(runs)} runs"
    if isinstance(study, Study):
        minutes = sum(run["cpu_seconds"] for run in runs) / 60
        yield "Hardware", "; ".join(sorted({run["hardware"] for run in runs}))
        yield "CPU time of the runs", f"{minutes:.1f} minutes"
    else:
        yield "Training", "elsewhere; nothing here shows that the design was fixed before the runs"
    yield "primezeta", about.primezeta_version


def _budget(results: Results) -> Iterator[str]:
    study = results.study
    yield f"{len(study.arms)} conditions, {results.seeds} seeds"
    if isinstance(study, Study):
        if study.steps or study.passes:
            yield f"{study.steps:,} steps a run" if study.steps else f"{study.passes:g} pass(es)"
        if any(map(study.searches, study.arms)):
            yield f"{study.search_seeds} seed(s) for each point of the search"
        if study.extra_searches:
            yield f"up to {study.extra_searches} more points a condition past an edge"


def _mean(values: Sequence[float | None]) -> float | None:
    finished = [value for value in values if value is not None]
    return fmean(finished) if finished else None


def _estimate(item: Comparison, decimals: int) -> str:
    if item.difference is None:
        return f"none: {item.diverged_pairs} of {item.pairs} pairs diverged"
    style = f"+z.{decimals}f"
    return f"{item.difference:{style}} [{item.low:{style}}, {item.high:{style}}]"


def _spread(values: Sequence[float | None], decimals: int) -> str:
    finished = [value for value in values if value is not None]
    mean = _number(_mean(values), decimals)
    return f"{mean} ± {_number(stdev(finished), decimals)}" if len(finished) > 1 else mean


def _number(value: float | None, decimals: int) -> str:
    return "n/a" if value is None else f"{value:z.{decimals}f}"


def _plain(value: Value) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else _number(value, 4)

"""A study's results in words and tables: the one source of the report and the docs page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from primezeta.study.design import Role, Study
from primezeta.study.lengths import WORTH, worth
from primezeta.study.results import Results
from primezeta.study.search import SEARCHED, Point, point_of, untried_neighbours
from primezeta.study.statistics import Estimate
from primezeta.study.task import Value

ROLE_TITLES: dict[Role, str] = {
    "primary": "Primary contrasts",
    "positive_control": "Positive controls",
    "secondary": "Secondary contrasts",
}
HOW_TO_READ = (
    "A difference is a condition minus the one it is set against, paired by seed. Intervals are "
    "95% Student intervals, widened by Bonferroni's rule over the contrasts of one role on one "
    "metric. Equivalent: the interval lies within the smallest difference of interest on both "
    "sides. Otherwise better or worse: it excludes zero. Otherwise, or if a run did not finish, "
    "or if the differences do not vary and so give no interval: undecided."
)
_SHOWN_ELSEWHERE = {"question", "seeds", "arms", "primary_metric", "contrasts"}


class Section(NamedTuple):
    """One table of a report."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]


def cautions(results: Results) -> Iterator[str]:
    """Reasons to doubt the verdicts, which are given before them."""
    if failed := ", ".join(results.failed_controls):
        yield f"This study is broken: its positive control ({failed}) was not found worse."
    if (split := results.tests(next(iter(results.study.conditions)))[0]["split"]) != "test":
        yield f"The runs were measured on the split “{split}”, not on test data."
    for diagnostic in results.about.diagnostics:
        for name, least in diagnostic.least_learning.items():
            if means := _short_of(results, name, least):
                metric = results.about.metrics[name]
                yield (
                    f"The models barely learned, so their verdicts say little: {metric.label} is "
                    f"{means}, short of {least:.{metric.decimals}f} (see “{diagnostic.title}”)."
                )
    if not results.on_primary_metric("positive_control"):
        yield "It has no positive control, so nothing shows that it can find a difference."
    yield from sorted({run["caution"] for run in results.runs if run.get("caution")})
    yield from (item.caution for item in results.about.diagnostics if item.caution)


def _short_of(results: Results, name: str, least: float) -> str:
    """The conditions of each primary contrast of which neither side reaches `least`."""
    metric, arms = results.about.metrics[name], dict[str, float | None]()
    for item in results.on_primary_metric("primary"):
        means = {arm: _mean(results.scores[arm, name]) for arm in (item.arm, item.against)}
        if all(m is not None and (m > least) == metric.lower_is_better for m in means.values()):
            arms |= means
    return ", ".join(f"{arm} {_number(mean, metric.decimals)}" for arm, mean in arms.items())


def tally(results: Results) -> str:
    """Such as "2 better, 1 undecided"."""
    verdicts = Counter(item.verdict for item in results.on_primary_metric("primary"))
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())


def outcome(results: Results) -> str:
    """The primary verdicts in a sentence, and how the runs went."""
    study, metric = results.study, results.about.metrics[results.study.primary_metric]
    margin = study.smallest_difference[study.primary_metric]
    text = (
        f"Primary contrasts on {metric.label}, where {metric.direction} and the smallest "
        f"difference of interest is {margin:g}: {tally(results)}."
    )
    if results.on_primary_metric("positive_control") and not results.failed_controls:
        text += " The positive control came out worse, as it must."
    if count := len(at_an_edge(results)):
        text += (
            f" {count} of {len(study.conditions)} conditions did best at an edge of their search."
        )
    lost = [run["diverged"] for run in results.runs if run["diverged"]]
    ended = "diverged" if isinstance(study, Study) else "diverged or did not finish"
    example = f" (the first: {lost[0]})" if lost else ""
    return f"{text} {len(lost)} of {len(results.runs)} runs {ended}{example}."


def headline(results: Results) -> str:
    return " ".join([*cautions(results), outcome(results)])


def at_an_edge(results: Results) -> list[str]:
    """The conditions whose search did not look past the point that it chose."""
    return [
        arm
        for arm in results.study.conditions
        if untried_neighbours(point_of(results.tests(arm)[0]), results.tried(arm))
    ]


def verdict_tables(results: Results) -> list[Section]:
    metric = results.about.metrics[results.study.primary_metric]
    pairs = results.comparisons[0].pairs
    note = f"On {metric.label}, over {pairs} pairs. {metric.direction.capitalize()}."
    header = ["Condition", "Against", "Difference [interval]", "SD of pairs", "Verdict"]

    def row(item: Estimate) -> list[str]:
        figures = _estimate(item, metric.decimals), _number(item.sd, metric.decimals)
        return [item.arm, item.against, *figures, item.verdict]

    return [
        Section(title, note, header, rows)
        for role, title in ROLE_TITLES.items()
        if (rows := list(map(row, results.on_primary_metric(role))))
    ]


def detail_tables(results: Results) -> list[Section]:
    tables = [_worth_table(results), _arm_table(results), _other_metric_table(results)]
    for found in filter(lambda found: found.rows, results.about.diagnostics):
        rows = [[_plain(row[key]) for key in found.rows[0]] for row in found.rows]
        tables.append(Section(found.title, found.note, list(found.rows[0]), rows))
    method = Section("Method", "", ["Item", "Value"], list(map(list, _method_rows(results))))
    return [table for table in (*tables, _search_table(results), method) if table.rows]


def _worth_table(results: Results) -> Section:
    lengths = results.study.lengths
    rows = [
        [c.arm, c.against, *(worth(results, c.arm, c.against, length) for length in lengths)]
        for c in results.study.contrasts
        if lengths
    ]
    header = ["Condition", "Against", *(f"At {length:g}" for length in lengths)]
    return Section("What the gain is worth", WORTH, header, rows)


def _other_metric_table(results: Results) -> Section:
    study, headings, rows = results.study, {}, dict[tuple[str, str], list[str]]()
    for item in results.comparisons:
        if item.metric != study.primary_metric:
            metric = results.about.metrics[item.metric]
            margin = f"±{item.smallest_difference:g}"
            headings[item.metric] = f"{metric.label} ({margin}; {metric.direction})"
            cell = f"{_estimate(item, metric.decimals)} {item.verdict}"
            rows.setdefault((item.arm, item.against), []).append(cell)
    return Section(
        "The contrasts on other metrics",
        "Difference, interval and verdict. The smallest difference of interest is in the heading.",
        ["Condition", "Against", *headings.values()],
        [[*pair, *cells] for pair, cells in rows.items()],
    )


def _arm_table(results: Results) -> Section:
    study, edges = results.study, at_an_edge(results)
    measured = {name for run in results.runs for name, value in run.items() if value is not None}
    metrics = {name: item for name, item in results.about.metrics.items() if name in measured}
    header, rows = ["Condition"], []
    note = "Mean ± standard deviation over the seeds that finished."
    if is_searched := isinstance(study, Study) and bool(study.learning_rates):
        header.append("Trained at")
        note += " (edge): the search did not look past this choice, so a better one may lie there."
    for arm in study.conditions:
        row, tests = [arm], results.tests(arm)
        if isinstance(study, Study) and is_searched:
            keys = study.keys_of(arm)
            own = "".join(f", at its own {k} {keys[k]}" for k in SEARCHED if k in keys)
            row.append(f"{point_of(tests[0])}{own}{' (edge)' if arm in edges else ''}")
        row += [_spread(results.scores[arm, name], item.decimals) for name, item in metrics.items()]
        lost = [f"seed {run['seed']}: {run['diverged']}" for run in tests if run["diverged"]]
        rows.append([*row, "; ".join(lost) or "0"])
    labels = [item.label for item in metrics.values()]
    return Section("Conditions", note, [*header, *labels, "Diverged"], rows)


def _search_table(results: Results) -> Section:
    decimals = results.about.metrics[results.study.primary_metric].decimals
    cells: dict[tuple[str, Point], dict[float, str]] = {}
    for arm in results.study.conditions:
        for point, values in sorted(results.tried(arm).items(), key=lambda item: item[0][1:]):
            cell = "diverged" if None in values else _number(_mean(values), decimals)
            cells.setdefault((arm, point._replace(rate=0)), {})[point.rate] = cell
    rates = sorted({rate for row in cells.values() for rate in row})
    return Section(
        "Search",
        "The primary metric on validation data by learning rate.",
        ["Condition", *(f"{rate:g}" for rate in rates)],
        [
            [f"{arm} at {point}" if any(point) else arm, *(row.get(rate, "") for rate in rates)]
            for (arm, point), row in cells.items()
        ],
    )


def _method_rows(results: Results) -> Iterator[tuple[str, str]]:
    study, about, runs = results.study, results.about, results.runs
    yield "Command", about.command
    yield "Study SHA-256", study.sha256
    yield "Size", f"{len(study.conditions)} conditions, {results.comparisons[0].pairs} seeds"
    for key, value in study.model_dump(exclude_defaults=True, exclude=_SHOWN_ELSEWHERE).items():
        yield key, str(value).replace("'", "").removeprefix("{").removesuffix("}")
    yield from about.data.items()
    if passes := sorted({run["passes"] for run in runs if run.get("passes")}):
        yield "Passes over the text trained on", ", ".join(map(str, passes))
    if verified := sum(bool(run.get("checkpoint0")) for run in runs):
        yield "Checkpoint 0", f"verified from disk in {verified} of {len(runs)} runs"
    if isinstance(study, Study):
        minutes = sum(run["cpu_seconds"] for run in runs) / 60
        yield "Hardware", "; ".join(sorted({run["hardware"] for run in runs}))
        yield "CPU time of the runs", f"{minutes:.1f} minutes"
    else:
        yield "Training", "elsewhere; nothing here shows that the design was fixed before the runs"
    yield "primezeta", about.primezeta_version


def _mean(values: Sequence[float | None]) -> float | None:
    finished = [value for value in values if value is not None]
    return fmean(finished) if finished else None


def _estimate(item: Estimate, decimals: int) -> str:
    if item.difference is None:
        return f"none: {item.diverged_pairs} of {item.pairs} pairs are incomplete"
    style = f"+z.{decimals}f"
    if item.low is None:
        return f"{item.difference:{style}} [no interval: the same for every seed]"
    return f"{item.difference:{style}} [{item.low:{style}}, {item.high:{style}}]"


def _spread(values: Sequence[float | None], decimals: int) -> str:
    finished = [value for value in values if value is not None]
    mean = _number(_mean(values), decimals)
    return f"{mean} ± {_number(stdev(finished), decimals)}" if len(set(finished)) > 1 else mean


def _number(value: float | None, decimals: int) -> str:
    return "n/a" if value is None else f"{value:z.{decimals}f}"


def _plain(value: Value) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return value if isinstance(value, str) else _number(value, 4)

"""A study's report, with its figures as SVG."""

import io
import math
from base64 import b64encode
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from primezeta._util.atomic import write_atomically
from primezeta._util.templates import render
from primezeta._util.terminal import printable
from primezeta.study import summary
from primezeta.study.design import at_length
from primezeta.study.results import Results
from primezeta.study.summary import ROLE_TITLES

VERDICT_COLOURS = {
    "better": "#007a5a",
    "worse": "#c24a00",
    "equivalent": "#0067a5",
    "undecided": "#666666",
}
# Names are the user's text, in which a $ starts no formula. The salt makes the bytes repeat.
_STYLE: Any = {"text.parse_math": False, "svg.hashsalt": "primezeta"}


def write_report(results: Results, path: Path) -> None:
    tone = "bad" if results.failed_controls else "warning"
    pictures = [_draw_differences(results)]
    pictures += [draw_gaps(results)] if results.study.lengths else []
    pictures += [_draw_curves(results)] if results.curves else []
    page = render(
        "primezeta.census.report",
        "study.html.j2",
        name=results.name,
        question=results.study.question,
        verdict=[
            *((tone, "", text) for text in summary.cautions(results)),
            ("note", "", summary.outcome(results)),
        ],
        how_to_read=summary.HOW_TO_READ,
        contrasts=summary.verdict_tables(results),
        pictures=[(caption, b64encode(svg.encode()).decode()) for caption, svg in pictures],
        details=summary.detail_tables(results),
        design=results.study.to_json(),
        colours=VERDICT_COLOURS,
    )
    write_atomically(path, page)


@matplotlib.rc_context(_STYLE)
def _draw_differences(results: Results) -> tuple[str, str]:
    study = results.study
    name = study.primary_metric
    margin = study.smallest_difference[name]
    families = {role: items for role in ROLE_TITLES if (items := results.on_primary_metric(role))}
    heights = [len(items) + 1 for items in families.values()]
    figure = Figure(figsize=(10, 0.27 * sum(heights) + 0.6 * len(heights)), layout="constrained")
    # A panel a role, so that a huge control effect does not flatten the others.
    panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (role, items) in zip(panels, families.items(), strict=True):
        axes.axvspan(-margin, margin, color="#e6eef5")
        axes.axvline(0, color="#333333", linewidth=0.8)
        for row, item in enumerate(items):
            if item.difference is None:
                axes.text(0, row, " unfinished", va="center")
                continue
            colour = VERDICT_COLOURS[item.verdict]
            sides = results.scores[item.arm, name], results.scores[item.against, name]
            dots = np.subtract(*np.array(sides))
            axes.plot(dots, [row + 0.25] * len(dots), ".", color=colour, alpha=0.4, markersize=4)
            axes.plot([item.low, item.high], [row, row], color=colour, linewidth=2)
            axes.plot(item.difference, row, "o", color=colour)
        axes.set_yticks(range(len(items)), [printable(f"{i.arm} − {i.against}") for i in items])
        axes.set_ylim(len(items) - 0.3, -0.7)
        axes.set_title(ROLE_TITLES[role], loc="left", fontsize=11)
    metric = results.about.metrics[name]
    panels[-1].set_xlabel(printable(f"difference in {metric.label}; {metric.direction}"))
    return _picture(
        figure,
        "Paired differences with their corrected intervals. Small dots are single seeds; the "
        "band is the smallest difference of interest.",
    )


@matplotlib.rc_context(_STYLE)
def draw_gaps(results: Results) -> tuple[str, str]:
    study, metric = results.study, results.about.metrics[results.study.primary_metric]
    found = {(c.arm, c.against): c for c in results.comparisons if c.metric == study.primary_metric}
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes, margin = figure.subplots(), study.smallest_difference[study.primary_metric]
    axes.axhspan(-margin, margin, color="#e6eef5")
    axes.axhline(0, color="#333333", linewidth=0.8)
    for c in study.contrasts:
        items = [found[at_length(c.arm, n), at_length(c.against, n)] for n in study.lengths]
        gaps, highs = np.array([(item.difference, item.high) for item in items], dtype=float).T
        label = printable(f"{c.arm} − {c.against}")
        axes.errorbar(study.lengths, gaps, highs - gaps, marker="o", capsize=3, label=label)
    axes.set_xscale("log")
    axes.set_xticks(study.lengths, [f"{length:,g}" for length in study.lengths])
    axes.minorticks_off()
    axes.set_xlabel(f"length of training ({'passes' if dict(study).get('passes') else 'steps'})")
    axes.set_ylabel(printable(f"difference in {metric.label}"))
    axes.legend(title=metric.direction, frameon=False)
    return _picture(figure, "Each contrast against the length of training, with its interval.")


@matplotlib.rc_context(_STYLE)
def _draw_curves(results: Results) -> tuple[str, str]:
    points: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in results.curves:
        if row["split"] == "test":
            points[row["arm"]][row["step"]].append(row["value"])
    arms = list(results.study.conditions)
    rows, columns = math.ceil(len(arms) / 4), min(4, len(arms))
    figure = Figure(figsize=(10, 1.8 * rows + 0.6), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, arm in zip(panels, arms, strict=False):
        for other, curve in points.items():
            style: Any = {"color": "#0067a5", "zorder": 3} if other == arm else {"color": "#dddddd"}
            axes.plot(list(curve), list(map(fmean, curve.values())), linewidth=1, **style)
        own = points.get(arm, {})
        low, high = (list(map(end, own.values())) for end in (min, max))
        axes.fill_between(list(own), low, high, color="#0067a5", alpha=0.3, linewidth=0)
        axes.set_title(arm, fontsize=8)
    for axes in panels[len(arms) :]:
        axes.set_visible(False)
    figure.supxlabel(results.about.curve_axis, fontsize=10)
    figure.supylabel(results.about.curve_label, fontsize=10)
    return _picture(figure, "Each condition's mean and range over its seeds; the others in grey.")


def _picture(figure: Figure, caption: str) -> tuple[str, str]:
    """The caption, and the figure as SVG."""
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return caption, svg.getvalue()

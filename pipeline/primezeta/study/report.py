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
from primezeta.study.results import Results
from primezeta.study.summary import ROLE_TITLES

VERDICT_COLOURS = {
    "better": "#007a5a",
    "worse": "#c24a00",
    "equivalent": "#0067a5",
    "undecided": "#666666",
}


def write_report(results: Results, path: Path) -> None:
    tone = "bad" if results.failed_controls else "warning"
    # Names are the user's text, in which a $ starts no formula. The salt makes the bytes repeat.
    with matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "primezeta"}):
        pictures = [_draw_differences(results)]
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
        pictures=pictures,
        details=summary.detail_tables(results),
        design=results.study.to_json(),
        colours=VERDICT_COLOURS,
    )
    write_atomically(path, page)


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
    """The caption, and the figure as SVG in base64."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return caption, b64encode(svg.getvalue()).decode()

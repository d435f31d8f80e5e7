"""A study's report: one HTML file that needs no network."""

from base64 import b64encode
from pathlib import Path

from primezeta.report.page import write_page
from primezeta.study import summary
from primezeta.study.figures import VERDICT_COLOURS, draw_all
from primezeta.study.results import Results
from primezeta.study.statistics import failed_controls


def write_report(results: Results, path: Path) -> None:
    broken = failed_controls(results.study, results.comparisons)
    write_page(
        path,
        "study.html.j2",
        name=results.name,
        question=results.study.question,
        verdict=[("bad" if broken else "note", "", summary.headline(results))],
        how_to_read=summary.HOW_TO_READ,
        contrasts=summary.verdict_tables(results),
        pictures=[
            (picture.caption, b64encode(picture.svg.encode()).decode())
            for picture in draw_all(results)
        ],
        details=summary.detail_tables(results),
        design=results.study.to_json(),
        colours=VERDICT_COLOURS,
    )

"""A study's report: one HTML file that needs no network."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from primezeta.files.atomic import write_atomically
from primezeta.study import summary
from primezeta.study.figures import VERDICT_COLOURS, draw_all
from primezeta.study.results import Results
from primezeta.study.statistics import failed_controls


def write_report(results: Results, path: Path) -> None:
    environment = Environment(
        loader=PackageLoader("primezeta.study"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("report.html.j2").render(
        name=results.name,
        question=results.study.question,
        headline=summary.headline(results),
        broken=bool(failed_controls(results.study, results.comparisons)),
        how_to_read=summary.HOW_TO_READ,
        verdicts=summary.verdict_tables(results),
        pictures=[
            (picture.caption, b64encode(picture.svg.encode()).decode())
            for picture in draw_all(results)
        ],
        details=summary.detail_tables(results),
        design=results.study.to_json(),
        colours=VERDICT_COLOURS,
    )
    write_atomically(path, page)

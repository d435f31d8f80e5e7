import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from primezeta.errors import DamagedFileError, InputError
from primezeta.study.publish import publish, render_pages
from primezeta.study.report import write_report
from primezeta.study.results import Results
from primezeta.study.source import open_study, packaged_names
from study.helpers import design, finish, save

ROOT = Path(__file__).parents[2]
PUBLISHED = sorted(path.parent for path in ROOT.glob("results/*/study.json"))


def test_the_results_pages_are_what_the_committed_tables_give():
    pages = render_pages(ROOT)
    assert len(pages) == 1 + len(PUBLISHED)
    for path, page in pages.items():
        assert path.read_text(encoding="utf-8") == page, "run python -m primezeta.study.publish"


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_published_results_come_from_their_study_file(folder):
    source = (
        folder.name if folder.name in packaged_names() else f"{ROOT}/studies/{folder.name}.yaml"
    )
    results = Results.read(folder)
    assert results.about.study_sha256 == open_study(source).study.sha256
    stored = pq.read_table(folder / "comparisons.parquet")["verdict"].to_pylist()
    assert stored == [item.verdict for item in results.comparisons]


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_a_finding_quotes_only_decimals_that_its_tables_hold(folder):
    page, finding = ((folder / name).read_text("utf-8") for name in ("README.md", "finding.txt"))
    assert decimals(finding) <= decimals(page[page.index("## Primary contrasts") :])


def test_the_readmes_advice_quotes_only_figures_of_the_studies_that_it_links():
    advice = (ROOT / "README.md").read_text("utf-8").split("## Which table")[1].split("\n## ")[0]
    pages = "".join(
        (ROOT / page).read_text("utf-8") for page in re.findall(r"results/\S+md", advice)
    )
    figures = re.findall(r"[-+]?\d\.\d+", advice)
    assert figures
    assert [figure for figure in figures if figure not in pages] == []


def decimals(text):
    return set(re.findall(r"\d+\.\d+", text))


def rewrite_runs(folder, change):
    rows = pq.read_table(folder / "runs.parquet").to_pylist()
    pq.write_table(pa.Table.from_pylist(change(rows)), folder / "runs.parquet")


def test_publishing_copies_the_tables_and_the_page_follows_them(tmp_path):
    (tmp_path / "docs").mkdir()
    content = design(question="Is <b>a|b</b> [x](y) *better*?")
    publish([save(finish(content), tmp_path / "out" / "trial")], tmp_path)
    page = (tmp_path / "results/trial/README.md").read_text(encoding="utf-8")
    assert "| other | base | +1.000 [+0.989, +1.011] | 0.011 | worse |" in page
    assert r"Is \<b\>a\|b\</b\> [x]\(y) \*better\*?" in page
    assert "| Command | run it |" in page

    lower = lambda rows: [r | {"error": r["error"] - 3 * (r["arm"] == "other")} for r in rows]  # noqa: E731
    rewrite_runs(tmp_path / "results/trial", lower)
    (tmp_path / "results/trial/finding.txt").write_bytes(b"\xef\xbb\xbfYes,\r\n<i>far</i>.\r\n")
    own, verdicts = render_pages(tmp_path).values()
    assert "| other | base | -2.000 [-2.011, -1.989] | 0.011 | better |" in own
    assert "| 1 better † |" in verdicts
    assert all(r"Yes, \<i\>far\</i\>." in page for page in (own, verdicts))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: rewrite_runs(folder, lambda rows: rows[:-1]), "each seed once"),
        (lambda folder: (folder / "runs.parquet").write_bytes(b"junk"), "damaged"),
        (lambda folder: (folder / "about.json").unlink(), "has no about.json"),
        (
            lambda folder: (folder / "study.json").write_text(
                (folder / "study.json").read_text().replace('"error": 0.1', '"error": 5.0')
            ),
            "another study file",
        ),
    ],
)
def test_damaged_results_are_not_published(tmp_path, damage, message):
    (tmp_path / "docs").mkdir()
    folder = save(finish(design()), tmp_path / "trial")
    damage(folder)
    with pytest.raises(DamagedFileError, match=message):
        publish([folder], tmp_path)
    assert not (tmp_path / "results").exists()


def test_the_report_is_offline_and_keeps_text_inert(tmp_path):
    arms = {"other": {"offset": 1, "noise": 0.1}, "fragile": {"nan_seed": 0}, "flat": {}}
    write_report(finish(design(arms, question="<script>?")), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;?" in page
    assert ">worse</td>" in page
    assert "none: 1 of 6 pairs are incomplete" in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data", "data"]


def test_publishing_replaces_no_other_results_and_no_page_of_the_users(tmp_path):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    (tmp_path / "docs").mkdir()
    first = save(finish(design()), tmp_path / "first/trial")
    second = save(finish(design(seeds=3)), tmp_path / "second/trial")
    with pytest.raises(InputError, match="other results have the name"):
        publish([first, second], tmp_path)
    publish([first], tmp_path)
    published = files()
    publish([first, tmp_path / "results/trial"], tmp_path)
    with pytest.raises(InputError, match="other results have the name"):
        publish([second], tmp_path)
    assert files() == published

    (tmp_path / "docs/results.md").write_text("My own notes")
    with pytest.raises(InputError, match="was not made by this command"):
        publish([first], tmp_path)
    assert (tmp_path / "docs/results.md").read_text() == "My own notes"


def test_control_characters_in_a_question_stay_text_in_the_report(tmp_path):
    write_report(finish(design(question="Is \x1b[2J \u202e<b> better?")), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert r"Is \x1b[2J \u202e&lt;b&gt; better?" in page
    assert not {"\x1b", "\u202e"} & set(page)


def test_a_run_records_the_instruction_set_that_decides_its_rounding(monkeypatch):
    monkeypatch.setattr("torch.backends.cpu.get_cpu_capability", lambda: "VSX")
    assert all("(VSX)" in run["hardware"] for run in finish(design()).runs)

import json
import re
import shlex
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import torch

from census.helpers import DEFAULT_ARMS, view
from primezeta import construct
from primezeta.census.comparison import Comparison
from primezeta.census.counts import take_census
from primezeta.census.report import plots as figures
from primezeta.census.report.findings import readable
from primezeta.census.report.meaning import meaning_of
from primezeta.census.report.tables import ArmView, write_report
from primezeta.tables.inputs import Inputs
from primezeta.tables.sources.context import context_vectors
from primezeta.text.counting import count_corpus
from rootless import rootless_arms  # noqa: F401

OPENING = ["coverage", "next", "verdict"]


class Page(HTMLParser):
    def __init__(self, folder, arms, name="test", texts=None):
        super().__init__()
        write_report(name, arms, folder / "report.html", folder / "comparison.json", texts)
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.tags, self.attributes, self.sections, self.pieces = set(), set(), [], []
        self.feed(self.source)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))
        if tag == "section":
            self.sections.append(attributes[0][1])

    def handle_data(self, data):
        self.pieces.append(data)


def test_the_default_report(tmp_path):
    arms = [view(arm) for arm in reversed(DEFAULT_ARMS)]
    page = Page(tmp_path, arms)
    assert page.sections == [*OPENING, "board", "arms", "neighbours", "phases", "recipes"]
    verdict = page.text[page.text.index("Verdict") : page.text.index("The board")]
    assert "equal to the table for all 6 arms" in verdict
    assert "Placement alone gives 1,268 distinct rows" in verdict
    assert "xorshift_baseline_seed_0 (16 distinct rows)" in verdict
    assert "No benefit of zeta phases" in verdict
    assert "tangent_null_delta_1.0 4,090 4,074 16,221 99.0% 55,088 123,960" in page.text
    assert all(arm.book.digest in page.text for arm in arms)

    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not page.attributes & {"src", "href"}
    assert "url(" not in page.source
    assert Page(tmp_path, arms).source == page.source

    comparison = Comparison.model_validate(json.loads((tmp_path / "comparison.json").read_text()))
    assert comparison.arms[0].recipe == view().recipe
    assert len(comparison.differences) == 15


def test_the_verdict_claims_only_what_was_checked(tmp_path):
    unchecked = replace(view(), pinned=False, verified=False)
    alone = Page(tmp_path, [unchecked]).text
    assert "Not tried in this build" in alone
    assert "No pin covers this recipe" in alone
    assert "for 1 of 2 arms" in Page(tmp_path, [unchecked, view("tangent_null")]).text
    assert "found equal" not in alone


def test_near_duplicates_and_their_cure_are_in_the_verdict(tmp_path):
    text = Page(tmp_path, [view("prime_zeta", 4096, 16)]).text
    assert "in 1 of 16 blocks, against 10 for random rows. " in text
    assert "set zero_stride to 500" in text


def test_the_whole_recipe_is_shown(tmp_path):
    arm = view("tangent_null", 9000, 4, None, first_zero=3, zero_stride=2, reserve=(9, 4))
    recipe = replace(arm.recipe, ordinates_sha256="a" * 64, tokenizer_sha256="b" * 64)
    text = Page(tmp_path, [replace(arm, book=replace(arm.book, recipe=recipe))]).text
    assert f"first_zero 3 zero_stride 2 ordinates the user's own, {'a' * 64}" in text
    assert f"reserved ids 9, 4 rows labelled by tokenizer {'b' * 64}" in text
    assert "a sample of 512 rows, each against all 9,000" in text
    assert "4,096 evenly spread tokens" in text


def test_many_arms_without_phases(tmp_path):
    page = Page(tmp_path, [view(f"random_injective:{seed}", 50, 3) for seed in range(13)])
    assert page.sections == [*OPENING, "board", "arms", "neighbours", "recipes"]
    assert "random_injective_seed_12" in page.text
    assert "quota pass" not in page.text
    assert "has every pair" not in page.text


def test_the_smallest_table(tmp_path):
    assert "All 2 tokens" in Page(tmp_path, [view("prime_zeta", 2, 2)]).text


def test_token_text_and_names_stay_text(tmp_path):
    texts = ("</bdi><script>x</script>", "{{ 7 * 7 }}&amp;", "\u202e\x1b[2J\n", "y" * 9999) * 100
    page = Page(tmp_path, [view("prime_zeta", 400, 2, texts)], name="<img src=x>", texts=texts)
    assert not page.tags & {"script", "img"}
    for shown in ("<img src=x>", *texts[:2], r"\u202e\x1b[2J\n", "y" * 40 + "…"):
        assert shown in page.text
    assert not set(page.source) & {"\u202e", "\x1b"}


def test_a_board_has_the_first_root_down_and_the_last_across():
    counts = [0] * 256
    counts[16 * 3 + 5] = 9
    (full,) = (square for square in figures.board(counts, 9) if square.is_dark)
    assert (full.row, full.column, full.tokens) == (3, 5, 9)


def test_the_neighbour_plot_puts_each_bar_at_its_distance():
    chart = figures.neighbour_chart(view("xorshift_baseline:0").census.nearest_neighbours)
    assert chart.paths["own"] == "M4.2 120v-120.0h21.8V120z"
    assert chart.x_ticks[:2] == [(26, "0"), (78, "1")]


@pytest.mark.usefixtures("rootless_arms")
def test_cells_and_admission_appear_only_where_they_mean_something(tmp_path):
    documents = [np.random.default_rng(0).integers(0, 300, 3000)]
    counts = count_corpus(documents, 300).pairs
    inputs = Inputs(counts=counts, vectors=context_vectors(counts, 300, 4, 1))

    def measured(book):
        return ArmView(book, take_census(book), False, False, meaning_of(book, inputs, None))

    plain = measured(construct(300, 4, "rootless_data", corpus=documents))
    page = Page(tmp_path, [plain, view("rootless:1", 300)])
    assert page.sections == [*OPENING, "meaning", "arms", "recipes"]
    assert Page(tmp_path, [plain]).sections[:3] == ["coverage", "words", "next"]
    words = page.text[page.text.index("Verdict") :].lower().replace("rootless", "")
    assert not [word for word in ("cell", "root", "admi", "quota", "None") if word in words]
    assert f"{plain.census.nearest_cosines.median:.3f}" in page.text

    unit = plain.book.table / np.linalg.norm(plain.book.table.astype(float), axis=1)[:, None]
    for found in plain.meaning.neighbours:
        expected = np.argsort(-unit @ unit[found.token])[1:7]
        assert found.nearest == expected.tolist()

    mixed = Page(tmp_path, [plain, measured(view("prime_zeta", 300).book)])
    assert {"board", "neighbours", "phases"} < set(mixed.sections)
    assert "Admission" not in mixed.text
    address = measured(construct(300, 4, "address_structured", corpus=documents))
    assert "Admission" in Page(tmp_path, [address, plain]).text
    context = Page(tmp_path, [measured(construct(300, 4, "context", corpus=documents))])
    assert "cell" not in context.text[context.text.index("Verdict") :].lower()
    assert "Similarity kept" in page.text
    own = meaning_of(construct(300, 4, "context", corpus=documents), inputs, None)
    assert own.similarity["correlation"] > 0.4 > abs(plain.meaning.similarity["correlation"])
    assert "None" not in mixed.text


@pytest.mark.parametrize(
    "texts",
    [
        {"Ġ": " ", "ĠcafÃ©": " café", "Ċ": "\n", "âĢ": "�", "<｜end｜>": "<｜end｜>", None: None},
        {"▁": " ", "▁café": " café", "<0x0A>": "\n", "<0xE2>": "�", "Ġ": "Ġ", "č": "č"},
        {"Ġ": "Ġ", "##a": "##a", "Ġorġ": "Ġorġ", "é": "é"},
    ],
    ids=["byte-level", "SentencePiece", "WordPiece"],
)
def test_tokens_are_decoded_as_their_kind_of_vocabulary_needs(texts):
    assert readable(list(texts)) == list(texts.values())


@pytest.mark.filterwarnings("ignore::primezeta.CodebookWarning")
def test_coverage_counts_a_token_that_only_opens_a_document(tmp_path):
    documents = [[9, *[1] * 100, *[2] * 99, *[3] * 10, *[4] * 9]]
    book = construct(50, 3, "context", corpus=documents)
    meaning = meaning_of(book, Inputs(counts=count_corpus(documents, 50).pairs), None)
    text = Page(tmp_path, [ArmView(book, take_census(book), False, False, meaning)]).text
    assert "or more 1 2.0% 10 to 99 times 2 4.0% 1 to 9 times 2 4.0% never 45 90.0%" in text


def test_the_lines_to_type_run_whatever_the_folder_is_called(tmp_path, monkeypatch, cli):
    book, folder = construct(50, 3), tmp_path / """it's "$(x)" <b>\\""" / "mine"
    book.save(folder / "prime_zeta")
    page = Page(folder, [view("prime_zeta", 50, 3)])
    assert "<b>\\" not in page.source
    assert str(tmp_path) not in page.source
    python, shell = (each for each in page.pieces if re.match("import |primezeta verify", each))
    monkeypatch.chdir(tmp_path)
    exec(python, {"model": (model := torch.nn.Embedding(50, 24))})
    for step in ("step-0", "step-5000"):
        (tmp_path / "my-run" / step).mkdir(parents=True)
        torch.save(model.state_dict(), tmp_path / "my-run" / step / "pytorch_model.bin")
    assert [cli(*shlex.split(line)[1:]).status for line in shell.splitlines()] == [0, 0, 0]


@pytest.mark.filterwarnings("ignore::primezeta.CodebookWarning")
def test_the_report_the_census_and_the_card_say_where_spectrals_rows_came_from(tmp_path, cli):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 16)) * (np.arange(100) < 60)[:, None]
    book = construct(100, 2, "spectral", corpus=[rng.integers(0, 90, 5000)], vectors=vectors)
    text = Page(tmp_path, [ArmView(book, take_census(book), False, False)]).text
    assert "vectors 60 60.0% composed from pieces 0 0.0% placed by the corpus alone 30 " in text
    assert "left random 10 10.0%" in text
    cli("release", book.save(tmp_path / "book"), "--out", out := tmp_path / "release")
    for shown in (cli("census", out).out, (out / "README.md").read_text()):
        assert re.search("60 tokens matched.* 30 placed.* 10 left random", " ".join(shown.split()))

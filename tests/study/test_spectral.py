"""`spectral` and its control as the conditions of a study."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from tokenizers import ByteLevelBPETokenizer

import primezeta
from primezeta.errors import InputError
from primezeta.store.loader import load_with_contents
from primezeta.study.tasks.language import TASK, admission
from primezeta.study.tasks.language.corpus import read_documents
from study.test_given import LLAMA, TRAINING, run_in_process, settings, start
from study.test_language import write_corpus

pytestmark = pytest.mark.filterwarnings("ignore::primezeta.errors.CodebookWarning")
SPECTRAL = {"table": "spectral", "vectors": "./model"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A study with its own BPE, and a model with another tokenizer and width."""
    base = write_corpus(tmp_path_factory.mktemp("spectral"))
    (base / "model").mkdir()
    theirs = ByteLevelBPETokenizer()
    theirs.train(str(base / "texts/part1.txt"), 280, show_progress=False)
    theirs.save(str(base / "model/tokenizer.json"))
    rows = np.random.default_rng(0).normal(size=(280, 44)).astype(np.float32)
    save_file({"model.embed_tokens.weight": rows}, base / "model/model.safetensors")
    TASK.prepare(settings(**SPECTRAL), base, base / "data")
    return base


@pytest.mark.parametrize("made_from", ["corpus", "vectors", None])
@pytest.mark.parametrize("arm", ["spectral", "spectral_shuffled:2"])
def test_the_table_is_what_construct_makes_of_the_training_split_and_the_model(
    base, arm, made_from
):
    given = {"corpus": read_documents(base / "data", "train"), "vectors": base / "model"}
    given = {made_from: given[made_from]} if made_from else given
    expected = primezeta.construct(300, 4, arm, tokenizer=base / "data/tokenizer.json", **given)
    chosen = settings(vectors="./model", table=arm.removesuffix(":2"), made_from=made_from)
    book, contents = load_with_contents(TASK.table_from_data(chosen, 2, base / "data"))
    assert book.digest == expected.digest
    assert contents.census().coverage == expected.coverage


@pytest.mark.parametrize(
    "body", [{"width": 32, "layers": 1}, {"model": LLAMA}], ids=["own", "llama"]
)
@pytest.mark.parametrize(
    "use",
    [
        {"tied_head": True},
        {"freeze": True},
        {"freeze": True, "blocks": 6, "projection": True, "tied_head": True},
    ],
    ids=["trainable", "frozen", "projected"],
)
def test_a_run_starts_verified_at_the_studys_scale_and_learns(base, body, use):
    model, run = start(base, **SPECTRAL, **body, **use, scale=0.2)
    weight, table = model.embedding.weight, primezeta.load(run.codebook).table
    assert weight.square().mean().sqrt().item() == pytest.approx(0.2)
    assert torch.cosine_similarity(weight, torch.tensor(table).float()).min() > 0.9999
    assert weight.requires_grad != use.get("freeze", False)
    assert run.facts["checkpoint0"] == "matches"
    # A Llama has no output bias, so on a frozen table it needs longer.
    assert TASK.train(replace(run, steps=200))["loss"] < np.log(300) - 0.5


def test_a_given_codebook_starts_at_the_studys_scale_too(base):
    primezeta.construct(300, 4, vectors=np.random.default_rng(0).normal(size=(300, 9))).save(
        base / "b"
    )
    model, _ = start(base, table="./b", scale=0.2)
    assert model.embedding.weight.square().mean().sqrt().item() == pytest.approx(0.2)


def test_one_study_compares_the_sources_and_reports_their_coverage(base):
    arms = {kind: {"made_from": kind} for kind in ("corpus", "vectors")}
    results = run_in_process(
        base,
        "sources",
        task="language_model",
        steps=2,
        learning_rates=[0.01],
        settings=TRAINING | SPECTRAL | {"scale": 0.1, "layers": 1},
        arms=arms | {"both": {}, "control": {"table": "spectral_shuffled"}},
        primary_metric="loss",
        smallest_difference={"loss": 0.5},
        contrasts=[{"arm": "both", "against": "control"}],
    )
    assert len({run["table_sha256"] for run in results.runs}) == 3 + 2
    _, coverage = results.about.diagnostics
    assert [row["Made from"] for row in coverage.rows] == [
        "corpus",
        "vectors",
        "corpus and vectors",
    ]
    assert [", 0 composed" in row["Rows"] for row in coverage.rows] == [True, False, False]
    assert coverage.rows[1]["Rows"] in (base / "sources/report.html").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"table": "vectors"}, "are for another tokenizer"),
        ({"table": "prime_zeta", "order": "vectors"}, "are for another tokenizer"),
        ({"table": "./model"}, "are for another tokenizer"),
        ({"table": "context", "made_from": "vectors"}, "context cannot be `made_from` vectors"),
        ({"made_from": "vectors", "vectors": None}, "needs the setting `vectors`"),
    ],
)
def test_a_table_that_cannot_take_the_vectors_is_refused(base, changes, message):
    with pytest.raises(ValueError, match=message):
        start(base, **SPECTRAL | changes)


def test_a_models_vectors_cannot_be_carried_over_to_bare_ids(base, tmp_path):
    (np.arange(3000) % 300).astype("<u2").tofile(tmp_path / "ids.bin")
    (tmp_path / "tokenizer.json").write_bytes((base / "data/tokenizer.json").read_bytes())
    with pytest.raises(InputError, match="set `tokenizer`"):
        TASK.prepare(settings(**SPECTRAL, corpus=str(tmp_path / "ids.bin")), base, tmp_path)


def test_it_has_no_cells_to_admit_by(base):
    with pytest.raises(InputError, match="spectral has no cells"):
        admission.TASK.prepare_condition(settings(**SPECTRAL), base, base / "data")

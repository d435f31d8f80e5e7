"""Release 2's tables, counts, saved models, layers and study open, and mean what they meant."""

import json
from pathlib import Path

import pytest
import torch

import primezeta
import primezeta.torch
from layers.helpers import LAYERS, build
from primezeta.text.counting import read_counts

TEXT = {"corpus": "texts.jsonl", "tokenizer": "tokenizer"}
BOOKS = {
    "context_v1": ("fe7d397f1f1f5985f45b350a712c003aebc5400575ff0b63c246c2bd84fa6317", TEXT),
    "context_shuffled_v1_seed_0": (
        "77ea753e0ce9f0231fd9ee6950e7eb3568aa4d8a21da12fb88de462a47b44fa9",
        TEXT,
    ),
    "vectors_v1": (
        "afbf6ff5a980a3b39ca70b98c78f9fa6c3b8a6c346785c035171c2717fcf5400",
        {"vectors": "vectors.npy"},
    ),
    "prime_zeta": ("b39aec1f0cf3065ee12aaad507a208cd4cf5abfac73d8edb8f47707ed87b40e2", {}),
}
BOOK = "artifacts/mine/context_v1"
MODELS = {
    "dense": ["--scale=0.1"],
    "dense-bert": ["--scale=0.02"],
    "frozen": ["--scale=0.1", "--padding-row=2"],
    "frozen-bert": ["--scale=0.02"],
    "frozen-gemma": ["--scale=0.1"],
    "projected": ["--scale=0.3"],
}
EMBEDDINGS = {
    "CodebookEmbedding": lambda kind, book: kind(book),
    "FrozenCodebookEmbedding": lambda kind, book: kind(book, factor=3.0),
    "ProjectedCodebookEmbedding": lambda kind, book: kind(book, 16),
}


def contents(folder, pattern):
    return {path: path.read_bytes() for path in Path(folder).glob(pattern)}


@pytest.mark.parametrize("name", BOOKS)
def test_a_codebook_opens_and_its_data_still_gives_it(release_2, cli, name):
    folder, (digest, data) = Path("artifacts/mine", name), BOOKS[name]
    book = primezeta.load(folder, digest, rebuild=True, **data)
    receipt = primezeta.torch.Receipt.model_validate_json((folder / "checkpoint0.json").read_text())
    assert (receipt.recipe, receipt.table_sha256) == (book.recipe, digest)
    assert cli("census", folder, "--json").out == (folder / "census.json").read_text()


def test_an_archive_and_the_counts_open(release_2):
    book = primezeta.load("context.tar.gz", BOOKS["context_v1"][0])
    (counts,) = Path("artifacts/counts").glob("*/counts.parquet")
    assert read_counts(counts).pairs.sha256 == book.recipe.counts_sha256


def test_the_same_build_leaves_its_tables_as_they_are(release_2, cli):
    before = contents("artifacts/mine", "*/table.*")
    run = cli("build", "--config", "config.yaml")
    assert run.status == 0, run.err
    assert len(before) == 8
    assert contents("artifacts/mine", "*/table.*") == before


@pytest.mark.parametrize("name", [*MODELS, "swapped", "adapted"])
def test_a_saved_model_gives_its_logits_and_can_be_saved_again(release_2, name):
    expected = torch.load("models/expected.pt")
    primezeta.torch.from_pretrained(f"models/{name}").save_pretrained("again")
    for folder in (f"models/{name}", "again"):
        logits = primezeta.torch.from_pretrained(folder)(expected["ids"]).logits[0, :, :24]
        torch.testing.assert_close(logits, expected["logits"][name], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_still_verifies(release_2, cli, name):
    run = cli("verify", BOOK, "--checkpoint", f"models/{name}", *MODELS[name], "--json")
    assert run.status == 0, run.err
    assert json.loads(run.out)["verdict"] == "matches"
    if name == "frozen":
        assert run.out == Path("receipt.json").read_text()


@pytest.mark.parametrize("name", [*LAYERS, *EMBEDDINGS])
def test_a_layer_takes_its_old_state_and_its_pickle_runs(release_2, name):
    saved = torch.load(f"layers/{name}.pt", weights_only=False)
    if name in EMBEDDINGS:
        layer = EMBEDDINGS[name](getattr(primezeta.torch, name), primezeta.load(BOOK))
    else:
        layer, _ = build(name, torch.float64)
    layer.load_state_dict(saved["state"])
    for opened in (layer, saved.get("pickled", layer)):
        output = opened.eval()(saved["input"])
        torch.testing.assert_close(output, saved["output"], rtol=1e-5, atol=1e-7)


def test_a_study_is_not_trained_again(release_2, cli):
    folder = Path("artifacts/studies/tiny")
    runs = contents(folder, "runs/*/*.json")
    (folder / "report.html").unlink()
    run = cli("study", "tiny.yaml")
    assert run.status == 0, run.err
    assert len(runs) == 12
    assert contents(folder, "runs/*/*.json") == runs
    assert "context - gaussian: -0.543 [-1.153, +0.067] undecided" in run.out + run.err

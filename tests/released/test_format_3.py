"""`spectral` tables as first written, and a saved model that holds one."""

from pathlib import Path

import pytest
import torch

import primezeta

pytestmark = pytest.mark.filterwarnings("ignore::primezeta.CodebookWarning")

CORPUS, VECTORS = {"corpus": "texts.jsonl"}, {"vectors": "pretrained"}
BOTH = "b955a6f4e111372474804a89312f81fed85a9cbadc49d9d98206f58d376c2b79", CORPUS | VECTORS
BOOKS = {
    "corpus": ("481724f6a30b18edadb29a204ab378bf8b8788255ed6340b065cfdd4a4708d87", CORPUS),
    "shuffled": ("9de7cbec2689ff0431febd9cbb7658decb882558ff3a2b971135c7237d89560f", VECTORS),
    "both": BOTH,
    "both.tar.gz": BOTH,
    "hub": BOTH,
}


@pytest.mark.parametrize("name", BOOKS)
def test_it_loads_and_its_data_still_gives_it(format_3, name):
    digest, data = BOOKS[name]
    book = primezeta.load(name, digest, rebuild=True, tokenizer="tokenizer.json", **data)
    assert (book.roots, book.checked_against) == (None, ("expect", "rebuild"))


def test_its_census_is_written_alike(format_3, cli):
    assert cli("census", "both", "--json").out == Path("both/census.json").read_text()


def test_a_tied_model_gives_its_logits_and_verifies(format_3, cli):
    expected = torch.load("expected.pt")
    logits = primezeta.torch.from_pretrained("tied")(expected["ids"]).logits[0, :, :24]
    torch.testing.assert_close(logits, expected["logits"], rtol=1e-4, atol=1e-5)
    assert cli("verify", "both", "--checkpoint", "tied").status == 0

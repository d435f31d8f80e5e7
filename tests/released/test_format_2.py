"""Codebooks from data, as first written. If a test here fails, mend the code, not the fixture."""

import tarfile
from pathlib import Path

import pytest

import primezeta
from primezeta.torch import Receipt
from store.helpers import sha256

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-2.tar.gz"
FIXTURE_SHA256 = "283c3f8593a361d80e8978d755b759cfdf61125608daeee6681bddcc43aa2356"
BOOKS = {
    "context": (
        "v260_b4_td71a3e9a79_c1488cc4847/context_v1",
        "bb62c3807554587974f11e2222a3e0d833e26239e591c3f93b127c6b0621b500",
    ),
    "context_shuffled": (
        "v260_b4_c1488cc4847/context_shuffled_v1_seed_1",
        "294afaa59f1664c5eee9b5456352f141858545db3a24b4ba7abfb5ea1db9ec73",
    ),
    "vectors": (
        "v260_b4_r259_ed05ff7abe7/vectors_v1",
        "3ab3c642be4bbb667c8187ab54d3633cd9ef7dc1da03ae11c7744c066dfb3d12",
    ),
    "address": (
        "v260_b4_s2_ftangent-null-delta-1.0_c1488cc4847/address_structured_v1",
        "e570d8cdf8b850af4093954f77391cfa052a674f3273550a1ea4bd3fc61b412f",
    ),
    "ordered": (
        "v260_b4_pcontext-v1_c1488cc4847/prime_zeta",
        "35a95a6ecbc8cd900ba328cd6a4b96404801769c051934b47524df9f30a03a95",
    ),
}


@pytest.fixture
def folder(tmp_path):
    assert sha256(FIXTURE.read_bytes()) == FIXTURE_SHA256
    with tarfile.open(FIXTURE) as tar:
        tar.extractall(tmp_path, filter="data")
    return tmp_path / "format-2"


@pytest.mark.parametrize("name", [*BOOKS, "context.tar.gz"])
def test_it_loads_and_its_data_still_gives_it(folder, name):
    key, digest = BOOKS[name.removesuffix(".tar.gz")]
    data = (
        {"vectors": folder / "vectors.npy"} if name == "vectors" else {"corpus": folder / "ids.npy"}
    )
    book = primezeta.load(folder / name, digest, rebuild=True, **data)
    assert (book.recipe.key, book.checked_against) == (key, ("expect", "rebuild"))


def test_its_census_and_receipt_are_written_alike(folder, cli):
    book, receipt = folder / "address", (folder / "receipt.json").read_text()
    assert cli("census", book, "--json").out == (book / "census.json").read_text()
    assert cli("verify", book, "--json").out == receipt
    assert Receipt.model_validate_json(receipt).recipe == primezeta.load(book).recipe

"""The tables that a study makes from data."""

import shutil

import numpy as np
import pytest

import primezeta
from primezeta.errors import InputError
from primezeta.study.tasks.language import TASK
from primezeta.study.tasks.language.corpus import read_documents
from study.test_language import settings, train, write_corpus

pytestmark = pytest.mark.filterwarnings("ignore::primezeta.errors.CodebookWarning")
VECTORS = np.random.default_rng(0).normal(size=(300, 20)).astype(np.float32)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    base = write_corpus(tmp_path_factory.mktemp("corpus"))
    np.save(base / "given.npy", VECTORS)
    TASK.prepare(settings(vectors="given.npy"), base, base / "data")
    return base


@pytest.fixture
def data(prepared, tmp_path):
    return shutil.copytree(prepared, tmp_path / "study") / "data"


def table(data, seed=0, **changes):
    return TASK.table_from_data(settings(vectors="given.npy", **changes), seed, data)


@pytest.mark.parametrize(
    ("kind", "arm", "more", "as_built"),
    [
        ("context", "context", {}, {}),
        ("context_shuffled", "context_shuffled:2", {}, {}),
        ("vectors", "vectors", {}, {}),
        ("prime_zeta", "prime_zeta", {"order": "context"}, {"order": "context"}),
        (
            "address_structured",
            "address_structured",
            {"fallback": "random_injective"},
            {"fallback": "random_injective:2"},
        ),
    ],
)
def test_the_training_split_alone_decides_a_table(data, kind, arm, more, as_built):
    for split in ("validation", "test", "transfer"):
        (data / f"{split}.npz").unlink()
    corpus = read_documents(data, "train")
    expected = primezeta.construct(300, 4, arm, corpus=corpus, vectors=VECTORS, **as_built)
    assert primezeta.load(table(data, 2, table=kind, **more)).digest == expected.digest


def test_a_run_never_gets_a_damaged_table_or_one_of_other_data(data):
    folder = table(data, table="context")
    digest = primezeta.load(folder).digest
    (folder / "table.safetensors").write_bytes(b"")
    assert primezeta.load(table(data, table="context")).digest == digest
    shutil.copytree(table(data, table="context_shuffled"), folder, dirs_exist_ok=True)
    assert primezeta.load(table(data, table="context")).digest == digest
    shutil.copy(data / "test.npz", data / "train.npz")
    assert primezeta.load(table(data, table="context")).digest != digest


def test_a_run_starts_from_its_table_and_the_diagnostics_take_any_order(data):
    changes = {"table": "prime_zeta", "order": "context"}
    folder = table(data, **changes)
    assert train(data, codebook=folder, **changes)[1].facts["checkpoint0"] == "matches"
    _, zero_updates = TASK.diagnose(settings(), data, {"ordered": folder})
    assert zero_updates.rows[0]["Tied rows"] == 0


def test_near_duplicates_are_found(data):
    book = primezeta.construct(20_000, 8)
    found = TASK.diagnose(settings(), data, {"crowded": book.save(data / "crowded")})
    assert "near-duplicate rows: v20000_b8/prime_zeta" in found[0].caution
    assert "zero_stride" in found[0].rows[0]["Finding"]


def test_vectors_are_fingerprinted_and_must_fit(data):
    assert data.parent / "given.npy" in TASK.sources(settings(vectors="given.npy"), data.parent)
    with pytest.raises(InputError, match="set the vocabulary to 300"):
        TASK.prepare(settings(vectors="given.npy", vocabulary=299), data.parent, data)
    with pytest.raises(ValueError, match="needs the setting `vectors`"):
        settings(table="vectors")

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import primezeta
import primezeta.torch
from layers.helpers import LAYERS, build

FOLDERS = ["v300_b3/prime_zeta", "v300_b3/random_injective_seed_1", "own/normal_null_seed_3"]
BOOK = f"artifacts/{FOLDERS[0]}"


def stored(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_codebook_and_its_receipt_open(release_1, cli, folder):
    folder = release_1 / "artifacts" / folder
    book = primezeta.load(folder, stored(folder / "manifest.json")["table_sha256"], rebuild=True)
    text = (folder / "checkpoint0.json").read_text()
    receipt = primezeta.torch.Receipt.model_validate_json(text)
    assert (receipt.recipe, receipt.table_sha256) == (book.recipe, book.digest)
    assert receipt.model_dump_json(indent=2) + "\n" == text
    assert json.loads(cli("census", folder, "--json").out) == stored(folder / "census.json")
    assert cli("release", folder, "--out", "again.tar.gz").status == 0
    assert primezeta.load("again.tar.gz").digest == book.digest


def test_its_recipes_are_still_written_as_format_1(release_1, cli):
    def files(folder):
        found = {name: (folder / name).read_bytes() for name in ("census.json", "checkpoint0.json")}
        manifest = stored(folder / "manifest.json")
        # These bytes name the version of Arrow that wrote them.
        manifest["files"]["table.parquet"] = None
        return found | {"manifest.json": json.dumps(manifest)}

    before = [files(release_1 / "artifacts" / folder) for folder in FOLDERS]
    run = cli("build", "--config", "config.yaml", "--checkpoint0")
    assert run.status == 0, run.err
    assert [files(release_1 / "artifacts" / folder) for folder in FOLDERS] == before


def test_a_uor_r4_file_opens_and_is_written_alike(release_1, cli):
    assert primezeta.load("uor-r4.json", rebuild=True).digest == primezeta.load(BOOK).digest
    assert cli("export", BOOK, "--out", "again.json").status == 0
    assert Path("again.json").read_bytes() == Path("uor-r4.json").read_bytes()


def test_verify_prints_the_same_receipt(release_1, cli):
    checkpoint = ["--checkpoint", "layers/FrozenCodebookEmbedding.pt"]
    run = cli("verify", BOOK, *checkpoint, "--scale=0.05", "--padding-row=2", "--json")
    assert run.out == Path("receipt.json").read_text()


def test_a_study_is_not_trained_again_and_can_be_published(release_1, cli):
    folder = release_1 / "artifacts/studies/tiny"
    runs = {path: path.read_bytes() for path in folder.glob("runs/*/*.json")}
    (folder / "report.html").unlink()
    run = cli("study", "tiny.yaml")
    assert run.status == 0, run.err
    assert len(runs) == 8
    assert {path: path.read_bytes() for path in runs} == runs
    assert "Does an old study still open?" in (folder / "report.html").read_text()

    Path("docs").mkdir()
    subprocess.run([sys.executable, "-m", "primezeta.study.publish", folder], check=True)
    assert "Does an old study still open?" in Path("docs/results.md").read_text()


@pytest.mark.parametrize("name", ["CodebookEmbedding", "FrozenCodebookEmbedding"])
def test_an_embedding_takes_its_old_state(release_1, name):
    book = primezeta.load(BOOK)
    layer = getattr(primezeta.torch, name)(book)
    layer.load_state_dict(torch.load(f"layers/{name}.pt"))
    assert primezeta.torch.verify_model(layer, book, 0.05, padding_row=2).verdict == "matches"


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_takes_its_old_state(release_1, name):
    saved = torch.load(f"layers/{name}.pt")
    layer, _ = build(name, torch.float64)
    layer.load_state_dict(saved["state"])
    torch.testing.assert_close(layer.eval()(saved["input"]), saved["output"], rtol=1e-6, atol=1e-9)

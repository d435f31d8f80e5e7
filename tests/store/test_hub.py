"""A release as a folder, and that folder on a mock of Hugging Face that runs in this process."""

import hashlib
import json
import re
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard, constants
from safetensors.numpy import save_file

from primezeta import DamagedFileError, InputError, Recipe, VerificationError, load
from primezeta.store.release import write_release
from store.helpers import LFS_POINTER, build, files_of, reseal

NAME, MAIN, OLD = "someone/table", "a" * 40, "b" * 40


@pytest.fixture
def released(folder, tmp_path):
    write_release(folder, tmp_path / "released")
    return tmp_path / "released"


@pytest.fixture
def hub(released, tmp_path, monkeypatch):
    """Serves `released` as NAME. `commits` has each commit's folder, and `sent` what was sent."""
    state = SimpleNamespace(commits={MAIN: released}, tags={"main": MAIN, "v1": OLD}, sent=[])

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name, _, rest = self.path[1:].partition("/resolve/")
            revision, _, file = map(unquote, rest.partition("/"))
            commit, content = state.tags.get(revision, revision), b""
            if name != NAME:
                error = "RepoNotFound"
            elif commit not in state.commits:
                error = "RevisionNotFound"
            elif not (state.commits[commit] / file).is_file():
                error = "EntryNotFound"
            else:
                error, content = "", (state.commits[commit] / file).read_bytes()
            self.send_response(404 if error else 200)
            self.send_header("X-Error-Code", error)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return file, content

        def do_GET(self):
            file, content = self.do_HEAD()
            state.sent += [file] if content else []
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield state
        server.shutdown()


def test_the_folder_has_a_card_for_the_hub_that_may_be_edited(cli, folder, book, tmp_path):
    result = cli("release", folder, "--out", out := tmp_path / "new" / "table-v1.0")
    assert (result.status, result.out) == (0, f"{book.digest}  {out}\n")
    assert list(out.parent.iterdir()) == [out]
    card = ModelCard.load(out / "README.md")
    assert (card.data.library_name, card.data.tags[-1]) == ("primezeta", "prime_zeta")
    card.data.license = "mit"
    card.text += "Trained with.\r\n"
    card.save(out / "README.md")
    (out / ".gitattributes").write_text("*.safetensors filter=lfs\n")
    assert cli("verify", out, "--rebuild", "--expect", book.digest).status == 0

    edited = files_of(out)
    again = cli("release", folder, "--out", out)
    assert (again.out, "left as it is" in again.err, files_of(out)) == (result.out, True, edited)
    (out / "README.md").unlink()
    assert load(out).digest == book.digest
    write_release(folder, out)
    assert ModelCard.load(out / "README.md").data.license is None


def test_a_clone_keeps_its_files_and_another_table_is_never_replaced(cli, folder, book, tmp_path):
    (clone := tmp_path / "clone").mkdir()
    theirs = {".gitattributes": b"*.bin filter=lfs\n", "README.md": b"---\nlicense: mit\n---\n"}
    for name, content in theirs.items():
        (clone / name).write_bytes(content)
    assert "README.md is kept" in cli("release", folder, "--out", clone).err
    assert load(clone).digest == book.digest
    assert theirs.items() < (before := files_of(clone)).items()

    build(tmp_path / "other", Recipe(300, 3, "random_injective"))
    for out in (clone, clone / "README.md", clone / "r.zip"):
        assert cli("release", tmp_path / "other", "--out", out).status == 2
    assert files_of(clone) == before


def test_a_folder_with_files_of_the_users_is_not_made_ready_to_upload(cli, folder, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "corpus.txt").write_text("private")
    before = files_of(tmp_path)
    for out in (tmp_path / "work", folder):
        result = cli("release", folder, "--out", out)
        assert (result.status, "give a new folder" in result.err) == (2, True)
    assert files_of(tmp_path) == before


@pytest.mark.parametrize("exists", [False, True])
def test_a_full_disk_leaves_no_part_of_a_folder(cli, folder, tmp_path, monkeypatch, exists):
    def fail(path, content, write=Path.write_bytes):
        if path.name == "table.safetensors":
            raise OSError("No space left on device")
        write(path, content)

    out = tmp_path / "releases" / "out"
    (out if exists else out.parent).mkdir(parents=True)
    monkeypatch.setattr(Path, "write_bytes", fail)
    assert "No space" in cli("release", folder, "--out", out).err
    assert list(out.parent.rglob("*")) == [out] * exists


def test_the_lines_of_the_card_run_on_the_hub(hub, released, book, cli):
    card = (released / "README.md").read_text().replace("ORG/NAME", NAME)
    model = torch.nn.Embedding(300, 24)
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], {"model": model})
    assert model.weight.norm(dim=1).tolist() == pytest.approx([1] * 300)
    assert f"Multiply it by {book.scale}," in card
    assert cli(*re.search(r"^primezeta (.*) #", card, re.M)[1].split()).status == 0


def test_only_what_the_manifest_lists_is_fetched_and_only_once(hub, released, book, monkeypatch):
    listed = sorted(files_of(released).keys() - {"README.md"})
    for name in (".gitattributes", "model.safetensors", "pins.json"):
        (released / name).write_text("unrelated")
    assert load(NAME, book.digest, rebuild=True).checked_against == ("expect", "rebuild")
    assert load(load(NAME).save("copy")).digest == book.digest
    assert sorted(hub.sent) == listed
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load(NAME).digest == book.digest


def test_a_revision_chooses_the_table(hub, book, cli, tmp_path):
    old = build(hub.commits.setdefault(OLD, tmp_path / "old"), Recipe(300, 3, "random_injective"))
    assert load(f"{NAME}@v1").digest == load(NAME, revision=OLD).digest == old.digest
    for command in ("verify", "census"):
        assert old.digest in cli(command, NAME, "--revision", "v1").out
    assert cli("verify", f"{NAME}@v1", "--expect", book.digest).status == 1
    for source, cause in [(NAME, "has no revision"), (f"{NAME}@v1", "without @"), ("old", "needs")]:
        with pytest.raises(InputError, match=cause):
            load(source, revision="v2")


def test_every_command_takes_the_name(hub, book, cli, tmp_path):
    np.save("step0.npy", (book.scale * book.table).astype(np.float32))
    np.save("ids.npy", np.arange(300))
    for arguments, shown in [
        (["verify", NAME], "intact"),
        (["census", NAME, "--corpus", "ids.npy"], book.digest),
        (["diff", NAME, "released"], "The tables are identical."),
        (["diff", NAME, "step0.npy"], f"book.scale, {book.scale}"),
        (["export", NAME, "--out", "table.json"], "table.json"),
        (["release", NAME, "--out", "again"], book.digest),
    ]:
        result = cli(*arguments)
        assert (result.status, shown in result.out) == (0, True), result
    assert files_of(tmp_path / "again") == files_of(tmp_path / "released")


def test_a_model_is_not_taken_for_a_codebook(hub, cli, tmp_path):
    (model := hub.commits.setdefault(OLD, tmp_path / "model")).mkdir()
    save_file({"wte.weight": np.eye(9, 5, dtype=np.float32)}, model / "model.safetensors")
    assert "is not a codebook" in cli("verify", f"{NAME}@v1").err
    (model / "manifest.json").write_text('{"of": "another program"}')
    shutil.rmtree(tmp_path / "cache")
    assert json.loads(cli("census", f"{NAME}@v1", "--json").out)["tensor"] == "wte.weight"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("table.parquet", None, "is missing"),
        ("SHA256SUMS", None, "is missing"),
        ("table.safetensors", LFS_POINTER, "is a Git LFS pointer"),
        ("census.json", b"{}", "is truncated"),
    ],
)
def test_a_damaged_upload_is_refused(hub, released, name, content, cause):
    (released / name).unlink()
    if content:
        (released / name).write_bytes(content)
    with pytest.raises(DamagedFileError, match=f"{name} {cause}"):
        load(NAME)


def test_a_bad_manifest_is_refused_before_more_is_fetched(hub, released):
    reseal(released, lambda manifest: manifest["files"]["table.parquet"].update(bytes=2**40))
    with pytest.raises(InputError, match="too large"):
        load(NAME)
    assert hub.sent == ["manifest.json", "SHA256SUMS"]


def test_a_path_is_never_looked_for_on_the_hub(hub, book, cli, tmp_path):
    for path in (f"./{NAME}", "table"):
        assert "does not exist" in cli("verify", path).err
    build(tmp_path / NAME, Recipe(300, 3, "random_injective"))
    with pytest.raises(VerificationError):
        load(NAME, book.digest)
    assert hub.sent == []


def test_a_name_that_cannot_be_fetched_says_why(hub, monkeypatch):
    with pytest.raises(InputError, match="not a file or folder here, and Hugging Face has no such"):
        load("someone/else")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match="takes huggingface_hub"):
        load(NAME)

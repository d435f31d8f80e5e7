import gzip
import json
import os
import re
import tarfile
import time
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from primezeta import InputError, Recipe, VerificationError, construct, load
from primezeta.inputs.tokenizer.token_map import TokenMap, read_tokenizer
from primezeta.store.loader import load_token_texts
from primezeta.store.release import write_release
from primezeta.tables.arms import ARMS
from rootless import rootless_arms  # noqa: F401
from store.helpers import (
    SMALL,
    build,
    files_of,
    members_of,
    pack,
    save_tokenizer,
    sha256,
    swap_two_rows,
)

TOP = "v300_b3_prime_zeta"


@pytest.fixture
def archive(folder, tmp_path):
    write_release(folder, tmp_path / "release.tar.gz")
    return tmp_path / "release.tar.gz"


def test_the_command_writes_an_archive_that_loads_as_it_is(cli, folder, book, tmp_path):
    out = tmp_path / "new folder" / "table.tar.gz"
    result = cli("release", folder, "--out", out)
    assert (result.status, result.out) == (0, f"{sha256(out.read_bytes())}  {out}\n")
    assert list(out.parent.iterdir()) == [out]
    assert load(out, book.digest, rebuild=True).checked_against == ("expect", "rebuild")
    assert load(out, result.out.split()[0]).digest == book.digest
    assert load(out.rename(tmp_path / "download")).digest == book.digest


def test_unpacked_it_is_a_codebook_that_fits_its_own_schemas(archive, folder, book, tmp_path):
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "unpacked", filter="data")
    unpacked = tmp_path / "unpacked" / TOP
    assert load(unpacked).digest == book.digest
    files, original = files_of(unpacked), files_of(folder)
    schemas = {"census.schema.json", "manifest.schema.json", "table.columns.json"}
    assert files.keys() == {*original, "README.md", *(f"schemas/{name}" for name in schemas)}
    for name in original.keys() - {"manifest.json", "SHA256SUMS"}:
        assert files[name] == original[name]
    for name in ("manifest", "census"):
        schema = json.loads(files[f"schemas/{name}.schema.json"])
        jsonschema.validate(json.loads(files[f"{name}.json"]), schema)
    for source in (unpacked, archive):
        assert write_release(source, tmp_path / "again.tgz") == sha256(archive.read_bytes())


def test_the_bytes_do_not_depend_on_place_time_or_umask(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 2e9)
    before = os.umask(0o077)
    try:
        build(tmp_path / "elsewhere")
        (tmp_path / "elsewhere" / "checkpoint0.json").write_text("{}")
        os.utime(tmp_path / "elsewhere" / "table.parquet", (5, 5))
        write_release(tmp_path / "elsewhere", tmp_path / "other name.tar.gz")
    finally:
        os.umask(before)
    assert (tmp_path / "other name.tar.gz").read_bytes() == archive.read_bytes()


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_release_is_never_replaced(cli, folder, tmp_path, monkeypatch, hard_links):
    def unsupported(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(Path, "hardlink_to", unsupported)
    out = tmp_path / "releases" / "r.tar.gz"
    write_release(folder, out)
    before, inode = files_of(out.parent), out.stat().st_ino
    assert cli("release", folder, "--out", out).status == 0
    build(tmp_path / "control", Recipe(300, 3, "random_injective"))
    result = cli("release", tmp_path / "control", "--out", out)
    assert result.status == 2
    assert "never replaced" in result.err
    assert (files_of(out.parent), out.stat().st_ino) == (before, inode)


def test_nothing_is_written_for_a_codebook_that_fails(cli, folder, tmp_path):
    out = tmp_path / "releases" / "r.tar.gz"
    assert cli("release", folder, "--out", out, "--expect", "0" * 64).status == 1
    assert ".tar.gz" in cli("release", folder, "--out", out.with_name("r.zip")).err
    build(folder, forge=swap_two_rows)
    assert cli("release", folder, "--out", out).status == 1
    (folder / "table.parquet").unlink()
    assert cli("release", folder, "--out", out).status == 2
    assert not out.parent.exists()


def test_a_forged_archive_is_caught_by_a_rebuild(tmp_path):
    forged = build(tmp_path / "forged", forge=swap_two_rows)
    archive = pack(tmp_path / "forged.tar.gz", files_of(tmp_path / "forged"))
    assert load(archive).digest == forged.digest
    with pytest.raises(VerificationError, match="not the table that its recipe gives"):
        load(archive, rebuild=True)


@pytest.mark.parametrize("top", [".", "some name"])
def test_a_folder_packed_with_tar_loads(folder, book, tmp_path, top):
    with tarfile.open(tmp_path / "mine.tar.gz", "w:gz") as tar:
        tar.add(folder, top)
    assert load(tmp_path / "mine.tar.gz").digest == book.digest


def _header(name, kind=tarfile.REGTYPE, **fields):
    header = tarfile.TarInfo(name)
    header.type = kind
    for field, value in fields.items():
        setattr(header, field, value)
    return header


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (_header("../outside"), "escapes"),
        (_header(f"{TOP}/../../outside"), "escapes"),
        (_header("/outside"), "escapes"),
        (_header("..\\outside"), "escapes"),
        (_header("C:outside"), "escapes"),
        (_header("../outside", tarfile.DIRTYPE), "escapes"),
        (_header(f"{TOP}/link", tarfile.SYMTYPE, linkname="census.json"), "is a link"),
        (_header(f"{TOP}/link", tarfile.LNKTYPE, linkname=f"{TOP}/census.json"), "is a link"),
        (_header(f"{TOP}/pipe", tarfile.FIFOTYPE), "not a plain file"),
        (_header(f"{TOP}/notes.txt"), "does not declare"),
        (_header(f"{TOP}/stages/phases/0.parquet"), "does not declare"),
        (_header(f"{TOP}/manifest.json"), "twice"),
        (_header("second/notes.txt"), "does not declare"),
        (_header(f"{TOP}/x", pax_headers={"comment": "x" * 10**5}), "header is too long"),
        (_header(f"{TOP}/x", pax_headers={"GNU.sparse.map": "one,two"}), "corrupted"),
        (_header(f"{TOP}/x", pax_headers={"GNU.sparse.map": "0,0"}), "not a plain file"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_stray_entry_is_refused(archive, tmp_path, header, message):
    pack(archive, members_of(archive), [header])
    before = files_of(tmp_path)
    with pytest.raises(InputError, match=message):
        load(archive)
    assert files_of(tmp_path) == before


@pytest.mark.parametrize("name", ["table.safetensors", "README.md"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content + b"\0", "more than the .* declared"),
        (lambda content: content[:-1], "is truncated"),
        (lambda content: content[:-1] + b"?", "altered"),
        (lambda content: None, "is missing"),
    ],
)
def test_a_file_must_be_as_declared(archive, name, spoil, message):
    members = members_of(archive)
    if (content := spoil(members.pop(f"{TOP}/{name}"))) is not None:
        members[f"{TOP}/{name}"] = content
    with pytest.raises(InputError, match=f"{name}.* {message}"):
        load(pack(archive, members))


@pytest.mark.parametrize("name", ["table.parquet", "manifest.json"])
def test_a_huge_size_is_refused_from_its_header_alone(tmp_path, name):
    path = tmp_path / "huge.tar.gz"
    path.write_bytes(gzip.compress(_header(name, size=2**40).tobuf(tarfile.GNU_FORMAT)))
    with pytest.raises(InputError, match="more than a manifest can declare"):
        load(path)


@pytest.mark.parametrize("tail", [b"hidden", bytes(10**6)], ids=["text", "zeros"])
def test_bytes_after_the_last_file_are_refused(archive, tail):
    archive.write_bytes(archive.read_bytes() + gzip.compress(tail))
    with pytest.raises(InputError, match="more bytes than its manifest declares"):
        load(archive)


def test_a_cut_or_foreign_archive_is_named(archive):
    archive.with_suffix("").write_bytes(gzip.decompress(archive.read_bytes()))
    with pytest.raises(InputError, match="without gzip: unpack it"):
        load(archive.with_suffix(""))
    archive.write_bytes(archive.read_bytes()[:-5])
    with pytest.raises(InputError, match="is truncated"):
        load(archive)
    with pytest.raises(InputError, match=r"not a release: it has no manifest\.json"):
        load(pack(archive, {"notes.txt": b"hello"}))


def test_token_text_is_read_from_an_archive(tmp_path):
    build(tmp_path / "out", tokenizer=read_tokenizer(save_tokenizer(tmp_path, list("xyz"))))
    write_release(tmp_path / "out", tmp_path / "r.tar.gz")
    assert load_token_texts(tmp_path / "r.tar.gz")[:4] == ["x", "y", "z", None]


def _card(tmp_path, recipe, **options):
    book = build(tmp_path / "out", recipe, **options)
    write_release(tmp_path / "out", tmp_path / "release.tar.gz")
    members = members_of(tmp_path / "release.tar.gz")
    return book, next(members[name].decode() for name in members if name.endswith("README.md"))


@pytest.mark.parametrize("arm", [kind for kind, arm in ARMS.items() if not arm.takes])
def test_the_card_says_what_the_table_is(tmp_path, arm):
    book, card = _card(tmp_path, Recipe(50, 3, arm, reserve=(49, 3)))
    assert book.recipe.key in card
    assert f'expect="{book.digest}"' in card
    assert "| Reserved ids | 49, 3 |" in card
    assert ("A control" in card) == (arm != "prime_zeta")
    assert ("ordinates.txt" in card) == book.recipe.has_phases


def test_a_tokenizers_name_stays_text_in_the_card(tmp_path):
    tokenizer = TokenMap(["a", "b"], None, "x` | <img src=y>\n# Heading", commit="abc")
    _, card = _card(tmp_path, SMALL, tokenizer=tokenizer)
    (row,) = [line for line in card.splitlines() if "img" in line or "Heading" in line]
    assert re.fullmatch(r"\| Rows are labelled by \| `[^`|]+` at commit `abc` \|", row)


@pytest.fixture
def from_ids(tmp_path):
    """A table counted from ids, and labelled by a tokenizer that did not make them."""
    np.save(tmp_path / "ids.npy", np.random.default_rng(0).integers(0, 50, 2000))
    tokenizer = save_tokenizer(tmp_path, [f"w{token}" for token in range(50)])

    def save(arm):
        book = construct(50, 3, arm, corpus=tmp_path / "ids.npy", tokenizer=tokenizer)
        return book.save(tmp_path / "book")

    return save


def _card_in(archive):
    return next(text.decode() for name, text in members_of(archive).items() if "README" in name)


@pytest.mark.usefixtures("rootless_arms")
@pytest.mark.parametrize("arm", ["address_structured", "rootless_data"])
def test_a_release_says_what_it_did_not_do(cli, from_ids, tmp_path, arm):
    command = ["release", from_ids(arm), "--out", out := tmp_path / "r.tar.gz"]
    first = cli(*command)
    assert (first.status, "was not rebuilt" in first.err) == (0, True)
    assert "left as it is" not in first.err
    assert "was not computed again" in _card_in(out)
    assert "need not be the one" in _card_in(out)
    assert ("`roots`" in _card_in(out)) == (arm == "address_structured")

    again = cli(*command, "--corpus", tmp_path / "ids.npy")
    assert (again.status, again.out) == (0, first.out)
    assert "left as it is" in again.err
    assert "not rebuilt" not in again.err

    fresh = cli(*command[:3], tmp_path / "new.tar.gz", "--corpus", tmp_path / "ids.npy")
    assert (fresh.status, fresh.err) == (0, "")
    assert "was also computed again" in _card_in(tmp_path / "new.tar.gz")


def test_a_release_checks_a_tokenizer_that_it_is_given(cli, from_ids, tmp_path):
    book, out = from_ids("address_structured"), tmp_path / "r.tar.gz"
    other = save_tokenizer(tmp_path, [f"x{token}" for token in range(50)])
    assert cli("release", book, "--out", out, "--tokenizer", other).status == 1
    assert not out.exists()

import random

import numpy as np
import pytest

from primezeta import DamagedFileError, InputError, load
from primezeta.store.manifest import check_folder
from primezeta.store.release import write_release
from store.helpers import LFS_POINTER, sha256, write_uor_r4

FILES = [
    "table.safetensors",
    "table.parquet",
    "census.json",
    "ordinates.txt",
    "manifest.json",
    "SHA256SUMS",
]


def flipped(content, at, bit=0):
    return content[:at] + bytes([content[at] ^ (1 << bit)]) + content[at + 1 :]


def damaged_copies(content, seed):
    """Flips, cuts and deletions: at both ends, where formats keep their structure, and between."""
    draw, size = random.Random(seed), len(content)
    for at in [*range(20), *range(size - 20, size), *draw.sample(range(size), 80)]:
        yield f"flip at {at}", flipped(content, at, draw.randrange(8))
        yield f"cut at {at}", content[:at]
        yield f"delete at {at}", content[:at] + content[at + draw.choice([1, 2, 64]) :]


def load_or_refusal(path):
    try:
        return load(path)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("name", [*FILES, "release.tar.gz", "uor-r4.json"])
def test_any_damage_is_refused_or_leaves_the_right_table(folder, book, tmp_path, name):
    path, given = (folder / name, folder) if name in FILES else (tmp_path / name,) * 2
    if name == "release.tar.gz":
        write_release(folder, path)
    elif name == "uor-r4.json":
        write_uor_r4(book, path)
    survived = []
    for case, content in damaged_copies(path.read_bytes(), seed=name):
        path.unlink()  # Overwriting in place makes some file systems flush each time.
        path.write_bytes(content)
        outcome = load_or_refusal(given)
        if isinstance(outcome, str):
            assert name in outcome, case
            assert "\n" not in outcome, case
            assert len(outcome.replace(str(given), "")) < 250, case
        else:
            assert np.array_equal(outcome.table, book.table), case
            assert outcome.recipe == book.recipe, case
            survived.append(case)
    # The case and spacing of checksums, and gzip's time and system bytes, carry nothing.
    assert not survived or name in ("SHA256SUMS", "release.tar.gz")


@pytest.mark.parametrize("check", [load, check_folder])
@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: None, "is missing"),
        (lambda content: b"", "is empty"),
        (lambda content: content[: len(content) // 3], "is truncated"),
        (lambda content: LFS_POINTER, "is a Git LFS pointer"),
        (lambda content: flipped(content, len(content) - 30), "altered|corrupted"),
    ],
)
def test_the_message_names_the_file_and_the_cause(folder, check, name, spoil, cause):
    content = spoil((folder / name).read_bytes())
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_bytes(content)
    with pytest.raises(DamagedFileError, match=cause) as refusal:
        check(folder)
    assert name in str(refusal.value)


@pytest.mark.parametrize("name", ["manifest.json", "census.json", "ordinates.txt"])
def test_converted_line_endings_are_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(DamagedFileError, match=f"{name} .* CRLF"):
        load(folder)


def test_checksums_may_be_spelt_as_other_tools_write_them(folder, book):
    entries = [line.split() for line in (folder / "SHA256SUMS").read_text().splitlines()]
    lines = [f"{digest.upper()} *./{name}\r\n\r\n" for digest, name in reversed(entries)]
    (folder / "SHA256SUMS").write_bytes("".join(lines).encode("utf-8-sig"))
    assert load(folder).digest == book.digest


def test_checksums_must_list_the_manifests_files_and_no_others(folder):
    lines = (folder / "SHA256SUMS").read_text().splitlines(keepends=True)
    for left_out in lines:
        (folder / "SHA256SUMS").write_text("".join(line for line in lines if line != left_out))
        with pytest.raises(DamagedFileError, match=f"disagrees .* on '{left_out.split()[1]}"):
            check_folder(folder)
    (folder / "SHA256SUMS").write_text("".join(lines) + f"{sha256(b'')}  notes.txt\n")
    with pytest.raises(DamagedFileError, match=r"disagrees .* on 'notes\.txt"):
        check_folder(folder)

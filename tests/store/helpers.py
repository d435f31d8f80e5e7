"""Small codebooks on disk, and ways to forge them."""

import hashlib
import io
import json
import tarfile
from dataclasses import replace

from tokenizers import Tokenizer, models

from primezeta import Codebook, Recipe
from primezeta.store.uor_r4 import uor_r4_text
from primezeta.store.writer import write_codebook
from primezeta.tables.assign.roots import table_from_roots
from primezeta.tables.inputs import Inputs
from primezeta.tables.rows import compute_rows

SMALL = Recipe(300, 3)
LFS_POINTER = (
    b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
)


def build(folder, recipe=SMALL, *, tokenizer=None, ordinates=None, forge=None):
    """Write a codebook and return it. `forge` edits the roots first: every file then agrees."""
    if tokenizer:
        recipe = replace(recipe, tokenizer_sha256=tokenizer.sha256)
    book = Codebook.of(compute_rows(recipe, Inputs(ordinates)))
    if forge:
        roots = book.roots.copy()
        forge(roots)
        book = replace(book, roots=roots, table=table_from_roots(roots))
    write_codebook(folder, book, tokenizer=tokenizer)
    return book


def write_uor_r4(book, path, **options):
    path.write_text(uor_r4_text(book, **options))
    return sha256(path.read_bytes())


def swap_two_rows(roots):
    roots[[7, 8]] = roots[[8, 7]]


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def edit_json(path, change):
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))


def reseal(folder, change=None):
    """Make every file hash right again, after `change` has edited the manifest."""

    def rehash(manifest):
        for name in manifest["files"]:
            content = (folder / name).read_bytes()
            manifest["files"][name] = {"sha256": sha256(content), "bytes": len(content)}
        if change:
            change(manifest)

    edit_json(folder / "manifest.json", rehash)
    manifest = (folder / "manifest.json").read_bytes()
    hashes = {name: record["sha256"] for name, record in json.loads(manifest)["files"].items()}
    hashes["manifest.json"] = sha256(manifest)
    (folder / "SHA256SUMS").write_text("".join(f"{h}  {name}\n" for name, h in hashes.items()))


def files_of(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def members_of(archive):
    with tarfile.open(archive) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def pack(archive, members, extra=()):
    """A tar.gz of `members` (name to bytes), followed by the bare headers in `extra`."""
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
        for header in extra:
            tar.addfile(header)
    return archive


def save_tokenizer(folder, vocabulary, *, added=(), config=None):
    """A word-level tokenizer.json in `folder`; `vocabulary` is a list, or maps text to id."""
    if not isinstance(vocabulary, dict):
        vocabulary = {text: token for token, text in enumerate(vocabulary)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=next(iter(vocabulary))))
    tokenizer.add_special_tokens(list(added))
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    if config is not None:
        (folder / "config.json").write_text(json.dumps(config))
    return folder

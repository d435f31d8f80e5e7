"""Tell which form of codebook a path holds, or what the user should have given instead."""

from enum import Enum
from itertools import islice
from pathlib import Path

from primezeta._util.checksums import HEAD_BYTES, refuse_placeholder
from primezeta.errors import InputError
from primezeta.store.archive import GZIP_MAGIC
from primezeta.store.layout import CHECKSUMS, MANIFEST, PARQUET, TENSORS
from primezeta.store.uor_r4 import SCHEMA

_TAR_MAGIC, _TAR_MAGIC_OFFSET = b"ustar", 257
_FORMS = "a codebook is an arm's folder, a release archive (.tar.gz) or a uor-r4 table file"


class Form(Enum):
    FOLDER = "folder"
    ARCHIVE = "archive"
    UOR_R4 = "uor-r4"


def form_of(path: Path) -> Form:
    """Judged by content, so that a renamed download still loads."""
    if path.is_dir():
        if any((path / name).exists() for name in (MANIFEST, CHECKSUMS, TENSORS, PARQUET)):
            return Form.FOLDER
        raise InputError(f"{path} is not a codebook: {_advice(path)}")
    if not path.is_file():
        problem = "is not a plain file" if path.exists() else "does not exist"
        choices = _choices(path.parent, "*") if path.parent != Path() else None
        raise InputError(f"{path} {problem}: {choices or _FORMS}")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if head.startswith(GZIP_MAGIC):
        return Form.ARCHIVE
    if SCHEMA.encode() in head:
        return Form.UOR_R4
    if folder := _enclosing_codebook(path):
        raise InputError(f"{path} is one file in a codebook: give the folder, {folder}")
    refuse_placeholder(path, head)
    # Some browsers take the gzip layer off a download.
    if head.startswith(_TAR_MAGIC, _TAR_MAGIC_OFFSET):
        raise InputError(f"{path} is a tar file without gzip: unpack it, and give the folder")
    if head.decode("utf-8-sig", "replace").lstrip().startswith("{"):
        return Form.UOR_R4
    raise InputError(f"{path} is not a codebook, or its first bytes are corrupted: {_FORMS}")


def _advice(folder: Path) -> str:
    if enclosing := _enclosing_codebook(folder):
        return f"give the folder that it is in, {enclosing}"
    return _choices(folder, "*") or _choices(folder, "*/*") or f"it has no {MANIFEST}; {_FORMS}"


def _is_codebook(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / TENSORS).is_file()


def _enclosing_codebook(path: Path) -> Path | None:
    # Three levels reach from stages/<stage>/<shard>.parquet.
    return next(filter(_is_codebook, path.parents[:3]), None)


def _choices(folder: Path, pattern: str) -> str | None:
    manifests = islice(folder.glob(f"{pattern}/{MANIFEST}"), 100)
    found = [manifest.parent for manifest in manifests if _is_codebook(manifest.parent)]
    if not found:
        return None
    example = min(found, key=lambda arm: (arm.name != "prime_zeta", arm))
    return f"give one arm's folder, such as {example}"

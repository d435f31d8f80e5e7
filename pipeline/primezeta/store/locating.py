"""Find a codebook, here or on Hugging Face, and tell its form or what to give instead."""

import difflib
import os
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from primezeta._util.file_checks import head_of, read_limited, refuse_placeholder
from primezeta.errors import InputError
from primezeta.inputs.hub import fetch, is_hub_name
from primezeta.store.layout import CENSUS, CHECKSUMS, MANIFEST, PARQUET, TENSORS, UOR_R4_SCHEMA
from primezeta.store.manifest import read_manifest
from primezeta.tables.arms import Arm
from primezeta.tables.data import Data

_FORMS = "a codebook is an arm's folder, a release archive (.tar.gz) or a uor-r4 table file"


def from_home(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown ~user)


def locate(source: str | os.PathLike[str], data: Data) -> tuple[Path, Data]:
    """Where the codebook is, once fetched if it is named as `ORG/NAME[@REVISION]`.

    A revision that no tokenizer or vectors claim is the codebook's, and is taken out of `data`.
    """
    on_hub = isinstance(source, str) and "/" in source.partition("@")[0] and is_hub_name(source)
    name, _, revision = str(source).partition("@")
    if data.revision is not None and data.tokenizer is None and data.vectors is None:
        if not on_hub or revision:
            raise InputError("a revision needs a tokenizer, or a Hugging Face name without @")
        revision, data = data.revision, replace(data, revision=None)
    return _download(name, revision or None) if on_hub else from_home(source), data


def _download(name: str, revision: str | None) -> Path:
    """Fetch what the manifest lists, all of one commit. The loader notices a missing file."""
    if not find_spec("huggingface_hub"):
        raise InputError(f"{name} does not exist here, and to fetch it takes huggingface_hub")
    if (manifest := fetch(name, MANIFEST, revision)) is None:
        raise InputError(f"{name} on Hugging Face is not a codebook: it has no {MANIFEST}")
    fetch(name, CHECKSUMS, commit := manifest.parent.name)
    for file in read_manifest(manifest.parent).files:
        fetch(name, file, commit)
    return manifest.parent


def is_codebook_on_hub(source: str, revision: str | None = None) -> bool:
    """Whether a Hugging Face name is a codebook's, and not a model's."""
    name, _, own_revision = source.partition("@")
    with suppress(InputError):
        manifest = fetch(name, MANIFEST, own_revision or revision)
        return manifest is not None and b'"table_sha256"' in read_limited(manifest)
    return False


def is_codebook(path: Path) -> bool:
    """Whether it is meant as one, even if damaged. A file is judged by content, not by name."""
    if path.is_dir():
        return any((path / name).exists() for name in (TENSORS, PARQUET, CENSUS))
    head = head_of(path) if path.is_file() else b""
    return _is_gzip(head) or UOR_R4_SCHEMA.encode() in head


def form_of(path: Path) -> Literal["folder", "archive", "uor-r4"]:
    if is_codebook(path):
        return "folder" if path.is_dir() else "archive" if _is_gzip(head_of(path)) else "uor-r4"
    if not path.exists():
        raise InputError(f"{path} does not exist: {_suggestion(path.parent, path.name) or _FORMS}")
    # Three levels reach from stages/<stage>/<shard>.parquet.
    if folder := next((up for up in path.parents[:3] if (up / TENSORS).exists()), None):
        raise InputError(f"{path} is only part of a codebook: give the folder, {folder}")
    if not path.is_file():
        raise InputError(f"{path} is not a codebook: {_suggestion(path) or _FORMS}")
    refuse_placeholder(path, head := head_of(path))
    # Some browsers take the gzip layer off a download. A tar header has this word at byte 257.
    if head.startswith(b"ustar", 257):
        raise InputError(f"{path} is a tar file without gzip: unpack it, and give the folder")
    if head.decode("utf-8-sig", "replace").lstrip().startswith("{"):
        return "uor-r4"
    raise InputError(f"{path} is not a codebook, or its first bytes are corrupted: {_FORMS}")


def _is_gzip(head: bytes) -> bool:
    return head.startswith(b"\x1f\x8b")


def _suggestion(folder: Path, typed: str = "") -> str | None:
    """The folder of the arm that was typed, or else the likeliest one that is not a control."""
    if (arm := _arm(typed)) and is_codebook(folder / arm.label):
        return f"give that arm's folder, {folder / arm.label}"
    files = chain(folder.glob(f"*/{TENSORS}"), () if typed else folder.glob(f"*/*/{TENSORS}"))
    found = {file.parent.name: file.parent for file in sorted(islice(files, 100), reverse=True)}
    names = [name for name in found if not ((arm := _arm(name)) and arm.is_control)]
    closest = difflib.get_close_matches(typed, names, n=1, cutoff=0)
    return f"give one arm's folder, such as {found[closest[0]]}" if closest else None


def _arm(name: str) -> Arm | None:
    with suppress(InputError):
        return Arm.parse(name)
    return None

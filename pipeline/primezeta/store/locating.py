"""Tell whether a path is a codebook, and in which form, or what to give instead."""

import difflib
import os
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from primezeta._util.file_checks import head_of, refuse_placeholder
from primezeta.errors import InputError
from primezeta.store.layout import CENSUS, PARQUET, TENSORS, UOR_R4_SCHEMA
from primezeta.tables.arms import Arm

_FORMS = "a codebook is an arm's folder, a release archive (.tar.gz) or a uor-r4 table file"


def from_home(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown ~user)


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

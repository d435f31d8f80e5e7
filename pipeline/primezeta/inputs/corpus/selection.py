"""What a file's name tells: its format, and whether it belongs to a folder's training text."""

import re
import warnings
from collections import Counter
from pathlib import Path

from primezeta.errors import CodebookWarning, InputError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd", ".zstd": "zstd"}
JSON = (".json", ".jsonl", ".ndjson", ".jsonlines")
CSV = (".csv", ".tsv")
TABLES = (".parquet", ".arrow", ".feather")
ID_ARRAYS = (".bin", ".npy")
FORMATS = (*JSON, *CSV, *TABLES, *ID_ARRAYS, ".txt")

_ABOUT_THE_DATA = re.compile(
    r"(readme.*|licen[cs]e|copying|notice|changelog|citation|requirements|makefile|dockerfile"
    r"|(md5|sha\d+|check)sums|_success|tokenizer|vocab|merges)(\.\w+)?"
    r"|(dataset_(infos?|dict)|state|index|meta|metadata|manifest|info|stats|\w*config|encoder"
    r"|added_tokens|special_tokens_map|notes|todo|log|urls|files)\.(json|txt)|cache-\w+\.arrow"
)
_TRAINING = re.compile(r"(?<![a-z])train(ing)?(set|data)?(?![a-z])")
_HELD_OUT = re.compile(
    r"(?<![a-z])(val|valid|validation|dev|devel|devtest|test|testing|eval|evaluation"
    r"|h[eo]ld[-_ ]?out)(set|data)?(?![a-z])"
)
# Text is also saved without an ending, or under its part's number or its split's name.
_OTHER_DATA = re.compile(rf"|\.(\d+|text|raw|tokens|{_TRAINING.pattern}|{_HELD_OUT.pattern})")
_A_FEW = 3


def unpacked(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file


def ending(file: Path) -> str:
    """The ending that tells a file's format, whatever its compression."""
    return unpacked(file).suffix.lower()


def training_files(found: list[Path], root: Path, entry: Path) -> list[Path]:
    """The files of a folder or glob, `entry`, without held-out and stray ones. It warns of those.

    `root` is the folder, or the part of the glob before its first wildcard.
    """
    typed = "/".join(entry.absolute().parts[len(root.absolute().parts) - 1 :]).lower()
    names = {file: file.relative_to(root).as_posix().lower() for file in found}
    files = [file for file in found if not _ABOUT_THE_DATA.fullmatch(file.name.lower())]
    held_out = {file for file in files if _HELD_OUT.search(names[file])}
    kept = _of_the_main_kind(files)
    if not held_out.issuperset(kept) or not _HELD_OUT.search(typed):
        is_split = any(file in held_out or unpacked(file).stem == "train" for file in kept)
        kept = [file for file in kept if file not in held_out]
        if is_split:
            # Any third file may be the whole text, from which the splits were cut.
            kept = [file for file in kept if _TRAINING.search(names[file])] or kept
    if len(kept) == len(found):
        return kept
    left_out = sorted(set(found).difference(kept))
    shown = ", ".join(str(file.relative_to(root)) for file in left_out[:8])
    shown += f" and {len(left_out) - 8:,} more" if left_out[8:] else ""
    advice = f"Name the files that you want, or give {root / '**'} for all"
    unsure = set(files).difference(kept, held_out)
    if not kept or (len(unsure) > max(_A_FEW, len(kept)) and _size(*unsure) > _size(*kept)):
        raise InputError(f"{entry} is mostly held-out or stray files: {shown}. {advice}")
    message = f"held-out and stray files of {entry} are left out: {shown}. {advice}"
    warnings.warn(message, CodebookWarning, stacklevel=2)
    return kept


def _of_the_main_kind(files: list[Path]) -> list[Path]:
    """Those in a format for data or else, as with source code, of the ending with most bytes."""
    if data := [f for f in files if ending(f) in FORMATS or _OTHER_DATA.fullmatch(ending(f))]:
        return data
    sizes: Counter[str] = Counter()
    for file in files:
        sizes[ending(file)] += _size(file)
    return [file for kind, _ in sizes.most_common(1) for file in files if ending(file) == kind]


def _size(*files: Path) -> int:
    return sum(file.stat().st_size for file in files)

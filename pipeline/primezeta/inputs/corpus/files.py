"""From the files, folders and globs that a user names to the files that hold documents."""

import glob
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from primezeta.errors import CodebookWarning, InputError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd", ".zstd": "zstd"}
_FORMATS = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".jsonlines"), "json"),
    **dict.fromkeys((".parquet", ".arrow", ".feather"), "table"),
    **{".csv": "csv", ".tsv": "csv", ".bin": "ids", ".npy": "ids", ".txt": "text"},
}

_ABOUT_THE_DATA = re.compile(
    r"(readme.*|licen[cs]e|copying|notice|changelog|citation|requirements|makefile|dockerfile"
    r"|(md5|sha\d+|check)sums|_success|tokenizer|vocab|merges|datasheet|train(ing)?_log)(\.\w+)?"
    r"|(dataset_(infos?|dict)|state|index|meta|metadata|manifest|info|stats|\w*config|encoder"
    r"|added_tokens|special_tokens_map|notes|todo|log|urls|files)\.(json|txt)|cache-\w+\.arrow"
)
_TRAINING = re.compile(r"(?<![a-z])train(ing)?(set|data|split)?(?![a-z])")
_HELD_OUT = re.compile(
    r"(?<![a-z])(val|valid|validation|dev|devel|(dev|news)test|newsdev|test|testing|evals?"
    r"|evaluation|h[eo]ld[-_ ]?out)(set|data|split)?(?![a-z])"
)
# Text is also saved without an ending, or under its part's number or its split's name.
_OTHER_DATA = re.compile(rf"|\.(\d+|text|raw|tokens|{_TRAINING.pattern}|{_HELD_OUT.pattern})")
_A_FEW = 3
_AS_TEXT = 'In Python a string is a path: give text as [{"text": "a document"}]'
_LIKE_A_PATH = re.compile(r"[\w-]+|\S*[./][\w*]\S*")


def list_files(entries: Iterable[str | os.PathLike[str]], base: Path = Path()) -> list[Path]:
    """Each file once, in the order of the entries and by name within each.

    A folder or glob gives only its training text, unless it ends in `**`. Links keep their own
    names, whose endings tell the format.
    """
    files: dict[tuple[int, int], Path] = {}
    for entry in entries:
        if not isinstance(entry, str | os.PathLike):
            raise InputError(f"a corpus of paths cannot also hold a {type(entry).__name__}")
        for file in _expand(os.fspath(entry), base):
            status = file.stat()
            files.setdefault((status.st_dev, status.st_ino), file)
    return _without_twins(list(files.values()), _unpacked)


def companions(file: Path) -> list[Path]:
    """The other files that reading `file` opens: the index of a Megatron `.bin`."""
    return _sibling(file, ".idx") if file.suffix.lower() == ".bin" else []


def format_of(file: Path) -> str:
    """What the ending tells, whatever the compression. "text" may turn out to be JSON or ids."""
    return _FORMATS.get(_ending(file), "text")


def names_held_out(name: str) -> bool:
    return bool(_HELD_OUT.search(_words(name)))


def is_held_out_file(file: Path) -> bool:
    """Whether it is named for held-out text alone, unlike `train_and_test.csv`."""
    name = _words(file.name)
    is_marked = _HELD_OUT.search(name) or _HELD_OUT.fullmatch(_words(file.parent.name))
    return bool(is_marked) and not _TRAINING.search(name)


def _words(name: str) -> str:
    """In lower case, with the words of `wikiValid` apart."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", "_", name).lower()


def entry_path(entry: str) -> Path:
    return Path(entry).expanduser() if entry.startswith("~/") else Path(entry)


def _sibling(file: Path, suffix: str) -> list[Path]:
    spellings = (file.with_suffix(suffix), file.with_suffix(suffix.upper()))
    return [path for path in spellings if os.path.lexists(path)][:1]


def _data_file(file: Path) -> Path:
    if file.suffix.lower() != ".idx":
        return file
    if not (data := _sibling(file, ".bin")):
        raise InputError(f"{file} is an index, and {file.stem}.bin is not beside it")
    return data[0]


def _expand(entry: str, base: Path) -> list[Path]:
    if not entry.strip():
        raise InputError(f"a corpus entry is empty: give a file, a folder or a glob. {_AS_TEXT}")
    pattern = entry_path(entry)
    path = base / pattern
    # Unlike Path's, these tests take a name that is too long for a file.
    if os.path.isdir(path):  # noqa: PTH112
        root, matches = path, [path]
    elif named := next(filter(os.path.exists, (path, Path(f"{path}.idx"))), None):
        # Megatron names a data set by what its two files' names share.
        return [_data_file(named)]
    else:
        root = base.joinpath(*takewhile(lambda part: not glob.has_magic(part), pattern.parts))
        # Path.glob refuses absolute patterns, and matches hidden names.
        names = glob.glob(str(pattern), root_dir=base, recursive=True)  # noqa: PTH207
        if not (matches := [base / name for name in sorted(names)]):
            problem = "matches no file" if glob.has_magic(entry) else "does not exist"
            if not _LIKE_A_PATH.fullmatch(entry):
                problem += f". {_AS_TEXT}"
            raise InputError(f"the corpus {str(path)[:300]} {problem}")
    if not (files := list({_data_file(file): None for match in matches for file in _walk(match)})):
        raise InputError(f"the corpus folder {path} has no files")
    if pattern.name == "**":
        return files
    return _without_twins(_training_files(files, root, path), _without_format)


def _without_format(file: Path) -> Path:
    path = _unpacked(file).with_suffix("") if _ending(file) in _FORMATS else _unpacked(file)
    # Megatron turns `a.jsonl` into `a_text_document.bin`.
    return path.with_name(re.sub(r"(?<=.)_text_(document|sentence)$", "", path.name))


def _without_twins(files: list[Path], shared_name: Callable[[Path], Path]) -> list[Path]:
    """Refuse what seems to be one text under two compressions, or in two formats."""
    first: dict[Path, Path] = {}
    for file in files:
        twin = first.setdefault(shared_name(file).resolve(), file)
        if twin is not file and not twin.samefile(file):
            raise InputError(
                f"{twin} and {file.name} seem to hold the same text, which would be counted "
                "twice: give one of them or, if they differ, rename one"
            )
    return files


def _unpacked(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file


def _ending(file: Path) -> str:
    return _unpacked(file).suffix.lower()


def _training_files(found: list[Path], root: Path, entry: Path) -> list[Path]:
    """The files of a folder or glob, `entry`, without held-out and stray ones. It warns of those.

    `root` is the folder, or the part of the glob before its first wildcard.
    """
    typed = "/".join(entry.absolute().parts[len(root.absolute().parts) - 1 :])
    names = {file: _words(file.relative_to(root).as_posix()) for file in found}
    files = [file for file in found if not _ABOUT_THE_DATA.fullmatch(file.name.lower())]
    held_out = {file for file in files if _HELD_OUT.search(names[file])}
    kept = _of_the_main_kind(files)
    if not held_out.issuperset(kept) or not names_held_out(typed):
        is_split = any(file in held_out or _unpacked(file).stem == "train" for file in kept)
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
    if data := [f for f in files if _ending(f) in _FORMATS or _OTHER_DATA.fullmatch(_ending(f))]:
        return data
    sizes: Counter[str] = Counter()
    for file in files:
        sizes[_ending(file)] += _size(file)
    return [file for kind, _ in sizes.most_common(1) for file in files if _ending(file) == kind]


def _size(*files: Path) -> int:
    return sum(file.stat().st_size for file in files)


def _walk(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links to folders too, which `rglob` would pass over in silence."""
    if path.is_file():
        yield path
    elif not path.is_dir():
        raise InputError(f"{path} is in the corpus, but is a broken link or not a regular file")
    elif (real := path.resolve()) not in above:
        try:
            children = sorted(path.iterdir())
        except OSError as error:
            raise InputError(f"{path} cannot be listed: {error.strerror}") from None
        for child in children:
            if not child.name.startswith("."):
                yield from _walk(child, (*above, real))

"""From the files, folders and globs that a user names to the files that hold documents."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from primezeta.errors import InputError
from primezeta.inputs.corpus.selection import FORMATS, ending, training_files, unpacked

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
    return _without_twins(list(files.values()), unpacked)


def companions(file: Path) -> list[Path]:
    """The other files that reading `file` opens: the index of a Megatron `.bin`."""
    return _sibling(file, ".idx") if file.suffix.lower() == ".bin" else []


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
        raise InputError("a corpus entry is empty: give a file, a folder or a glob")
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
                problem += '. In Python a string is a path: give text as [{"text": "a document"}]'
            raise InputError(f"the corpus {str(path)[:300]} {problem}")
    if not (files := list({_data_file(file): None for match in matches for file in _walk(match)})):
        raise InputError(f"the corpus folder {path} has no files")
    if pattern.name == "**":
        return files
    return _without_twins(training_files(files, root, path), _without_format)


def _without_format(file: Path) -> Path:
    return unpacked(file).with_suffix("") if ending(file) in FORMATS else unpacked(file)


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

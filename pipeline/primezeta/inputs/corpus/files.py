"""From the files, folders and globs that a user names to the files that hold documents."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from primezeta.errors import InputError


def list_files(entries: Iterable[str | os.PathLike[str]], base: Path = Path()) -> list[Path]:
    """Each file once, in the order of the entries and by name within each.

    Folders and wildcards leave out hidden names, and nothing else. Links keep their own names,
    whose endings tell the format.
    """
    files: dict[Path, Path] = {}
    for entry in entries:
        if not isinstance(entry, str | os.PathLike):
            raise InputError(f"a corpus of paths cannot also hold a {type(entry).__name__}")
        for file in map(_data_file, _expand(os.fspath(entry), base)):
            files.setdefault(file.resolve(), file)
    return list(files.values())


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
    # Unlike Path's, this test takes a name that is too long for a file.
    if os.path.exists(path):  # noqa: PTH110
        files = list(_walk(path)) if path.is_dir() else [path]
    elif os.path.exists(f"{path}.idx"):  # noqa: PTH110
        # Megatron names a data set by what its two files' names share.
        files = [Path(f"{path}.idx")]
    else:
        # Path.glob refuses absolute patterns, and matches hidden names.
        matches = glob.glob(str(pattern), root_dir=base, recursive=True)  # noqa: PTH207
        if not matches:
            problem = "matches no file" if glob.has_magic(entry) else "does not exist"
            raise InputError(f"the corpus {str(path)[:300]} {problem}")
        files = [file for match in sorted(matches) for file in _walk(base / match)]
    if not files:
        raise InputError(f"the corpus folder {path} has no files")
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

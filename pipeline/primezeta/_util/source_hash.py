"""Fingerprints of code, for caches and outputs that would not notice a change to it."""

import hashlib
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Parsing every file would take longer than a small job's work.
_IMPORT = re.compile(r"^ *(?:import ([\w.]+)|from (\w[\w.]*) import (\([^)]*\)|.*))", re.MULTILINE)
_DATA_FOLDERS = ("data", "templates")


@cache
def source_hash(*modules: str, within: tuple[str, ...] = ("primezeta.",)) -> str:
    """Twelve hex digits that change with these modules, and with whatever they import.

    Only imports whose names start with one of `within` are followed. The data and templates
    beside a module count as part of it.
    """
    if missing := [name for name in modules if _file_of(name) is None]:
        raise ModuleNotFoundError(f"there is no source for the module {missing[0]}")
    texts: dict[Path, str] = {}
    names = list(modules)
    while names:
        if (file := _file_of(names.pop())) and file not in texts:
            texts[file] = file.read_text(encoding="utf-8")
            for plain, parent, members in _IMPORT.findall(texts[file]):
                found = [plain, parent, *(f"{parent}.{m}" for m in re.findall(r"\w+", members))]
                names += [name for name in found if f"{name}.".startswith(within)]
    folders = {file.parent / name for file in texts for name in _DATA_FOLDERS}
    files = sorted([*texts, *(f for folder in folders for f in folder.glob("[!.]*.*"))])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


@cache
def _file_of(module: str) -> Path | None:
    """Found without importing it; None for a name that is a function or class."""
    top, *rest = module.split(".")
    spec = find_spec(top)
    for folder in (spec and spec.submodule_search_locations) or ():
        for file in (Path(folder, *rest, "__init__.py"), Path(folder, *rest).with_suffix(".py")):
            if file.is_file():
                return file
    return Path(spec.origin) if spec and spec.origin and not rest else None

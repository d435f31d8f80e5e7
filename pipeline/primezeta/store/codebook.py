"""What `construct` and `load` return."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from primezeta._util.atomic import scratch_beside
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.token_map import TokenMap
from primezeta.store.contents import Files
from primezeta.store.layout import CHECKSUMS
from primezeta.store.locating import from_home
from primezeta.store.manifest import check_folder
from primezeta.store.writer import write_codebook
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Rows, recipe_ordinates

Authority: TypeAlias = Literal["pin", "expect", "rebuild"]


@dataclass(frozen=True, eq=False)
class Codebook(Rows):
    """A `table` with its `recipe`, `digest`, `roots` and `ordinates`, and where it came from."""

    checked_against: tuple[Authority, ...] = ()
    """What outside the codebook vouches for its digest; empty if nothing does."""
    source: str | None = None
    """The path it was loaded from, which may be in Hugging Face's cache; None if constructed."""
    _: KW_ONLY
    tokens: TokenMap | None = field(default=None, repr=False)
    """The tokenizer that it was constructed for."""
    read_files: Callable[[], Files] | None = field(default=None, repr=False)
    """Reads the files that it was loaded from, which hold more than is kept in memory."""

    @classmethod
    def of(cls, rows: Rows, **more: Any) -> Self:
        book = cls(**{field.name: getattr(rows, field.name) for field in fields(Rows)}, **more)
        # Hand on the digest if it is known: computing it is most of the cost of loading.
        vars(book).update(vars(rows))
        return book

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write a folder that `load` and `primezeta verify` accept, and return its path.

        Other files in the folder are left alone, and another table is never replaced.

        >>> construct(4096, 4).save("tables/mine")
        """
        folder, recipe = from_home(folder), self.recipe
        if self.is_in(folder):
            return folder
        if type(recipe) is not Recipe or not recipe.names_its_data:
            raise InputError(f"only part of the recipe is known ({recipe}), so it cannot be saved")
        # A folder that exists may be a file system of its own, and files cannot be renamed into it.
        with scratch_beside(folder / CHECKSUMS if folder.is_dir() else folder.resolve()) as scratch:
            if self.read_files:
                for name, content in self.read_files().items():
                    (scratch / name).parent.mkdir(exist_ok=True)
                    (scratch / name).write_bytes(content)
            else:
                # A uor-r4 file, or a table put together by hand, comes without its ordinates.
                ordinates = self.ordinates or recipe_ordinates(recipe)
                write_codebook(scratch, replace(self, ordinates=ordinates), tokenizer=self.tokens)
            if not folder.exists():
                with suppress(OSError):  # Another process may have just saved there.
                    return scratch.rename(folder)
            if not self.is_in(folder):
                _move_in(scratch, folder)
        return folder

    def is_in(self, folder: Path) -> bool:
        """Whether the folder holds this table, undamaged."""
        with suppress(InputError):
            manifest = check_folder(folder)
            return (manifest.recipe, manifest.table_sha256) == (self.recipe, self.digest)
        return False


def _move_in(scratch: Path, folder: Path) -> None:
    files = sorted(scratch.iterdir(), key=lambda file: file.name == CHECKSUMS)
    if not folder.is_dir():
        raise InputError(f"cannot save a codebook as {folder}, which is not a folder")
    if taken := [file.name for file in files if os.path.lexists(folder / file.name)]:
        raise InputError(
            f"{folder} has a {taken[0]}, of another table or a damaged one: choose another "
            "folder, or delete that one"
        )
    for file in files:
        file.rename(folder / file.name)

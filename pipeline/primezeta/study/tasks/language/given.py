"""A table that a condition names by its path: a built codebook, or any matrix."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from primezeta._util.atomic import atomic_path, remove, write_atomically
from primezeta._util.checksums import sha256_file
from primezeta._util.terminal import announce
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.inputs.weights.matrix import Matrix
from primezeta.loading import load
from primezeta.store.layout import MANIFEST, TENSORS
from primezeta.study.tasks.language.settings import TableSettings
from primezeta.study.tasks.language.tokenizer import located
from primezeta.tables.data import Data
from primezeta.tables.recipe import Recipe
from primezeta.tables.sources.given import vectors_sha256

_FOLDER = "given"
_CODEBOOK_FILES = (".gz", ".tgz", ".json")


def open_for_tokens(setting: str, settings: TableSettings, base: Path) -> Matrix:
    """The matrix that `table` or `vectors` names. A tokenizer of its own must be the study's."""
    source, key = getattr(settings, setting), getattr(settings, f"{setting}_key")
    tokenizer = located(settings.tokenizer, base) if settings.tokenizer else None
    given = Data(vectors=located(source, base), vectors_key=key, tokenizer=tokenizer)
    try:
        matrix = given.matrix
    except InputError as error:
        message = re.sub(r"--vectors-key( \(.*?\))?", f"`{setting}_key`", str(error))
        raise InputError(message) from None
    if given.tokens and tokenizer is None:
        raise InputError(f"the rows of {source} are for its own tokenizer: set `tokenizer`")
    assert matrix
    if setting == "vectors":
        for note in given.check_rows(settings.vocabulary):
            announce(f"warning: {note}")
    return matrix


def forget_tables(data: Path) -> None:
    remove(data / _FOLDER)


def copy_table(settings: TableSettings, base: Path, data: Path) -> dict[str, str]:
    """Check the table and keep a copy, so that every run reads the same values."""
    name, path = settings.table, Path(located(settings.table, base))
    if _place(settings, data).with_suffix(".txt").exists():
        return {}
    if _is_codebook(path):
        book = load(path)
        _check_rows(name, book.recipe.vocabulary, settings)
        _check_tokenizer(book.recipe, settings, base, data)
        fact = f"{book.recipe}, with table_sha256 {book.digest}"
        if book.recipe.needs:
            fact += "; it was made outside the study, from data that may include the test split"
        if book.copy_files:
            book.save(_place(settings, data))
        else:  # A uor-r4 file has only its values.
            _save_matrix(Matrix.of(name, book.table), settings, data)
    else:
        matrix = open_for_tokens("table", settings, base)
        _check_rows(name, matrix.shape[0], settings)
        size = _save_matrix(matrix, settings, data)
        fact = "a matrix of {:,} × {:,}".format(*matrix.shape)
        fact += f", with root mean square {size:.6g} and matrix_sha256 {vectors_sha256(matrix)}"
        fact += f", at {matrix.commit}" if matrix.commit else ""
    if path.is_file():
        fact += f"; the file has SHA-256 {sha256_file(path)}"
    label = f"{name} ({settings.table_key})" if settings.table_key else name
    write_atomically(_place(settings, data).with_suffix(".txt"), label)
    return {f"Table {label}": fact}


def copied_codebook(settings: TableSettings, data: Path) -> Path | None:
    return folder if (folder := _place(settings, data)).is_dir() else None


def copied_matrix(settings: TableSettings, data: Path) -> Matrix:
    return _open(_place(settings, data).with_suffix(".npy"))


def copied_matrices(data: Path) -> Iterator[Matrix]:
    return map(_open, sorted((data / _FOLDER).glob("*.npy")))


def table_width(settings: TableSettings, data: Path) -> int:
    if not settings.is_given:
        return 8 * settings.blocks
    folder = copied_codebook(settings, data)
    return load(folder).recipe.width if folder else copied_matrix(settings, data).shape[1]


def root_mean_square(matrix: Matrix) -> float:
    squares = sum(np.square(matrix.finite_rows(rows)).sum() for rows in matrix.chunks("Reading"))
    return float(np.sqrt(squares / (matrix.shape[0] * matrix.shape[1])))


def _open(path: Path) -> Matrix:
    name = path.with_suffix(".txt").read_text(encoding="utf-8")
    return Matrix.of(name, np.load(path, mmap_mode="r"))


def _place(settings: TableSettings, data: Path) -> Path:
    name = repr((settings.table, settings.table_key))
    return data / _FOLDER / hashlib.sha256(name.encode()).hexdigest()[:16]


def _is_codebook(path: Path) -> bool:
    if path.is_dir():
        return (path / MANIFEST).exists() or (path / TENSORS).exists()
    name = path.name.lower()
    return name.endswith(_CODEBOOK_FILES) and not name.endswith(".index.json")


def _check_rows(name: str, rows: int, settings: TableSettings) -> None:
    if rows != settings.vocabulary:
        raise InputError(f"{name} has {rows:,} rows, but `vocabulary` is {settings.vocabulary}")


def _check_tokenizer(recipe: Recipe, settings: TableSettings, base: Path, data: Path) -> None:
    source = located(settings.tokenizer or str(data.absolute() / "tokenizer.json"), base)
    # A corpus of ids has no tokenizer to compare with.
    if recipe.tokenizer_sha256 and (settings.tokenizer or Path(source).exists()):
        tokens = read_tokenizer(source).resized(recipe.vocabulary)
        if tokens.sha256 != recipe.tokenizer_sha256:
            raise InputError(f"{settings.table} was built for another tokenizer: set `tokenizer`")


def _save_matrix(matrix: Matrix, settings: TableSettings, data: Path) -> float:
    """Returns its root mean square."""
    if not 0 < (size := root_mean_square(matrix)) < np.inf:
        raise InputError(f"{settings.table} cannot be scaled: its root mean square is {size:g}")
    with atomic_path(_place(settings, data).with_suffix(".npy")) as path, path.open("wb") as file:
        np.save(file, matrix.rows(slice(0, matrix.shape[0])))
    return size

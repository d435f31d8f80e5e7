"""A study's tables that the workflow does not build: the user's own, and those made from data.

What a study file names is copied into the study's data, so that every run reads the same values.
"""

import hashlib
import re
import warnings
from pathlib import Path

import numpy as np

from primezeta._util.atomic import atomic_path, remove, write_atomically
from primezeta._util.file_checks import sha256_file
from primezeta._util.terminal import announce
from primezeta.api import construct, load
from primezeta.errors import CodebookWarning, InputError, VerificationError
from primezeta.inputs.weights.matrix import Matrix
from primezeta.store.codebook import Codebook
from primezeta.store.loader import check_tokenizer
from primezeta.store.locating import is_codebook
from primezeta.study.tasks.language.corpus import read_documents
from primezeta.study.tasks.language.settings import TableSettings, located
from primezeta.tables.data import Data
from primezeta.tables.sources.given import vectors_sha256

GIVEN = "given"
_VECTORS = "vectors.npy"


def build_from_data(settings: TableSettings, seed: int, data: Path) -> Path:
    """Make the table, whose corpus is the training split and nothing else. Returns its folder."""
    has_vectors = settings.vectors and "vectors" in settings.takes
    # The settings were checked with the design, and the diagnostics describe the table.
    with warnings.catch_warnings(action="ignore", category=CodebookWarning):
        book = construct(
            **settings.table_options(seed),
            corpus=read_documents(data, "train") if "corpus" in settings.takes else None,
            vectors=np.load(data / _VECTORS, mmap_mode="r") if has_vectors else None,
            threads=1,
        )
    folder = data.parent / "tables" / book.recipe.key
    try:
        return book.save(folder)
    except InputError:  # An earlier run's copy has been damaged.
        remove(folder)
        return book.save(folder)


def copy_vectors(settings: TableSettings, base: Path, data: Path) -> dict[str, str]:
    given = _open("vectors", settings, base)
    for note in given.check_rows(settings.vocabulary):
        announce(f"warning: {note}")
    assert given.matrix
    return {"Vectors": f"{settings.vectors}, {_copy(given.matrix, data / _VECTORS)}"}


def copy_table(settings: TableSettings, base: Path, data: Path) -> dict[str, str]:
    name, path, copy = settings.table, Path(located(settings.table, base)), copy_of(settings, data)
    book = load(path) if is_codebook(path) else None
    matrix = Matrix.of(name, book.table) if book else _open("table", settings, base).matrix
    assert matrix
    if (rows := matrix.shape[0]) != settings.vocabulary:
        raise InputError(f"{name} has {rows:,} rows, but `vocabulary` is {settings.vocabulary}")
    if book:
        _check_codebook(book, settings, base, data)
    if book and book.read_files:  # A uor-r4 file has none, and is kept as its values.
        book.save(copy)
        fact = f"{book.recipe}, with table_sha256 {book.digest}"
    elif 0 < (size := root_mean_square(matrix)) < np.inf:
        fact = f"{_copy(matrix, copy.with_suffix('.npy'))} and root mean square {size:.6g}"
    else:
        raise InputError(f"{name} cannot be scaled: its root mean square is {size:g}")
    label = f"{name} ({settings.table_key})" if settings.table_key else name
    write_atomically(copy.with_suffix(".txt"), label)
    fact += f"; the file has SHA-256 {sha256_file(path)}" if path.is_file() else ""
    return {f"Table {label}": fact}


def copy_of(settings: TableSettings, data: Path) -> Path:
    """The folder of a given codebook. A matrix has the same name, with the ending `.npy`."""
    name = repr((settings.table, settings.table_key))
    return data / GIVEN / hashlib.sha256(name.encode()).hexdigest()[:16]


def copied_matrix(copy: Path) -> Matrix:
    label = copy.with_suffix(".txt").read_text(encoding="utf-8")
    return Matrix.of(label, np.load(copy.with_suffix(".npy"), mmap_mode="r"))


def table_width(settings: TableSettings, data: Path) -> int:
    if not settings.is_given:
        return 8 * settings.blocks
    copy = copy_of(settings, data)
    return load(copy).recipe.width if copy.is_dir() else copied_matrix(copy).shape[1]


def root_mean_square(matrix: Matrix) -> float:
    squares = sum(np.square(matrix.finite_rows(rows)).sum() for rows in matrix.chunks("Reading"))
    return float(np.sqrt(squares / (matrix.shape[0] * matrix.shape[1])))


def _open(setting: str, settings: TableSettings, base: Path) -> Data:
    """The matrix that `table` or `vectors` names. A tokenizer of its own must be the study's."""
    source, key = getattr(settings, setting), getattr(settings, f"{setting}_key")
    tokenizer = settings.tokenizer and located(settings.tokenizer, base)
    given = Data(vectors=located(source, base), vectors_key=key, tokenizer=tokenizer)
    try:
        if given.tokens and not tokenizer:
            raise InputError(f"the rows of {source} are for its own tokenizer: set `tokenizer`")
    except InputError as error:
        message = re.sub(r"--vectors-key( \(.*?\))?", f"`{setting}_key`", str(error))
        raise InputError(message) from None
    return given


def _copy(matrix: Matrix, path: Path) -> str:
    """Save it as `.npy`, and describe it."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.save(file, matrix.rows(slice(0, matrix.shape[0])))
    (rows, width), commit = matrix.shape, f" at {matrix.commit}" if matrix.commit else ""
    return f"a matrix of {rows:,} × {width:,}{commit}, with digest {vectors_sha256(matrix)}"


def _check_codebook(book: Codebook, settings: TableSettings, base: Path, data: Path) -> None:
    if "corpus" in book.recipe.made_from and not settings.table_from_other_text:
        raise InputError(
            f"{settings.table} was made from a corpus, which may hold the text that this study "
            "measures on. Name its arm as the `table`, to count the training split alone; or, if "
            "the two corpora share no text, set `table_from_other_text: true`"
        )
    ours = located(settings.tokenizer, base) if settings.tokenizer else data / "tokenizer.json"
    # A corpus of ids has no tokenizer to compare with.
    if book.recipe.tokenizer_sha256 and (settings.tokenizer or Path(ours).exists()):
        try:
            check_tokenizer(book, ours)
        except VerificationError as error:
            raise InputError(f"{error}: set `tokenizer`") from None

"""The tasks that start from a corpus and a table: their sources, and the tables that they make.

What a study file names is copied into the study's data, so that every run reads the same values.
"""

import hashlib
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import JsonValue

from primezeta._util.atomic import atomic_path, remove, write_atomically
from primezeta._util.file_checks import sha256_file
from primezeta._util.terminal import announce
from primezeta.api import construct, load
from primezeta.errors import CodebookWarning, InputError, VerificationError
from primezeta.inputs.corpus.files import companions, list_files
from primezeta.inputs.tokenizer.model_files import tokenizer_files
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.inputs.weights.matrix import Matrix
from primezeta.planning import plan_tables
from primezeta.store.codebook import Codebook
from primezeta.store.layout import TENSORS
from primezeta.store.loader import check_tokenizer
from primezeta.store.locating import is_codebook
from primezeta.study.task import Task
from primezeta.study.tasks.language import corpus
from primezeta.study.tasks.language.settings import CorpusSettings, TableSettings, located
from primezeta.tables.arms import ARMS
from primezeta.tables.data import Data
from primezeta.tables.recipe import Recipe
from primezeta.tables.sources.given import vectors_sha256

Settings = TypeVar("Settings", bound=TableSettings)
GIVEN = "given"
_VECTORS = "vectors.npy"
_COMPOSED = f"{GIVEN}/composed.bin"
"""If the vectors were carried over from another tokenizer, `Matrix.composed`."""


class TableTask(Task[Settings]):
    shared_settings = tuple(key for key in CorpusSettings.model_fields if key != "device")

    def recipe(self, settings: Settings, seed: int) -> Recipe | None:
        if settings.table not in ARMS or Recipe(**(options := settings.table_options(seed))).takes:
            return None
        return plan_tables(Data(), [options.pop("arm")], **options).recipes[0]

    def table_from_data(self, settings: Settings, seed: int, data: Path) -> Path | None:
        """The copy of a given codebook, or a table whose corpus is the training split alone."""
        if not (takes := settings.takes):
            return copy if (copy := copy_of(settings, data)).is_dir() else None
        has_vectors = settings.vectors and "vectors" in takes
        # The settings were checked with the design, and the diagnostics describe the table.
        with warnings.catch_warnings(action="ignore", category=CodebookWarning):
            book = construct(
                **settings.table_options(seed),
                corpus=corpus.training_documents(settings, data) if "corpus" in takes else None,
                vectors=_copied_vectors(data) if has_vectors else None,
                threads=1,
            )
        folder = data.parent / "tables" / book.recipe.key
        try:
            return book.save(folder)
        except InputError:  # An earlier run's copy has been damaged.
            remove(folder)
            return book.save(folder)

    def sources(self, settings: Settings, base: Path) -> list[Path]:
        # The packaged speeches are pinned, and reinstalling them must not start a study again.
        texts = corpus.corpus_files(settings, base)
        files = [path for file in texts for path in (file, *companions(file)) if settings.corpus]
        if settings.tokenizer and (base / settings.tokenizer).exists():
            found = tokenizer_files(base / settings.tokenizer)
            # Stored studies hold the fingerprint of a tokenizer.json without the files beside it.
            files += found[:1] if corpus.whole_tokenizer(found) else found
        return files + (_files_of(settings.vectors, base) if settings.vectors else [])

    def condition_sources(self, settings: Settings, base: Path) -> list[Path]:
        return _files_of(settings.table, base) if settings.is_given else []

    def implied_settings(self, settings: Settings, base: Path) -> dict[str, JsonValue]:
        if settings.tokenizer is None or "vocabulary" in settings.model_fields_set:
            return {}
        # A tokenizer that fits the default leaves it, and so the study's hash, alone.
        rows = corpus.rows_needed(read_tokenizer(located(settings.tokenizer, base)))
        return {"vocabulary": rows} if rows > settings.vocabulary else {}

    def prepare(self, settings: Settings, base: Path, data: Path) -> dict[str, str]:
        remove(data / GIVEN)
        facts = corpus.prepare_corpus(settings, base, data)
        if settings.vectors:
            given, _ = _open("vectors", settings, base, data)
            matrix = given.carried(Recipe(settings.vocabulary, 2, "spectral"), given.table_tokens)
            if matrix.composed is not None:
                with atomic_path(data / _COMPOSED) as partial:
                    matrix.composed.tofile(partial)
            for note in given.check_rows(settings.vocabulary) if matrix is given.matrix else ():
                announce(f"warning: {note}")
            facts["Vectors"] = f"{settings.vectors}, {_copy(matrix, data / _VECTORS)}"
        return facts

    def prepare_condition(self, settings: Settings, base: Path, data: Path) -> dict[str, str]:
        is_carried = "vectors" in settings.takes and (data / _COMPOSED).exists()
        if is_carried and Recipe(**settings.table_options(0)).has_roots:
            # As in a build, these arms take the rows as they are. This says why they cannot.
            _open("vectors", settings, base, data)[0].check_rows(settings.vocabulary)
        if not settings.is_given:
            return {}
        name, copy = settings.table, copy_of(settings, data)
        path = Path(located(name, base))
        book = load(path) if is_codebook(path) else None
        matrix = Matrix.of(name, book.table) if book else _open("table", settings, base, data)[1]
        if (rows := matrix.shape[0]) != settings.vocabulary:
            raise InputError(f"{name} has {rows:,} rows, and `vocabulary` is {settings.vocabulary}")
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


def _tokenizer(settings: TableSettings, base: Path, data: Path) -> str | None:
    """The one that the study names, or else the one that it trained. A corpus of ids has none."""
    trained = str(data / "tokenizer.json") if (data / "tokenizer.json").exists() else None
    return located(settings.tokenizer, base) if settings.tokenizer else trained


def _open(setting: str, settings: TableSettings, base: Path, data: Path) -> tuple[Data, Matrix]:
    """The matrix that `table` or `vectors` names. Only the second may have another tokenizer."""
    source, key = getattr(settings, setting), getattr(settings, f"{setting}_key")
    tokenizer = _tokenizer(settings, base, data)
    given = Data(vectors=located(source, base), vectors_key=key, tokenizer=tokenizer)
    try:
        assert given.matrix
        if (given.tokens if setting == "table" else given.table_tokens) and not tokenizer:
            raise InputError(f"the rows of {source} are for its own tokenizer: set `tokenizer`")
    except InputError as error:
        message = re.sub(r"--vectors-key( \(.*?\))?", f"`{setting}_key`", str(error))
        raise InputError(message) from None
    return given, given.matrix


def _copied_vectors(data: Path) -> Matrix:
    composed = np.fromfile(data / _COMPOSED, bool) if (data / _COMPOSED).exists() else None
    matrix = Matrix.of("`vectors`", np.load(data / _VECTORS, mmap_mode="r"))
    return replace(matrix, composed=composed)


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
    if book.recipe.tokenizer_sha256 and (ours := _tokenizer(settings, base, data)):
        try:
            check_tokenizer(book, ours)
        except VerificationError as error:
            raise InputError(f"{error}: set `tokenizer`") from None


def _files_of(name: str, base: Path) -> list[Path]:
    """A table's or a checkpoint's files. A model on Hugging Face has none."""
    path = base / located(name, base)
    if path.is_dir() and not (path / TENSORS).is_file():
        return list_files(["**"], path)
    # A later build adds receipts and stages to a codebook's folder, and changes no value.
    return [file for file in (path, path / TENSORS) if file.is_file()]

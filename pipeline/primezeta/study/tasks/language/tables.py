"""A study's tables from data. Their corpus is the training split, and nothing else."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from primezeta._util.atomic import atomic_path, remove
from primezeta._util.source_hash import source_hash
from primezeta.errors import InputError
from primezeta.store.codebook import Codebook
from primezeta.store.manifest import check_folder, read_manifest
from primezeta.study.tasks.language.corpus import read_documents
from primezeta.study.tasks.language.given import open_for_tokens
from primezeta.study.tasks.language.settings import TableSettings
from primezeta.tables.data import Data
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Inputs, compute_rows

_VECTORS = "vectors.npy"


def prepare_vectors(settings: TableSettings, base: Path, data: Path) -> dict[str, str]:
    """Copy the matrix, so that every run reads the same values."""
    if settings.vectors is None:
        return {}
    matrix = open_for_tokens("vectors", settings, base)
    digest = Inputs(data=matrix).data_sha256
    with atomic_path(data / _VECTORS) as partial, partial.open("wb") as file:
        np.save(file, matrix.rows(slice(0, matrix.shape[0])))
    commit = f" at {matrix.commit}" if matrix.commit else ""
    return {"Vectors": f"{settings.vectors}{commit}, with vectors_sha256 {digest}"}


def save_table(recipe: Recipe, data: Path) -> Path:
    """The table's folder, named for its data and code. The first run that needs it writes it."""
    if recipe.needs == "vectors":
        given = Data(vectors=np.load(data / _VECTORS, mmap_mode="r"))
    else:
        given = Data(corpus=read_documents(data, "train"))
    inputs = Inputs(data=given(recipe, threads=1))
    recipe = recipe.with_data(inputs.data_sha256 or "")
    folder = data.parent / "tables" / source_hash("primezeta.tables.rows") / recipe.key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if not _holds(folder, recipe):
            remove(folder)
            Codebook(**vars(compute_rows(recipe, inputs, threads=1))).save(folder)
    return folder


def _holds(folder: Path, recipe: Recipe) -> bool:
    with suppress(InputError):
        check_folder(folder)
        return read_manifest(folder).recipe == recipe
    return False

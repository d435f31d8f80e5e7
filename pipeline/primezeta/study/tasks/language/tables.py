"""A study's tables from data. Their corpus is the training split, and nothing else."""

from pathlib import Path

import numpy as np

from primezeta.data import Data
from primezeta.errors import InputError
from primezeta.files.atomic import atomic_path
from primezeta.recipe import Recipe
from primezeta.rows import Inputs, compute_rows
from primezeta.store.codebook import Codebook
from primezeta.store.layout import CHECKSUMS
from primezeta.study.tasks.language.corpus import read_documents
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.text.corpus_files import list_files

_VECTORS = "vectors.npy"


def vector_files(settings: LanguageSettings, base: Path) -> list[Path]:
    """None for a model on Hugging Face."""
    is_local = settings.vectors is not None and (base / settings.vectors).exists()
    return list_files([settings.vectors or ""], base) if is_local else []


def prepare_vectors(settings: LanguageSettings, base: Path, data: Path) -> dict[str, str]:
    """Copy the matrix, so that every run reads the same values."""
    if settings.vectors is None:
        return {}

    def located(name: str) -> str | Path:
        return base / name if (base / name).exists() else name

    tokenizer = located(settings.tokenizer) if settings.tokenizer else None
    given = Data(vectors=located(settings.vectors), tokenizer=tokenizer)
    if given.tokens and tokenizer is None:
        raise InputError(
            f"the vectors of {settings.vectors} are for its tokenizer: set `tokenizer`"
        )
    assert given.matrix
    digest = Inputs(data=given.matrix).data_sha256
    with atomic_path(data / _VECTORS) as partial, partial.open("wb") as file:
        np.save(file, given.matrix.rows(slice(0, given.matrix.shape[0])))
    return {"Vectors": f"{settings.vectors}, with vectors_sha256 {digest}"}


def save_table(recipe: Recipe, data: Path) -> Path:
    """The table's folder, which the first run that needs it writes."""
    if recipe.needs == "vectors":
        given = Data(vectors=np.load(data / _VECTORS, mmap_mode="r"))
    else:
        given = Data(corpus=read_documents(data, "train"))
    inputs = Inputs(data=given(recipe))
    recipe = recipe.with_data(inputs.data_sha256 or "")
    folder = data.parent / "tables" / recipe.key
    if (folder / CHECKSUMS).exists():
        return folder
    return Codebook(**vars(compute_rows(recipe, inputs, threads=1))).save(folder)

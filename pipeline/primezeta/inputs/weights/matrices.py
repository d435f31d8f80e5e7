"""The one reader of matrices: an `.npy` file, a checkpoint, or a model on Hugging Face."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from primezeta._util.terminal import say
from primezeta.errors import DamagedFileError, InputError, VerificationError
from primezeta.inputs.weights.checkpoint import is_of_main_model, open_checkpoint
from primezeta.inputs.weights.choose import Wanted
from primezeta.inputs.weights.embedding import Embedding
from primezeta.inputs.weights.hub import download_embedding, is_hub_name
from primezeta.inputs.weights.matrix import Matrix

_TOKENIZER_FILE = re.compile(r"tokenizer\.json|vocab\.(json|txt)|.*\.(model|tiktoken)")


def open_matrix(
    source: str | os.PathLike[str],
    key: str | None = None,
    revision: str | None = None,
    *,
    shape: tuple[int, int] | None = None,
) -> Matrix:
    """The input embedding of a model, or the only matrix in a file. No row is read yet.

    Args:
        source: A file, a checkpoint's folder, or a Hugging Face name, which may end in
            `@revision`. A path that exists wins over a name that is spelt the same.
        key: The tensor's name, if there are several candidates.
        revision: The branch, tag or commit of a Hugging Face name.
        shape: The shape that is expected, which helps to choose a tensor. It is not enforced.
    """
    source = os.fspath(source)
    if not source.strip():
        raise InputError("the matrix's name is empty: give a file, a folder or a Hugging Face name")
    wanted = Wanted(*shape, allow_extra_rows=True) if shape else None
    try:
        if is_hub_name(source):
            return _open_hub_model(source, key, revision, wanted)
        return _open_path(source, key, revision, wanted)
    except VerificationError as error:
        # Files that contradict each other are unusable, but nothing was being verified.
        raise InputError(str(error)) from None


def _open_hub_model(
    source: str, key: str | None, revision: str | None, wanted: Wanted | None
) -> Matrix:
    name, _, inline = source.partition("@")
    if inline and revision not in (None, inline):
        raise InputError(f"{source} names a revision, and so does {revision!r}: give one")
    embedding, commit = download_embedding(name, inline or revision, wanted, key)
    return replace(_as_matrix(embedding), model=name, commit=commit)


def _open_path(source: str, key: str | None, revision: str | None, wanted: Wanted | None) -> Matrix:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown ~user)
    if not path.exists():
        raise DamagedFileError(f"{path} does not exist")
    if revision is not None:
        raise InputError(f"a revision needs a Hugging Face name, but {source} is a local path")
    if _is_npy(path):
        if key is not None:
            raise InputError(f"{path} holds one array without a name, so it has no {key!r}")
        return _open_npy(path)
    embedding = open_checkpoint(path, wanted, key, lone_matrix=True).embedding
    return replace(_as_matrix(embedding), model=_model_folder(path))


def _as_matrix(embedding: Embedding) -> Matrix:
    if embedding.entry.is_projected:
        say(
            f"warning: {embedding.label} is the frozen half of a projected table, and its learned "
            "map is not read: to measure both, save the model after fold_embedding"
        )
    return embedding.as_matrix()


def _is_npy(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


def _open_npy(path: Path) -> Matrix:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except OSError:
        raise
    except Exception as error:  # A damaged header can fail in any way.
        if "Python objects" in str(error):
            raise InputError(f"{path} holds pickled objects: save an array of floats") from None
        raise DamagedFileError(f"{path} is truncated or damaged: {error}") from None
    return Matrix.of(path.name, array)


def _model_folder(path: Path) -> str | None:
    """A tokenizer belongs to the model in its folder, not to any file that lies beside it."""
    folder = path.parent if path.is_file() and is_of_main_model(path.name) else path
    found = folder.is_dir() and any(_TOKENIZER_FILE.fullmatch(p.name) for p in folder.iterdir())
    return str(folder) if found else None

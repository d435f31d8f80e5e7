"""The one reader of matrices: an `.npy` file, a checkpoint, or a model on Hugging Face."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta.errors import DamagedFileError, InputError, VerificationError
from primezeta.inputs.hub import fetch, is_hub_name
from primezeta.inputs.weights.checkpoint import Checkpoint, open_checkpoint
from primezeta.inputs.weights.choose import Wanted
from primezeta.inputs.weights.embedding import Embedding
from primezeta.inputs.weights.file_names import tokenizer_folder
from primezeta.inputs.weights.listing import Weights
from primezeta.inputs.weights.matrix import Matrix
from primezeta.inputs.weights.names import Role, answers_to, role_of
from primezeta.inputs.weights.weight_file import open_file, read_index

# In the order in which transformers looks for them.
_HUB_WEIGHTS = [
    file + index
    for file in ("model.safetensors", "pytorch_model.bin")
    for index in ("", ".index.json")
]


def open_matrix(
    source: str | os.PathLike[str],
    key: str | None = None,
    revision: str | None = None,
    *,
    shape: tuple[int, int] | None = None,
) -> Matrix:
    """The input embedding of a model, or the only matrix in a file. No row is read yet.

    A projected table goes through its learned map, unless `key` names the frozen half.

    Args:
        source: A file, a checkpoint's folder, or a Hugging Face name, which may end in
            `@revision`. A path that exists wins over a name that is spelt the same.
        key: The tensor's name, if there are several candidates.
        revision: The branch, tag or commit of a Hugging Face name.
        shape: The shape that is expected, which helps to choose a tensor. It is not enforced.
    """
    source, commit = os.fspath(source), None
    if not source.strip():
        raise InputError("the matrix's name is empty: give a file, a folder or a Hugging Face name")
    wanted = Wanted(*shape) if shape else None
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown ~user)
    model: str | Path | None
    try:
        if is_hub_name(source):
            model, _, inline = source.partition("@")
            if inline and revision not in (None, inline):
                raise InputError(f"{source} names a revision, and so does {revision!r}: give one")
            weights = _download(model, inline or revision, key)
            embedding = Checkpoint([weights], wanted, key, any_name=True).embedding
            commit = weights.path.parent.name
        elif not path.exists():
            raise DamagedFileError(f"{path} does not exist")
        elif revision is not None:
            raise InputError(f"a revision needs a Hugging Face name, but {source} is a local path")
        elif path.is_file() and _is_npy(path):
            return _open_npy(path, key)
        else:
            embedding = open_checkpoint(path, wanted, key, any_name=True).embedding
            model = tokenizer_folder(path)
    except VerificationError as error:
        # Files that contradict each other are unusable, but nothing was being verified.
        raise InputError(str(error)) from None
    matrix = replace(embedding.as_matrix(), model=str(model) if model else None, commit=commit)
    projection = embedding.entry.projection
    if projection is None or (key or "").endswith(("roots", "table")):
        return matrix
    return _through(Embedding(projection), matrix)


def _through(projection: Embedding, table: Matrix) -> Matrix:
    if projection.width != table.shape[1]:
        raise InputError(f"{projection.entry} does not take the rows of its table")
    columns = _coarse(projection[:].double().numpy()).T
    shape = table.shape[0], projection.rows
    return replace(
        table, shape=shape, dtype="float64", rows=lambda rows: _coarse(table.rows(rows)) @ columns
    )


def _coarse(rows: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """Rows rounded to 20 bits, so that their dot products are exact, and alike on any BLAS."""
    unit = np.ldexp(1.0, np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1] - 20)
    rounded: NDArray[np.float64] = np.rint(rows / unit) * unit
    return rounded


def _download(name: str, revision: str | None, key: str | None) -> Weights:
    """A model's weights. Of its shards, only those that may hold the embedding are fetched."""
    path = next(filter(None, (fetch(name, file, revision) for file in _HUB_WEIGHTS)), None)
    if path is None:
        raise InputError(f"{name} on Hugging Face has no model.safetensors or pytorch_model.bin")
    commit = path.parent.name
    fetch(name, "config.json", commit)
    if path.suffix != ".json":
        return open_file(path)
    shard_of, ties = read_index(path)
    likely = [n for n in shard_of if (answers_to(n, key) if key else role_of(n) is Role.TOKENS)]
    likely = likely or [n for n in shard_of if answers_to(n, "lm_head")] or [min(shard_of)]
    layers = tuple(tensor.rpartition(".")[0] + "." for tensor in likely)
    files = {file for n, file in shard_of.items() if n in likely or n.startswith(layers)}
    entries = []
    for file in sorted(files):
        if (shard := fetch(name, file, commit)) is None:
            raise InputError(f"{name} lacks {file!r}, which its index names")
        entries += open_file(shard).entries
    return Weights(path, entries, {}, ties=ties)


def _is_npy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


def _open_npy(path: Path, key: str | None) -> Matrix:
    if key is not None:
        raise InputError(f"{path} holds one array without a name, so it has no {key!r}")
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # A damaged header can fail in any way.
        raise DamagedFileError(f"{path} is truncated or no array of numbers: {error}") from None
    return Matrix.of(path.name, array)

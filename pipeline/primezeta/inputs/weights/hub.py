"""A model on Hugging Face. Of its shards, only those that may hold the embedding are fetched."""

import re
from pathlib import Path

from primezeta.errors import InputError
from primezeta.inputs.tokenizer.model_files import FetchError, fetch
from primezeta.inputs.weights.checkpoint import choose_in
from primezeta.inputs.weights.choose import Wanted
from primezeta.inputs.weights.embedding import Embedding, read_tied
from primezeta.inputs.weights.names import Role, answers_to, role_of
from primezeta.inputs.weights.sharded import read_index
from primezeta.inputs.weights.single import open_file
from primezeta.inputs.weights.weights import Weights
from primezeta.store.layout import WEIGHT_SUFFIXES

_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?", re.ASCII)
_FILE_SUFFIXES = (*WEIGHT_SUFFIXES, ".npy", ".npz", ".json", ".gz", ".gguf")
# In the order in which transformers looks for them.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def is_hub_name(source: str) -> bool:
    """Whether `source` is spelt like a model's name, and is no path, not even a mistyped one."""
    path = Path(source.partition("@")[0])
    local = Path(source).exists() or ("/" in str(path) and path.parent.is_dir())
    return bool(_NAME.fullmatch(source)) and not (local or source.lower().endswith(_FILE_SUFFIXES))


def download_embedding(
    name: str, revision: str | None, wanted: Wanted | None, key: str | None
) -> tuple[Embedding, str]:
    """The model's input embedding, and the commit that it is from."""
    path = next(filter(None, (_fetch(name, file, revision) for file in _WEIGHTS)), None)
    if path is None:
        raise InputError(f"{name} on Hugging Face has neither {_WEIGHTS[0]} nor {_WEIGHTS[2]}")
    # The cache keeps a file in snapshots/<commit>/.
    commit = path.parent.name
    _fetch(name, "config.json", commit)
    if path.suffix == ".json":
        shard_of, ties = read_index(path)
        entries = []
        for file in sorted({shard_of[tensor] for tensor in _likely(list(shard_of), key)}):
            if (shard := _fetch(name, file, commit)) is None:
                raise InputError(f"{name} on Hugging Face lacks {file!r}, which its index names")
            entries += open_file(shard).entries
        weights = Weights(path, entries, {}, ties=ties, sharded=True)
    else:
        weights = open_file(path)
    return read_tied(choose_in(weights, name, wanted, key, lone_matrix=True)), commit


def _likely(tensors: list[str], key: str | None) -> list[str]:
    """The tensors whose shards are worth fetching. Failing all else, one, to have names to list."""
    if key is not None:
        return [name for name in tensors if answers_to(name, key)] or tensors[:1]
    tokens = [name for name in tensors if role_of(name) is Role.TOKENS]
    vague = [n for n in tensors if answers_to(n, "lm_head")]
    vectors = [name for name in tensors if name.endswith("root_vectors")]
    return (tokens or vague or tensors[:1]) + vectors


def _fetch(name: str, file: str, revision: str | None) -> Path | None:
    """The cached copy of a file, downloaded if need be; None if the model has no such file."""
    try:
        return fetch(name, file, revision)
    except FetchError as problem:
        raise InputError(f"{name} is not a file or folder here, and {problem}") from None

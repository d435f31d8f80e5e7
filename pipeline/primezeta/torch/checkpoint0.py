"""The build's last rule: a table goes into a model, onto disk, and is verified from there."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import nn

from primezeta.errors import InputError
from primezeta.store.codebook import Codebook
from primezeta.store.receipt import Receipt
from primezeta.torch.install import initialize
from primezeta.torch.values import DEFAULT_SCALE
from primezeta.torch.verify import verify_checkpoint

# Larger tables are proved in bfloat16, which halves the memory and the disk space.
_MOST_FLOAT32_VALUES = 2**26


def prove_checkpoint0(book: Codebook, scratch_dir: str | os.PathLike[str]) -> Receipt:
    """Save a fresh model that starts from `book`, verify the file, and delete it."""
    Path(scratch_dir).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".checkpoint0.", dir=scratch_dir) as folder:
        path = Path(folder) / "checkpoint0.safetensors"
        _save_fresh_model(book, path)
        return verify_checkpoint(path, book, DEFAULT_SCALE)


def _save_fresh_model(book: Codebook, path: Path) -> None:
    dtype = torch.float32 if book.table.size <= _MOST_FLOAT32_VALUES else torch.bfloat16
    # No random draw for weights that are about to be overwritten.
    layer = nn.Embedding.from_pretrained(torch.zeros(book.table.shape, dtype=dtype), freeze=False)
    model = nn.ModuleDict({"token_embedding": layer})
    initialize(model, book, DEFAULT_SCALE)
    try:
        save_file(model.state_dict(), path, metadata={"step": "0"})
    except SafetensorError as error:
        raise InputError(f"cannot write checkpoint 0 in {path.parents[1]}: {error}") from None

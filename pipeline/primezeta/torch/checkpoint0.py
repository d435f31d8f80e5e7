"""The build's last rule: a table goes into a model, onto disk, and is verified from there."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import nn

from primezeta.errors import InputError
from primezeta.store.codebook import Codebook
from primezeta.store.receipt import Receipt
from primezeta.torch.install import initialize
from primezeta.torch.verify import verify_checkpoint

# Larger tables are proved in bfloat16, which halves the memory and the disk space.
_MOST_FLOAT32_VALUES = 2**26


def prove_checkpoint0(book: Codebook, scratch: Path) -> Receipt:
    """Save a fresh model that starts from `book` in the folder `scratch`, and verify the file."""
    dtype = torch.float32 if book.table.size <= _MOST_FLOAT32_VALUES else torch.bfloat16
    # No random draw for weights that are about to be overwritten.
    layer = nn.Embedding.from_pretrained(torch.zeros(book.table.shape, dtype=dtype), freeze=False)
    initialize(layer, book)
    scratch.mkdir(exist_ok=True)
    path = scratch / "checkpoint0.safetensors"
    try:
        save_file(layer.state_dict(prefix="token_embedding."), path, metadata={"step": "0"})
    except SafetensorError as error:
        raise InputError(f"cannot write checkpoint 0 in {scratch.parent}: {error}") from None
    del layer  # Or the table would be in memory twice.
    return verify_checkpoint(path, book, book.scale)

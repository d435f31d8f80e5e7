"""Verify a model in memory or a checkpoint on disk."""

import os
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn

from primezeta._util.terminal import printable
from primezeta.errors import VerificationError
from primezeta.inputs.weights.checkpoint import open_checkpoint
from primezeta.inputs.weights.choose import Entry, Wanted
from primezeta.inputs.weights.embedding import Embedding, read_tied
from primezeta.inputs.weights.values import (
    cast_magnitude,
    checked_padding_row,
    checked_scale,
    scale_of,
    type_name,
)
from primezeta.store.codebook import Codebook
from primezeta.store.receipt import MismatchError, Receipt, VerifiedTensor
from primezeta.torch.compare import Comparison
from primezeta.torch.diagnose import diagnose
from primezeta.torch.live import find_layers
from primezeta.torch.wiring import check_wiring


def verify_model(
    model: nn.Module,
    book: Codebook,
    scale: float | None = None,
    *,
    padding_row: int | None = None,
    allow_extra_rows: bool = False,
    key: str | None = None,
) -> Receipt:
    """Check that the input embedding of `model` is exactly `book.table` times `scale`.

    Under FSDP2 this gathers the weight, so call it on every rank.

    Args:
        model: Anything that `initialize` accepts.
        book: The codebook.
        scale: The scale that was installed. Without it any positive scale passes, and the
            verdict is "matches up to scale".
        padding_row: A row that must be zero instead.
        allow_extra_rows: Accept finite rows after the table's last.
        key: The embedding's name, if the model has several.

    Raises:
        VerificationError: The embedding differs; a `MismatchError` if its shape is right. Or
            a transformers model has lost its embedding's factor, or the tie of its head.
        InputError: The embedding cannot be found, or a setting cannot be used.
    """
    scale = None if scale is None else checked_scale(scale)
    wanted = Wanted.of(book, allow_extra_rows)
    layers = find_layers(model, wanted, key)
    entries = list(layers)
    tensor = _verify(read_tied(entries), entries, book, wanted, scale, padding_row)
    check_wiring(model, layers.values())
    return Receipt.of(book, tensor, scale_given=scale is not None)


def verify_checkpoint(
    path: str | os.PathLike[str],
    book: Codebook,
    scale: float | None = None,
    *,
    padding_row: int | None = None,
    allow_extra_rows: bool = False,
    key: str | None = None,
) -> Receipt:
    """Like `verify_model`, for a weight file, a shard index or a checkpoint folder.

    Only the embedding is read, and no code in the files is run.
    """
    scale = None if scale is None else checked_scale(scale)
    wanted = Wanted.of(book, allow_extra_rows)
    checkpoint = open_checkpoint(Path(path), wanted, key)
    try:
        tensor = _verify(checkpoint.embedding, checkpoint.entries, book, wanted, scale, padding_row)
    except MismatchError as error:
        lines = [str(error), f"  read from: {printable(checkpoint.origin)}"]
        lines += [f"  {printable(name)}: {n}" for name, n in checkpoint.step_counters.items()]
        raise MismatchError("\n".join(lines), error.drift, error.other_table_sha256) from None
    return Receipt.of(
        book, tensor, scale_given=scale is not None, step_counters=checkpoint.step_counters
    )


def read_embedding(path: str | os.PathLike[str], key: str | None = None) -> tuple[str, Tensor]:
    """The name and the values, [rows, width], of a checkpoint's input embedding.

    The tensor may be mapped from the file: clone it before the file is overwritten.
    """
    embedding = open_checkpoint(Path(path), None, key).embedding
    return embedding.entry.name, embedding[:]


def _verify(
    embedding: Embedding,
    entries: Sequence[Entry],
    book: Codebook,
    wanted: Wanted,
    scale: float | None,
    padding_row: int | None,
) -> VerifiedTensor:
    if misfit := wanted.misfit(embedding.entry):
        raise VerificationError(misfit)
    comparison = Comparison(embedding, book, checked_padding_row(padding_row, embedding.rows))
    dtype = embedding.dtype
    magnitude = comparison.typical_magnitude() if scale is None else cast_magnitude(scale, dtype)
    if (
        magnitude is None
        or not comparison.holds_table(magnitude)
        or not comparison.padding_is_zero()
        or comparison.first_non_finite(start=wanted.rows)
    ):
        raise diagnose(comparison, scale)
    name = embedding.entry.name
    return VerifiedTensor(
        name=name,
        sha256=embedding.sha256,
        dtype=type_name(dtype),
        shape=(embedding.rows, embedding.width),
        form="dense" if embedding.entry.read_root_vectors is None else "roots",
        scale=scale or scale_of(magnitude, dtype),
        padding_row=comparison.padding_row,
        extra_rows=embedding.rows - wanted.rows,
        tied_names=tuple(sorted({entry.name for entry in entries} - {name})),
        files=tuple(sorted({file for entry in entries for file in entry.files})),
    )

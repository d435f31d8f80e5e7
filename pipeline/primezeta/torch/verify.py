"""Verify a model in memory or a checkpoint on disk."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Final

import torch
from torch import Tensor, nn

from primezeta._util.terminal import printable
from primezeta.errors import InputError, VerificationError
from primezeta.inputs.tokenizer.model_files import find_model_files
from primezeta.inputs.weights.checkpoint import open_checkpoint
from primezeta.inputs.weights.choose import Entry, Wanted
from primezeta.inputs.weights.embedding import Embedding, read_tied
from primezeta.inputs.weights.file_names import tokenizer_folder
from primezeta.inputs.weights.tensors import type_name
from primezeta.store.codebook import Codebook
from primezeta.store.loader import check_tokenizer
from primezeta.store.receipt import MismatchError, Receipt, VerifiedTensor
from primezeta.store.uor_r4 import recorded_tokenizer
from primezeta.torch.compare import Pairing
from primezeta.torch.diagnose import diagnose, token_texts
from primezeta.torch.live import find_layers
from primezeta.torch.values import checked_padding_row, checked_scale, wanted_for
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
        padding_row: A row that must be zero instead. Without it the layer's `padding_idx` may be.
        allow_extra_rows: Accept finite rows after the table's last.
        key: The embedding's name, if the model has several.

    Raises:
        VerificationError: The embedding differs; a `MismatchError` if its shape is right. Or
            a transformers model has lost its embedding's factor, or the tie of its head.
        InputError: The embedding cannot be found, or a setting cannot be used.
    """
    scale = None if scale is None else checked_scale(scale)
    wanted = wanted_for(book, allow_extra_rows)
    layers = find_layers(model, wanted, key)
    entries = list(layers)
    embedding = read_tied(entries)
    row = _padding_row(embedding, book, padding_row, layers[entries[0]].padding_idx)
    tensor = _verify(Pairing(embedding, book.table, row), entries, book, wanted, scale)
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

    Only the embedding is read, and no code in the files is run. The `pad_token_id` of config.json
    stands for `padding_idx`. A tokenizer that was saved with the model must be the table's.
    """
    scale = None if scale is None else checked_scale(scale)
    wanted = wanted_for(book, allow_extra_rows)
    checkpoint = open_checkpoint(Path(path), wanted, key)
    embedding, counters = checkpoint.embedding, checkpoint.step_counters
    row = _padding_row(embedding, book, padding_row, checkpoint.setting("pad_token_id"))
    pairing = Pairing(embedding, book.table, row)
    try:
        tensor = _verify(pairing, checkpoint.entries, book, wanted, scale)
    except MismatchError as error:
        files = textwrap.shorten(", ".join(embedding.entry.files), 200, placeholder=" …")
        facts = [f"read from: {files}", *(f"{name}: {n}" for name, n in counters.items())]
        error.args = ("\n  ".join([str(error), *map(printable, facts)]),)
        raise
    receipt = Receipt.of(book, tensor, scale_given=scale is not None, step_counters=counters)
    checked = _check_saved_tokenizer(book, Path(path))
    return receipt.model_copy(update={"tokenizer_checked": checked})


def read_embedding(path: str | os.PathLike[str], key: str | None = None) -> tuple[str, Tensor]:
    """The name and the values, [rows, width], of a checkpoint's input embedding.

    The tensor may be mapped from the file: clone it before the file is overwritten.
    """
    embedding = open_checkpoint(Path(path), None, key).embedding
    return embedding.entry.name, embedding[:]


def _padding_row(embedding: Embedding, book: Codebook, declared: object, own: object) -> int | None:
    """The row that must be zero: the one declared, or else the model's own if it is zero."""
    if declared is not None:
        return checked_padding_row(declared, embedding.rows)
    if isinstance(own, int) and abs(own) < embedding.rows and not embedding[[own]].any():
        return own % embedding.rows
    return next((row for row in embedding.padded_rows() if book.table[row : row + 1].any()), None)


def _check_saved_tokenizer(book: Codebook, path: Path) -> bool:
    """Whether the model has the table's very tokenizer. One that only adds tokens is no fault."""
    if recorded_tokenizer(book.recipe) is None or (folder := tokenizer_folder(path)) is None:
        return False
    try:
        from primezeta.inputs.tokenizer.vocabulary import read_vocabulary
    except ModuleNotFoundError as error:  # An install with torch alone.
        raise InputError(f"to check the tokenizer in {folder}, install {error.name}") from None
    if (ours := token_texts(book)) is None:
        check_tokenizer(book, folder)
        return True
    # Not by `read_tokenizer`, which takes seconds to size a table from the model's config.
    pairs = list(zip_longest(ours, read_vocabulary(find_model_files(str(folder), None)).texts))
    for token, (our, their) in enumerate(pairs):
        if our is not None and our != their:
            raise VerificationError(
                f"the tokenizer in {folder} is not the one that the table was built for: id "
                f"{token} is {their!r:.60} there, and {our!r:.60} in the codebook"
            )
    return all(our == their for our, their in pairs)


def _check_finite(embedding: Embedding, start: int) -> None:
    for rows in embedding.chunks("Looking for NaN", start):
        if (bad := ~(values := embedding[rows]).isfinite()).any():
            row, column = bad.nonzero()[0].tolist()
            what = "NaN" if values[row, column].isnan() else "an infinity"
            raise MismatchError(
                f"{embedding.label} has {what} at token {rows.start + row}, block {column // 8}"
            )


def _verify(
    pairing: Pairing, entries: Sequence[Entry], book: Codebook, wanted: Wanted, given: float | None
) -> VerifiedTensor:
    embedding, row = pairing.embedding, pairing.padding_row
    if misfit := wanted.misfit(embedding.entry):
        raise VerificationError(misfit)
    # NumPy's `table * scale` is float64, and may round to a neighbour of the float32 product.
    scale = pairing.exact_scale(given) or replace(pairing, via=torch.float64).exact_scale(given)
    _check_finite(embedding, start=wanted.rows if scale else 0)
    is_unpadded = row is not None and embedding[[row]].any()
    if is_unpadded and (scale or replace(pairing, padding_row=None).exact_scale(given)):
        raise MismatchError(f"{embedding.label} is not zero in padding row {row}")
    if scale is None:
        raise diagnose(pairing, book, given)
    name = embedding.entry.name
    coded: Final = "roots" if name.endswith("roots") else "integers"
    return VerifiedTensor(
        name=name,
        sha256=embedding.sha256(),
        dtype=type_name(embedding.dtype),
        shape=(embedding.rows, embedding.width),
        form="dense" if embedding.entry.read_root_vectors is None else coded,
        scale=scale,
        padding_row=row,
        extra_rows=embedding.rows - wanted.rows,
        tied_names=tuple(sorted({entry.name for entry in entries} - {name})),
        files=tuple(sorted({file for entry in entries for file in entry.files})),
    )

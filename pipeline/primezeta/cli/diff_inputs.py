"""From what `diff` is given, a checkpoint among it, to the movement that it prints."""

from collections.abc import Sequence
from pathlib import Path

import torch

from primezeta._util.terminal import say
from primezeta.census.movement import CheckpointDiff, Side, Texts, from_table, measure
from primezeta.cli.census_inputs import is_checkpoint, model_tokens, tokens_for
from primezeta.errors import InputError
from primezeta.inputs.weights.matrices import open_matrix
from primezeta.inputs.weights.matrix import Matrix
from primezeta.inputs.weights.values import (
    FLOAT_TYPES,
    checked_scale,
    required_magnitude,
    type_name,
)
from primezeta.loading import load
from primezeta.store.loader import load_token_texts


def diff_checkpoint(
    sources: Sequence[Path],
    keys: Sequence[str],
    scale: float | None,
    tokenizer: str | None,
    revision: str | None,
) -> CheckpointDiff:
    """A codebook is the start wherever it stands; of two checkpoints, the first is."""
    if len(sources) != 2:
        raise InputError("with a checkpoint, diff takes two things: the start, then the checkpoint")
    first, second = sorted(sources, key=is_checkpoint)
    if len(keys) > 1 + is_checkpoint(first):
        raise InputError("give --key once, or once for each checkpoint")
    first_key, second_key = (keys[0], keys[-1]) if keys else (None, None)

    start: Matrix | None = None
    if is_checkpoint(first):
        if scale is not None:
            raise InputError("--scale is the scale of a codebook, and these are two checkpoints")
        start = open_matrix(first, first_key)
        before = _side(first, start)
    else:
        book = load(first)
        before = Side(
            source=str(first),
            name=str(book.recipe),
            dtype=book.table.dtype.name,
            shape=(book.recipe.vocabulary, book.recipe.width),
            table_sha256=book.digest,
            commit=None,
        )
    now = open_matrix(second, second_key, shape=before.shape)
    if now.shape[1] != before.shape[1]:
        raise InputError(
            f"only rows of one width can be compared: {first} is {list(before.shape)}, and "
            f"{now.name} in {second} is {list(now.shape)}"
        )

    known = [_texts(start) if start else load_token_texts(first), _texts(now)]
    if tokenizer is not None:
        known.insert(0, tokens_for(max(before.shape, now.shape)[0], tokenizer, revision).texts)
    texts = _agreed([each for each in known if each])
    if start:
        movement = measure(start, now, texts)
    else:
        movement = from_table(book.roots, now, _as_stored(scale, now.dtype), texts)
    return CheckpointDiff(before=before, after=_side(second, now), movement=movement)


def _side(source: Path, matrix: Matrix) -> Side:
    return Side(
        source=str(source),
        name=matrix.name,
        dtype=matrix.dtype,
        shape=matrix.shape,
        table_sha256=None,
        commit=matrix.commit,
    )


def _texts(matrix: Matrix) -> Texts:
    tokens = model_tokens(matrix)
    return tokens.texts if tokens else None


def _agreed(known: list[Sequence[str | None]]) -> Texts:
    """The first list of token texts, with a warning if another spells an id differently."""
    for other in known[1:]:
        for token, (one, two) in enumerate(zip(known[0], other, strict=False)):
            if one != two and None not in (one, two):
                say(
                    f"warning: the tokenizers differ, so a row may not mean the same in both: id "
                    f"{token} is {one!r:.40} in one and {two!r:.40} in another"
                )
                return known[0]
    return known[0] if known else None


def _as_stored(scale: float | None, dtype: str) -> float | None:
    """The scale after the cast, so that a row which has not moved is equal to the table's."""
    if scale is None:
        return None
    stored = next((each for each in FLOAT_TYPES if type_name(each) == dtype), torch.float64)
    return required_magnitude(checked_scale(scale), stored) / 2

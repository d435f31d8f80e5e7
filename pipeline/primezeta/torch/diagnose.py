"""Say why an embedding is not the table, and how far from it it is."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from primezeta.census.model import Texts
from primezeta.census.movement import estimate_scale, movement_from, snapping_blocks
from primezeta.census.report.movement import movement_lines
from primezeta.errors import InputError
from primezeta.inputs.weights.tensors import type_name
from primezeta.store.codebook import Codebook
from primezeta.store.layout import MANIFEST
from primezeta.store.loader import load_token_texts
from primezeta.store.manifest import read_manifest
from primezeta.store.receipt import Drift, MismatchError
from primezeta.tables.assign.roots import digest_of
from primezeta.torch.compare import Pairing
from primezeta.torch.values import can_hold, scaled

_UNRELATED_COSINE = 0.1
_TOKENS_SHOWN = 3


def diagnose(pairing: Pairing, book: Codebook, scale: float | None) -> MismatchError:
    """The error to raise for a finite embedding that does not hold the table."""
    embedding, table = pairing.embedding, pairing.table
    subject, dtype = embedding.label, embedding.dtype
    if not any(embedding[rows].any() for rows in embedding.chunks("Reading", stop=len(table))):
        return MismatchError(f"{subject} is zero where the table is not: it was never installed")
    given = scale if scale and can_hold(table, scale, dtype) else None
    if story := _other_scale(pairing, scale):
        drift = _drift(pairing, book, given, estimated=False)[0] if given else None
        return MismatchError(f"{subject} holds the table at scale {story}", drift)
    reference = given or _estimate(pairing)
    if pairing.first_difference(reference) is None:
        return MismatchError(f"{subject} is at a scale that {type_name(dtype)} cannot hold")

    drift, first = _drift(pairing, book, reference, estimated=given is None)
    cause, other_digest = _cause(pairing, book, drift)
    lines = [
        f"{subject} {cause}",
        f"  first difference: {first}",
        f"  rows changed: {drift.rows_changed} of {drift.rows}",
        f"  largest change: {drift.largest_change:.4g}, from the table at "
        f"{'' if given else 'the estimated '}scale {drift.scale:g}",
    ]
    if drift.rows_snapping is not None:
        lines += [f"  rows that still snap to their roots: {drift.rows_snapping} of {drift.rows}"]
    lines += movement_lines(drift.movement, _TOKENS_SHOWN) if drift.movement else ()
    if other_digest and book.source and (owner := _owner(other_digest, book.source)):
        lines += [f"  it is the table of: {owner}"]
    return MismatchError("\n".join(lines), drift, other_digest)


def _owner(digest: str, codebook: str) -> str | None:
    """The recipe with this digest, if it was built beside `codebook`."""
    arms = Path(codebook).resolve().parent
    for path in [*arms.glob(f"*/{MANIFEST}"), *arms.parent.glob(f"*/*/{MANIFEST}")]:
        with suppress(InputError, OSError):
            if (manifest := read_manifest(path.parent)).table_sha256 == digest:
                return str(manifest.recipe)
    return None


def _other_scale(pairing: Pairing, scale: float | None) -> str | None:
    """The scale that the embedding holds the table at, if any, and why that is no pass."""
    stored, exact = pairing.embedding.dtype, pairing.exact_scale()
    for narrow in (torch.bfloat16, torch.float16, torch.float32):
        if near := replace(pairing, via=narrow).exact_scale(scale):
            found = f"{exact}, not {scale}" if exact else f"{near}, but not exactly"
            return f"{found}: it was rounded to {type_name(narrow)}, then to {type_name(stored)}"
    if not (exact and scale):
        return None
    if not can_hold(pairing.table, scale, stored):
        return f"{exact}, not {scale}, which {type_name(stored)} cannot hold"
    return f"{exact}, not {scale}: it was installed so, rescaled, or shrunk by weight decay"


def _estimate(pairing: Pairing) -> float:
    """The scale of the rows that have not moved, if there are any; else the best fit."""
    rows, embedding, likeliest = pairing.sample(), pairing.embedding, pairing.likeliest_scale()
    expected = scaled(pairing.table[rows], likeliest or 1, embedding.dtype)
    if likeliest and (embedding[rows] == expected).all(dim=1).any():
        return likeliest
    return float(f"{estimate_scale(pairing.table, embedding.as_matrix()):.4g}")


def _drift(pairing: Pairing, book: Codebook, scale: float, estimated: bool) -> tuple[Drift, str]:
    """The figures, and the first difference in words."""
    changed = lost = token = column = 0
    largest, first = 0.0, ""
    for tokens, found, expected in pairing.differences(scale):
        found, expected = found.double(), expected.double()
        if not changed:
            token, column = int(tokens[0]), int((found[0] != expected[0]).nonzero()[0])
            form = ".17g" if pairing.embedding.dtype == torch.float64 else ".9g"
            first = f"{found[0, column]:{form}} for {expected[0, column]:{form}}"
        changed += len(tokens)
        largest = max(largest, (found - expected).abs_().max().item())
        if book.roots is not None:
            lost += int((~snapping_blocks(found.numpy(), expected.numpy()).all(axis=1)).sum())
    movement, matrix = None, pairing.embedding.as_matrix()
    with suppress(InputError):  # Values too large to be squared must be reported all the same.
        movement = movement_from(book, matrix, scale, token_texts(book), pairing.padding_row)
        movement = movement.model_copy(update={"start_estimated": estimated})
    drift = Drift(
        scale=scale,
        rows=len(pairing.table),
        rows_changed=changed,
        rows_snapping=None if book.roots is None else len(pairing.table) - lost,
        largest_change=largest,
        first_token=token,
        first_block=column // 8,
        movement=movement,
    )
    return drift, f"token {token}, block {column // 8} has {first}"


def token_texts(book: Codebook) -> Texts:
    """Each row's token, if that is known and the codebook's files and pyarrow are still there."""
    with suppress(InputError, ImportError):
        if book.source and not book.tokens:
            return load_token_texts(book.source)
    return book.tokens.texts if book.tokens else None


def _cause(pairing: Pairing, book: Codebook, drift: Drift) -> tuple[str, str | None]:
    """The likeliest story and, if the embedding is another table, that table's digest."""
    token, table = drift.first_token, pairing.table
    if drift.rows_changed == 1 and not pairing.embedding[[token]].any():
        return (
            f"has zeros in row {token}: if that is the padding row, declare it with "
            f"--padding-row {token} (padding_row={token} in Python)"
        ), None
    other = _other_table(pairing, unit=1 if book.roots is None else 2)
    if other is not None and (changed := (other != table).any(axis=1)).sum() > 1:
        if sorted(map(bytes, other[changed])) == sorted(map(bytes, table[changed])):
            return "holds the table's rows in another order: check the tokens' ids", None
        story = "holds another table: a control arm's, or another seed's or recipe's"
        if pairing.padding_row is not None and pairing.padding_row < len(table):
            return story, None
        return f"{story}, with table_sha256 {(digest := digest_of(other))}", digest
    # A shift that all rows share may be larger than the table itself.
    likeness = drift.movement.mean_cosine_without_shift if drift.movement else 0
    chance = max(_UNRELATED_COSINE, 4 / table.size**0.5)
    if likeness < chance and 2 * drift.rows_changed > drift.rows:
        return (
            "is unrelated to the table: it was never installed, was re-initialised, has trained "
            "beyond recognition, or is a file or shard from another checkpoint"
        ), None
    return "has moved from the table: an optimizer step or an edit changed it", None


def _other_table(pairing: Pairing, unit: int) -> NDArray[np.int8] | None:
    """The table that the embedding is exactly, at some scale, if its least value is `unit`."""
    embedding, other = pairing.embedding, np.empty_like(pairing.table)
    sample = embedding[pairing.sample()].double()
    if not sample.min() < 0 < sample.max():
        return None
    least = sample[sample != 0].abs().min()
    for rows in embedding.chunks("Looking for another table", stop=len(other)):
        numbers = (embedding[rows].double() / least).round_() * unit
        if numbers.abs().max() > 128:
            return None
        other[rows] = numbers.clamp_(max=127).numpy()
    if (row := pairing.padding_row) is not None and row < len(other):
        other[row] = pairing.table[row]
    is_exact = Pairing(embedding, other, pairing.padding_row).exact_scale()
    return other if is_exact and other.any(axis=1).all() else None

"""Say why an embedding is not the table, and how far from it it is."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from primezeta.census.movement import Movement, from_table, nearest_roots, snapping_blocks
from primezeta.census.report.movement import movement_lines
from primezeta.errors import InputError
from primezeta.inputs.weights.values import cast_magnitude, row_chunks, scale_of, scaled, type_name
from primezeta.store.loader import load_token_texts
from primezeta.store.receipt import Drift, MismatchError
from primezeta.tables.assign.roots import Int32Digest, Roots, table_from_roots
from primezeta.torch.compare import Comparison

# By chance one block in sixteen snaps to its root.
_UNRELATED_SNAP_SHARE = 2 / 16
_UNRELATED_COSINE = 0.1
_TOKENS_SHOWN = 3


@dataclass(frozen=True)
class _Survey:
    drift: Drift
    changed: NDArray[np.bool_]
    """Which rows differ."""
    block_snap_share: float
    first_difference: str


def diagnose(comparison: Comparison, scale: float | None) -> MismatchError:
    """The error to raise for a comparison that failed."""
    embedding = comparison.embedding
    subject = embedding.label
    if position := comparison.first_non_finite():
        token, column = position
        value = embedding[token : token + 1][0, column]
        what = "NaN" if value.isnan() else "an infinity"
        return MismatchError(f"{subject} has {what} at token {token}, block {column // 8}")

    typical = comparison.typical_magnitude()
    given = None if scale is None else cast_magnitude(scale, embedding.dtype)
    magnitude = given or typical
    if magnitude is None:
        return MismatchError(f"{subject} is zero where the table is not: it was never installed")
    if comparison.holds_table(magnitude) and not comparison.padding_is_zero():
        return MismatchError(f"{subject} is not zero in padding row {comparison.padding_row}")
    if scale is not None and typical is not None and comparison.holds_table(typical):
        drift = _survey(comparison, given, scale, given=True).drift if given else None
        return MismatchError(f"{subject} {_other_scale(typical, scale, embedding.dtype)}", drift)

    reference = scale if given and scale else scale_of(magnitude, embedding.dtype)
    survey = _survey(comparison, magnitude, reference, given=given is not None)
    cause, other_digest = _cause(comparison, survey, typical or magnitude)
    drift = survey.drift
    lines = [
        f"{subject} {cause}",
        f"  first difference: {survey.first_difference}",
        f"  rows changed: {drift.rows_changed} of {drift.rows}",
        f"  largest change: {drift.largest_change:.4g}, from the table at "
        f"{'' if given else 'the estimated '}scale {drift.scale:g}",
        f"  rows that still snap to their roots: {drift.rows_snapping} of {drift.rows}",
        *(movement_lines(drift.movement, _TOKENS_SHOWN) if drift.movement else ()),
    ]
    return MismatchError("\n".join(lines), drift, other_digest)


def _other_scale(magnitude: float, scale: float, dtype: torch.dtype) -> str:
    text = f"holds the table at scale {scale_of(magnitude, dtype)}, not {scale}"
    for narrow in (torch.bfloat16, torch.float16, torch.float32):
        if cast_magnitude(scale, narrow) == magnitude:
            return f"{text}: it was rounded to {type_name(narrow)} and stored as {type_name(dtype)}"
    if cast_magnitude(scale, dtype) is None:
        return f"{text}, which {type_name(dtype)} cannot hold"
    return f"{text}: it was installed at another scale, rescaled, or shrunk by weight decay"


def _survey(comparison: Comparison, magnitude: float, scale: float, *, given: bool) -> _Survey:
    book = comparison.book
    tokens, blocks = book.roots.shape
    changed = np.zeros(tokens, np.bool_)
    snapping = np.full(tokens, blocks)
    largest, first = 0.0, None
    for rows, found, expected in comparison.chunks(magnitude, "Measuring the differences"):
        differs = found != expected
        moved = differs.any(dim=1)
        if not moved.any():
            continue
        if first is None:
            row, column = differs.nonzero()[0].tolist()
            values = found[row, column].item(), expected[row, column].item()
            first = (rows.start + row, column // 8, *values)
        found, expected = found[moved].double(), expected[moved].double()
        largest = max(largest, (found - expected).abs_().max().item())
        changed[rows] = moved.numpy()
        snapping[rows][changed[rows]] = snapping_blocks(found.numpy(), expected.numpy()).sum(axis=1)
    assert first is not None
    token, block, value, expected_value = first
    drift = Drift(
        scale=scale,
        rows=tokens,
        rows_changed=int(changed.sum()),
        rows_snapping=int((snapping == blocks).sum()),
        largest_change=largest,
        first_token=token,
        first_block=block,
        movement=_movement(comparison, magnitude / 2 if given else None),
    )
    digits = 17 if comparison.embedding.dtype == torch.float64 else 9
    where = f"token {token}, block {block} has {value:.{digits}g} for {expected_value:.{digits}g}"
    return _Survey(drift, changed, float(snapping.mean()) / blocks, where)


def _movement(comparison: Comparison, scale: float | None) -> Movement | None:
    book, matrix, texts = comparison.book, comparison.embedding.as_matrix(), None
    # The difference must be reported even if the codebook's files have gone, or pyarrow has.
    with suppress(InputError, ImportError):
        texts = load_token_texts(book.source) if book.source else None
    with suppress(InputError):
        return from_table(book.roots, matrix, scale, texts, comparison.padding_row)
    return None


def _cause(comparison: Comparison, survey: _Survey, magnitude: float) -> tuple[str, str | None]:
    """The likeliest story and, if the embedding is another table, that table's digest."""
    drift, padding_row = survey.drift, comparison.padding_row
    token = drift.first_token
    if drift.rows_changed == 1 and token == padding_row:
        return f"is not zero in padding row {token}", None
    if drift.rows_changed == 1 and not comparison.embedding[token : token + 1].any():
        return (
            f"has zeros in row {token}: if that is the padding row, declare it with "
            f"--padding-row {token} (padding_row={token} in Python)"
        ), None
    if comparison.holds_table(-magnitude):
        return "holds the table with every sign flipped: the scale must be positive", None

    roots = _exact_roots(comparison, magnitude)
    if roots is not None and _is_reordering(roots, comparison, survey.changed):
        return (
            "holds the table's rows in another order: check the tokenizer's ids and the "
            "reserved tokens"
        ), None
    if roots is not None and drift.rows_changed > 1:
        story = "holds another table of roots: a control arm's, or another seed's or recipe's"
        if padding_row is not None and padding_row < len(roots):
            return story, None
        digest = _table_digest(roots)
        return f"{story}, with table_sha256 {digest}", digest
    # A shift larger than the table itself leaves no more blocks snapping than chance would.
    likeness = drift.movement.mean_cosine_without_shift if drift.movement else 0
    chance = max(_UNRELATED_COSINE, 4 / comparison.book.table.size**0.5)
    if survey.block_snap_share < _UNRELATED_SNAP_SHARE and likeness < chance:
        return (
            "is unrelated to the table: it was never installed, was re-initialised, has trained "
            "beyond recognition, or comes from another checkpoint"
        ), None
    return "has moved from the table: an optimizer step or an edit changed it", None


def _exact_roots(comparison: Comparison, magnitude: float) -> Roots | None:
    """The embedding as root numbers, if every block is exactly a scaled root."""
    roots = np.empty_like(comparison.book.roots)
    padding_row = comparison.padding_row
    for rows, found, _ in comparison.chunks(magnitude, "Reading the roots"):
        roots[rows] = nearest_roots(found.double().numpy())
        exact = (found == scaled(table_from_roots(roots[rows]), magnitude, found.dtype)).all(dim=1)
        if padding_row is not None and rows.start <= padding_row < rows.stop:
            exact[padding_row - rows.start] = True
            roots[padding_row] = comparison.book.roots[padding_row]
        if not exact.all():
            return None
    return roots


def _is_reordering(roots: Roots, comparison: Comparison, changed: NDArray[np.bool_]) -> bool:
    row_type = np.dtype((np.void, roots.shape[1]))
    found, expected = (
        np.sort(table[changed].view(row_type), axis=0) for table in (roots, comparison.book.roots)
    )
    return bool((found == expected).all() and (roots != comparison.book.roots).any())


def _table_digest(roots: Roots) -> str:
    digest = Int32Digest()
    for rows in row_chunks(len(roots), 8 * roots.shape[1], "Hashing the other table"):
        digest.update(table_from_roots(roots[rows]))
    return digest.hexdigest()

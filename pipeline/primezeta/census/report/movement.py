"""A matrix's movement as text, the same for `diff`, `census` and a failed `verify`."""

from collections.abc import Iterator

from primezeta.census.movement import CheckpointDiff, Movement, Side
from primezeta.census.report.findings import token_name

# Less than this share of the values' size is what rounding to float32 leaves.
_ROUNDING = 1e-7


def movement_lines(movement: Movement, most_tokens: int | None = None) -> Iterator[str]:
    """Indented `name: figure` lines. Sizes are root mean squares."""
    estimated = " (an estimate)" if movement.start_estimated else ""
    yield f"  movement: {movement.total:g}, in values of size {movement.start:g}{estimated}"
    yield f"    shift that all rows share: {movement.shift:g}"
    if movement.start_estimated:
        yield "    change of scale: unknown without the scale at the start"
    else:
        yield f"    change of scale: × {movement.scale_factor:.7g}"
    share = (movement.remainder / movement.total) ** 2 if movement.total else 0
    yield f"    left without those: {movement.remainder:g}, {share:.1%} of the squared movement"
    yield (
        f"  mean cosine with the start: {movement.mean_cosine:.3f}, and "
        f"{movement.mean_cosine_without_shift:.3f} without the shift"
    )
    if (snapping := movement.rows_snapping_without_shift) is not None:
        yield f"  rows that snap to their roots without the shift: {snapping} of {movement.rows}"
    noise = _ROUNDING * movement.start
    if moved := [each for each in movement.moved_most[:most_tokens] if each.remainder > noise]:
        yield "  tokens that moved most, shift and scale aside:"
    for each in moved:
        yield f"    {token_name(each.token)}: {each.remainder:g}, at cosine {each.cosine:.3f}"


def diff_lines(diff: CheckpointDiff, default_scale: float | None) -> Iterator[str]:
    movement = diff.movement
    yield f"before: {_described(diff.before)}"
    yield f"after:  {_described(diff.after)}"
    if diff.before.shape != diff.after.shape:
        yield f"Only the first {movement.rows} rows, which both have, are compared."
    if diff.padding_row is not None:
        yield f"Row {diff.padding_row} is all zero, and is taken to be the padding row."
    yield ""
    if movement.rows_changed:
        yield f"  rows changed: {movement.rows_changed} of {movement.rows}"
        yield from movement_lines(movement)
    elif diff.before.table_sha256:
        yield f"Every row is exactly the table's, in values of size {movement.start:g}."
    else:
        yield "The rows are identical."
    if movement.start_estimated:
        yield from ("", "To see a change of scale, give the one that was installed as --scale.")
        yield f"A table is installed at book.scale, {default_scale}, unless you chose another."


def _described(side: Side) -> str:
    if side.table_sha256:
        return f"{side.source}: {side.name}"
    commit = f" at {side.commit[:10]}" if side.commit else ""
    return f"{side.source}{commit}: {side.name}, {side.dtype} {list(side.shape)}"

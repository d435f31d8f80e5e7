"""The finished codebook: table, census and manifest, written only if no digest has drifted."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from primezeta.assign.roots import Int32Digest, Roots, table_from_roots
from primezeta.census.counts import take_census
from primezeta.errors import DamagedFileError, InputError, VerificationError
from primezeta.recipe import Recipe
from primezeta.store.codebook import Codebook
from primezeta.store.layout import CHECKSUMS
from primezeta.store.manifest import read_manifest
from primezeta.store.pins import check_pin, pins_for
from primezeta.store.writer import write_codebook
from primezeta.workflow.jobs.inputs import stored_ordinates
from primezeta.workflow.jobs.per_token import PHASE_COLUMNS, SPINOR_COLUMNS, side_by_side
from primezeta.workflow.seals import seal
from primezeta.workflow.stage_files import read_groups, read_stage
from primezeta.workflow.stamps import stage_stamp, table_stamp

if TYPE_CHECKING:
    from primezeta.text.tokenizer import TokenMap


def from_phases(
    recipe: Recipe,
    primes: Path,
    ordinates: Path,
    phases: list[Path],
    spinors: list[Path],
    placement: list[Path],
    quota: Path,
    roots: Path,
    manifest: Path,
    threads: int,
    pins: Path | None = None,
    tokenizer: str | None = None,
    revision: str | None = None,
) -> None:
    tokens = _token_map(recipe, tokenizer, revision)
    final = _roots(recipe, [roots])
    book = Codebook(recipe, final, table_from_roots(final), stored_ordinates(ordinates, recipe))
    with ThreadPoolExecutor(threads) as pool:
        spinor_digest = pool.submit(_digest, recipe, spinors, SPINOR_COLUMNS)
        census = pool.submit(
            lambda: take_census(
                book,
                placement=_roots(recipe, placement),
                after_quota=_roots(recipe, [quota]),
                texts=None if tokens is None else tokens.texts,
            )
        )
        phase_digest = pool.submit(_digest, recipe, phases, PHASE_COLUMNS)
    _refuse_drift(book, manifest.parent, pins, phase_digest.result(), spinor_digest.result())
    write_codebook(
        manifest.parent,
        book,
        census.result().to_json(),
        primes=read_stage([primes], stage_stamp(recipe), "prime")[0],
        phases_sha256=phase_digest.result(),
        spinors_sha256=spinor_digest.result(),
        tokenizer=tokens,
    )
    seal(manifest.with_name(CHECKSUMS), table_stamp(recipe))


def from_draw(
    recipe: Recipe,
    roots: Path,
    manifest: Path,
    pins: Path | None = None,
    tokenizer: str | None = None,
    revision: str | None = None,
) -> None:
    tokens = _token_map(recipe, tokenizer, revision)
    drawn = _roots(recipe, [roots])
    book = Codebook(recipe, drawn, table_from_roots(drawn))
    _refuse_drift(book, manifest.parent, pins)
    census = take_census(book, texts=None if tokens is None else tokens.texts)
    write_codebook(manifest.parent, book, census.to_json(), tokenizer=tokens)
    seal(manifest.with_name(CHECKSUMS), table_stamp(recipe))


def _refuse_drift(book: Codebook, folder: Path, pins: Path | None, *stage_digests: str) -> None:
    if pins := pins_for(folder, pins):
        check_pin(pins, book.recipe, book.digest, *stage_digests)
    try:
        earlier = read_manifest(folder).table_sha256
    except DamagedFileError:
        return
    if earlier != book.digest:
        raise VerificationError(
            f"{folder} holds the table {earlier}, but its recipe now gives {book.digest}. "
            "The folder is unchanged: delete it to build the new table"
        )


def _roots(recipe: Recipe, paths: Sequence[Path]) -> Roots:
    return read_stage(paths, stage_stamp(recipe), "roots")[0]


def _digest(recipe: Recipe, paths: Sequence[Path], columns: Sequence[str]) -> str:
    digest = Int32Digest()
    for group in read_groups(paths, stage_stamp(recipe), columns):
        digest.update(side_by_side(group, columns))
    return digest.hexdigest()


def _token_map(recipe: Recipe, source: str | None, revision: str | None) -> "TokenMap | None":
    if source is None:
        return None
    from primezeta.text.tokenizer import read_tokenizer

    tokens = read_tokenizer(source, revision).resized(recipe.vocabulary)
    if tokens.sha256 != recipe.tokenizer_sha256:
        raise InputError(f"the tokenizer {source} changed while the build was running")
    return tokens

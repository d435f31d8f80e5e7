"""Write a codebook's folder."""

from contextlib import ExitStack
from pathlib import Path

from primezeta.errors import InputError
from primezeta.files.atomic import atomic_path
from primezeta.files.checksums import sha256_file
from primezeta.sources.zeta.ordinates import format_ordinates
from primezeta.store.codebook import Codebook
from primezeta.store.layout import CENSUS, CHECKSUMS, MANIFEST, ORDINATES, PARQUET, TENSORS
from primezeta.store.manifest import FileRecord, Manifest, TokenizerRecord, ordinate_origin
from primezeta.store.parquet import Primes, write_parquet
from primezeta.store.tensors import write_tensors
from primezeta.text.tokenizer import TokenMap


def write_codebook(
    folder: str | Path,
    book: Codebook,
    census_json: str,
    *,
    primes: Primes | None = None,
    phases_sha256: str | None = None,
    spinors_sha256: str | None = None,
    tokenizer: TokenMap | None = None,
) -> None:
    """Write the tables, ordinates, census, manifest and SHA256SUMS.

    Nothing in the folder changes until every file is complete. SHA256SUMS appears last.
    """
    folder, recipe = Path(folder), book.recipe
    tokenizer = None if tokenizer is None else _by_row(book, tokenizer)
    texts = None if tokenizer is None else tokenizer.texts
    names = sorted([TENSORS, PARQUET, CENSUS, *([ORDINATES] if recipe.has_phases else [])])
    with ExitStack() as renames:
        # The stack unwinds backwards, so the first file entered is the last renamed.
        partial = {
            name: renames.enter_context(atomic_path(folder / name))
            for name in (CHECKSUMS, MANIFEST, *names)
        }
        write_tensors(partial[TENSORS], book)
        write_parquet(partial[PARQUET], book, primes, texts)
        partial[CENSUS].write_bytes(census_json.encode())
        if recipe.has_phases:
            partial[ORDINATES].write_bytes(format_ordinates(book.ordinates).encode())
        manifest = Manifest(
            format_version=1,
            recipe=recipe,
            table_sha256=book.digest,
            phases_sha256=phases_sha256,
            spinors_sha256=spinors_sha256,
            ordinates=ordinate_origin(recipe),
            tokenizer=None if tokenizer is None else _tokenizer_record(tokenizer),
            files={name: _file_record(partial[name]) for name in names},
        )
        partial[MANIFEST].write_bytes(manifest.to_json().encode())
        partial[CHECKSUMS].write_bytes(manifest.checksums().encode())


def _file_record(path: Path) -> FileRecord:
    return FileRecord(sha256=sha256_file(path), bytes=path.stat().st_size)


def _tokenizer_record(tokenizer: TokenMap) -> TokenizerRecord:
    # Only a Hugging Face name has a commit. A local path would make builds differ.
    name = tokenizer.source if tokenizer.commit else None
    return TokenizerRecord(name=name, commit=tokenizer.commit, tokens=tokenizer.tokens)


def _by_row(book: Codebook, tokenizer: TokenMap) -> TokenMap:
    tokens = tokenizer.resized(book.recipe.vocabulary)
    if tokens.sha256 != book.recipe.tokenizer_sha256:
        raise InputError(f"the recipe was not made for the tokenizer {tokenizer.source}")
    return tokens

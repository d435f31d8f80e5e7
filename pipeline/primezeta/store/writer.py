"""Write a codebook's folder."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from primezeta._util.atomic import atomic_path
from primezeta._util.file_checks import sha256_file
from primezeta._util.threads import available_cores
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.token_map import TokenMap
from primezeta.store.layout import CENSUS, CHECKSUMS, MANIFEST, ORDINATES, PARQUET, TENSORS
from primezeta.store.manifest import FileRecord, Manifest, TokenizerRecord, ordinate_origin
from primezeta.tables.rows import PER_TOKEN_VALUES, Rows, channels_of, stage_digest
from primezeta.tables.sources.zeta.channels import Channels
from primezeta.tables.sources.zeta.ordinates import format_ordinates
from primezeta.tables.stored_recipe import format_of


def write_codebook(
    folder: str | Path,
    book: Rows,
    *,
    tokenizer: TokenMap | None = None,
    digest_stage: Callable[[Channels, str], str] = stage_digest,
    approve: Callable[[Manifest], object] | None = None,
    threads: int | None = None,
) -> None:
    """Write the tables, ordinates, census, manifest and SHA256SUMS.

    Nothing in the folder changes until every file is complete and `approve` has seen the
    manifest without raising. SHA256SUMS appears last.
    """
    from primezeta.census.counts import take_census
    from primezeta.store.parquet import write_parquet

    folder, recipe = Path(folder), book.recipe
    texts = labels = None
    if tokenizer:
        tokens = tokenizer.resized(recipe.vocabulary)
        if tokens.sha256 != recipe.tokenizer_sha256:
            raise InputError(f"the recipe was not made for the tokenizer {tokens.source}")
        # Only a Hugging Face name has a commit. A local path would make builds differ.
        texts, name = tokens.texts, tokens.source if tokens.commit else None
        labels = TokenizerRecord(name=name, commit=tokens.commit, tokens=tokens.tokens)
    channels = channels_of(recipe, book.ordinates, book.order) if recipe.has_phases else None
    primes, ordinates = channels.primes if channels else None, format_ordinates(book.ordinates)
    writers: dict[str, Callable[[Path], object]] = {
        PARQUET: lambda path: write_parquet(path, book, primes, texts),
        CENSUS: lambda path: path.write_bytes(take_census(book, texts).to_json().encode()),
        TENSORS: lambda path: _write_tensors(path, book),
    }
    if ordinates:
        writers[ORDINATES] = lambda path: path.write_bytes(ordinates.encode())

    def write(name: str) -> FileRecord:
        writers[name](partial[name])
        return FileRecord(sha256=sha256_file(partial[name]), bytes=partial[name].stat().st_size)

    with ExitStack() as stack:
        # The stack unwinds backwards, so the first file entered is the last renamed.
        names = (CHECKSUMS, MANIFEST, *writers)
        partial = {name: stack.enter_context(atomic_path(folder / name)) for name in names}
        pool = stack.enter_context(ThreadPoolExecutor(threads or available_cores()))
        files = {name: pool.submit(write, name) for name in writers}
        stages = {s: pool.submit(digest_stage, channels, s) for s in PER_TOKEN_VALUES if channels}
        records = {name: files[name].result() for name in sorted(files)}
        manifest = Manifest(
            format_version=format_of(recipe),
            recipe=recipe,
            table_sha256=book.digest,
            phases_sha256=stages["phases"].result() if stages else None,
            spinors_sha256=stages["spinors"].result() if stages else None,
            ordinates=ordinate_origin(recipe),
            tokenizer=labels,
            files=records,
        )
        if approve:
            approve(manifest)
        for name, content in manifest.index_files().items():
            partial[name].write_bytes(content)


def _write_tensors(path: Path, book: Rows) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays = {"table": book.table} | ({} if book.roots is None else {"roots": book.roots})
    try:
        # safetensors writes an array's memory as it lies, whatever its strides.
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)
    except SafetensorError as error:
        raise OSError(str(error)) from None

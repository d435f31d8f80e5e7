"""From files that match their checksums to a `Codebook` that agrees with its manifest."""

import re

from pydantic import BaseModel, StrictInt

from primezeta._util.checksums import parse_json_object
from primezeta._util.validation import validating
from primezeta.census.model import Census
from primezeta.errors import DamagedFileError
from primezeta.inputs.tokenizer.token_map import fingerprint
from primezeta.store.codebook import Codebook
from primezeta.store.contents import Contents
from primezeta.store.invariants import check_counts, check_digest, check_roots
from primezeta.store.layout import CENSUS, MANIFEST, ORDINATES, PARQUET, TENSORS
from primezeta.store.tensors import view_tensors
from primezeta.tables.limits import MAX_ORDINATE
from primezeta.tables.rows import Rows
from primezeta.tables.sources.zeta.ordinates import format_ordinates, pinned_ordinates

_ORDINATE_LINE = re.compile(r"^(\d{1,9}) (\d{1,8}\.\d{9})$", re.MULTILINE | re.ASCII)


class DeclaredCounts(BaseModel):
    """The figures of census.json that loading recounts."""

    distinct_vectors: StrictInt
    cell_collision_pairs: StrictInt
    min_cell: StrictInt
    max_cell: StrictInt


def decode_codebook(contents: Contents) -> Codebook:
    """Needs the bytes of table.safetensors, census.json and ordinates.txt."""
    manifest, location = contents.manifest, contents.location
    book = Codebook(**vars(stored_rows(contents)), source=str(location))
    check_roots(book.roots, book.table, location / TENSORS)
    check_digest(book, manifest.table_sha256, location / MANIFEST)
    check_counts(book, declared_counts(contents).model_dump(), location / CENSUS)
    return book


def stored_rows(contents: Contents) -> Rows:
    """The arrays as the files hold them, without a look at their values."""
    recipe = contents.manifest.recipe
    roots, table = view_tensors(contents.files[TENSORS], recipe, contents.location / TENSORS)
    return Rows(recipe, roots, table, _ordinates(contents))


def declared_counts(contents: Contents) -> DeclaredCounts:
    shown = contents.location / CENSUS
    fields = parse_json_object(bytes(contents.files[CENSUS]), shown)
    if fields.get("table_sha256") != contents.manifest.table_sha256:
        raise DamagedFileError(f"{shown} is not the census of this table: its table_sha256 differs")
    with validating(shown):
        return DeclaredCounts.model_validate(fields)


def stored_census(contents: Contents) -> Census:
    shown = contents.location / CENSUS
    with validating(shown):
        return Census.model_validate(parse_json_object(bytes(contents.files[CENSUS]), shown))


def _ordinates(contents: Contents) -> dict[int, str]:
    if contents.manifest.ordinates is None:
        return {}
    shown, numbers = contents.location / ORDINATES, contents.manifest.recipe.zero_numbers
    # We wrote this file, so it is held to our spelling, which is also far quicker to read.
    text = str(contents.files[ORDINATES], "ascii", "replace")
    ordinates = {int(number): value for number, value in _ORDINATE_LINE.findall(text)}
    if list(ordinates) != list(numbers) or format_ordinates(ordinates) != text:
        raise DamagedFileError(
            f"{shown} does not list the recipe's zeros, numbers {numbers[0]} to {numbers[-1]} "
            f"in steps of {numbers.step}, each with its ordinate to 9 decimals"
        )
    if max(map(float, ordinates.values())) > MAX_ORDINATE:
        raise DamagedFileError(f"{shown} has an ordinate over the limit of {MAX_ORDINATE:,}")
    if contents.manifest.ordinates == "certified":
        pinned = pinned_ordinates()
        for number, ordinate in ordinates.items():
            if number <= len(pinned) and ordinate != pinned[number - 1]:
                raise DamagedFileError(
                    f"{shown} has {ordinate} for zero {number}, which is {pinned[number - 1]}"
                )
    return ordinates


def decode_texts(contents: Contents) -> list[str | None] | None:
    """The token text by id, held to the recipe's fingerprint. Needs the bytes of table.parquet."""
    from primezeta.store.parquet import read_texts

    recipe, shown = contents.manifest.recipe, contents.location / PARQUET
    texts = read_texts(contents.files[PARQUET], recipe.vocabulary, recipe.blocks, shown)
    if contents.manifest.tokenizer is None and texts.count(None) == len(texts):
        return None
    if fingerprint(texts) != recipe.tokenizer_sha256:
        raise DamagedFileError(f"the token text in {shown} is not that of the recipe's tokenizer")
    return texts

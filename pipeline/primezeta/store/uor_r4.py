"""The JSON table file that the `pinned_table_v1` loader of the uor-r4 project reads."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StrictInt, model_validator

from primezeta._util.file_checks import parse_json_object, read_limited
from primezeta._util.validation import Sha256, StoredModel, validating
from primezeta.errors import CodebookWarning, DamagedFileError, InputError
from primezeta.store.checks import check_declared, check_roots, checked_counts
from primezeta.store.layout import UOR_R4_SCHEMA
from primezeta.tables.assign.aliases import count_distinct_rows
from primezeta.tables.assign.roots import ROOTS
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Rows

_MAX_FILE_BYTES = 2**25
_MODE = re.compile(
    r"(?P<label>.{1,40}?)(?P<suffix>(?:_z(?P<first_zero>\d{1,9}))?(?:_s(?P<zero_stride>\d{1,9}))?"
    r"(?P<ordinates>_o[0-9a-f]{10})?(?:_r(?P<reserve>\d{1,4}(?:-\d{1,4}){0,3})|"
    r"(?P<reserve_hash>_rx[0-9a-f]{10}))?(?:_t(?P<tokenizer>[0-9a-f]{10}))?"
    r"(?:_f(?P<fallback>[a-z0-9.-]{1,50}))?(?:_p(?P<order>[a-z]{1,9})-v1)?(?:_[ce][0-9a-f]{10})?)",
    re.ASCII,
)


class _Spec(StoredModel):
    """The ranges are those of uor-r4's loader."""

    vocabulary: StrictInt = Field(ge=2, le=8192)
    blocks: StrictInt = Field(ge=2, le=16)
    context: StrictInt = Field(ge=1, le=243)
    kept_cells: StrictInt = Field(ge=1, le=16)

    @model_validator(mode="after")
    def _has_enough_tokens(self) -> Self:
        if self.kept_cells > self.vocabulary:
            raise ValueError(f"kept_cells should be at most the vocabulary, {self.vocabulary}")
        return self


class _TableFile(StoredModel):
    """The fields in the order that uor-r4 writes them, which its file hashes depend on."""

    format: Literal["uor-r4.codebook-table/1"] = Field(alias="schema")
    spec: _Spec
    mode: str
    table: Annotated[list[Annotated[StrictInt, Field(ge=-128, le=127)]], Field(fail_fast=True)]
    table_sha256: Sha256
    distinct_vectors: StrictInt


@dataclass(frozen=True)
class _AbbreviatedRecipe(Recipe):
    """A recipe read from a `mode` that has only ten digits of one of its fingerprints."""

    written_suffix: str = ""
    tokenizer_prefix: str | None = None
    is_rebuildable: bool = True

    @property
    def suffix(self) -> str:
        return self.written_suffix

    def __str__(self) -> str:
        return f"{super().__str__()}, abbreviated as {self.label}{self.suffix}"


def recorded_tokenizer(recipe: Recipe) -> str | None:
    """As much of the tokenizer's fingerprint as the recipe has."""
    if isinstance(recipe, _AbbreviatedRecipe):
        return recipe.tokenizer_prefix
    return recipe.tokenizer_sha256


def check_rebuildable(recipe: Recipe, shown: Path) -> None:
    if isinstance(recipe, _AbbreviatedRecipe) and not recipe.is_rebuildable:
        raise InputError(
            f"{shown} does not hold its whole recipe, so it cannot be rebuilt: "
            "rebuild the folder that it was exported from"
        )


def uor_r4_text(book: Rows, context: int = 192, kept_cells: int | None = None) -> str:
    recipe = book.recipe
    if book.roots is None:
        raise InputError(
            f"cannot export {recipe.arm}: uor-r4 takes only tables whose blocks are its 16 roots, "
            "such as context and prime_zeta"
        )
    spec = {"vocabulary": recipe.vocabulary, "blocks": recipe.blocks, "context": context}
    spec["kept_cells"] = min(8, recipe.vocabulary) if kept_cells is None else kept_cells
    with validating("cannot export within uor-r4's limits"):
        return _TableFile(
            schema=UOR_R4_SCHEMA,
            spec=_Spec(**spec),
            mode=recipe.label + recipe.suffix,
            table=book.table.ravel().tolist(),
            table_sha256=book.digest,
            distinct_vectors=count_distinct_rows(book.roots),
        ).model_dump_json(by_alias=True)


def read_uor_r4(path: Path) -> Rows:
    """Read a table file with the checks of uor-r4's own loader, and those of any codebook."""
    fields = parse_json_object(read_limited(path, _MAX_FILE_BYTES), path)
    if "schema" not in fields:
        raise InputError(f"{path} is not a codebook: it is JSON, but not a uor-r4 table file")
    with validating(path):
        document = _TableFile.model_validate(fields)
    spec = document.spec
    if len(document.table) != 8 * spec.blocks * spec.vocabulary:
        raise DamagedFileError(
            f"{path} has {len(document.table):,} table values, but {spec.vocabulary:,} tokens of "
            f"{spec.blocks} blocks need {8 * spec.blocks * spec.vocabulary:,}"
        )
    table = np.array(document.table, np.int8).reshape(spec.vocabulary, -1)
    matches = table.view(np.uint64)[..., None] == ROOTS.view(np.uint64).ravel()
    roots = matches.argmax(axis=-1).astype(np.uint8)
    check_roots(roots, table, path)
    book = Rows(_recipe(document, path), roots, table)
    counted = checked_counts(book, path)
    check_declared({name: counted[name] for name in counted if name in fields}, fields, path)
    return book


def _recipe(document: _TableFile, path: Path) -> Recipe:
    mode = _MODE.fullmatch(document.mode)
    try:
        if mode is None:
            raise InputError("it is not an arm's label")
        recipe = Recipe(
            document.spec.vocabulary,
            document.spec.blocks,
            mode["label"],
            int(mode["first_zero"] or 1),
            int(mode["zero_stride"] or 1),
            tuple(map(int, mode["reserve"].split("-"))) if mode["reserve"] else (),
            order=mode["order"] or "id",
            fallback=mode["fallback"] and mode["fallback"].replace("-", "_"),
        )
        if not recipe.has_roots:
            raise InputError("that arm has no roots")
    except InputError as error:
        raise InputError(f"{path} has the mode {document.mode[:100]!r}: {error}") from None
    lacks_values = bool(mode["ordinates"] or mode["reserve_hash"] or recipe.takes)
    if lacks_values:
        warnings.warn(
            f"{path} holds only a fingerprint of its ordinates, reserved ids or data, so its "
            "recipe is incomplete: the folder that it was exported from has all of it",
            CodebookWarning,
            stacklevel=2,
        )
    elif not mode["tokenizer"]:
        return recipe
    return _AbbreviatedRecipe(
        **vars(recipe),
        written_suffix=mode["suffix"],
        tokenizer_prefix=mode["tokenizer"],
        is_rebuildable=not lacks_values,
    )

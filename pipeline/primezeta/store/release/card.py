"""The README.md of a release: what the table is, and how to load it."""

import re
from collections.abc import Container

from primezeta._util.terminal import printable
from primezeta.store.decoding import DeclaredCounts
from primezeta.store.manifest import Manifest
from primezeta.tables.recipe import DIGEST_FIELDS

_ORDINATES = {
    "certified": "certified zeta zeros",
    "user": "the builder's own, not certified to be zeta zeros",
}
_ORIGINS = {
    None: "No benefit of zeta phases over a random table with distinct rows has been shown.",
    "corpus": (
        "It was made from a corpus, through its counts of adjacent pairs of tokens. This release "
        "holds neither the text nor the counts, only their digest. The rows do reflect them."
    ),
    "vectors": (
        "It was made from a matrix of vectors, and its rows reflect them. This release holds only "
        "the matrix's digest."
    ),
}
_REBUILT = "The table was also computed again from its recipe, with the same result."
_NOT_REBUILT = "The table was not computed again from its recipe, as its data was not at hand."
_MOST_RESERVED_SHOWN = 16

_CARD = """\
# {title}

A starting token-embedding table for a language model: {rows:,} rows of width {width}.
A row is {blocks} roots of E8 side by side, so every value is -2, 0 or 2.
{arm}

{origin}
The roots, cells and passes come from the uor-r4 project (UOR Foundation);
primezeta built these files.

| | |
|---|---|
{facts}

## Load it

`load` and `verify` take the archive as it is, or this folder once it is unpacked.

```python
import primezeta
from primezeta.torch import initialize
from primezeta.torch import verify_model

book = primezeta.load(
    "release.tar.gz",
    expect="{digest}",
)
initialize(model, book, scale=0.02)
verify_model(model, book, scale=0.02)
```

Without primezeta, `safetensors.numpy.load_file("table.safetensors")["table"]` is the table as int8.

## Check it

Before packing, the files' hashes, the digest, the roots and the counts of rows and cells
were checked. {checked}

```sh
sha256sum -c SHA256SUMS  # in this folder: the files are intact
primezeta verify release.tar.gz --rebuild{data_flag}  # its recipe gives this table
```

Whoever can change the table can change this card. Take the digest that you expect from a source
that you trust.

## Files

| File | Content |
|---|---|
| `table.safetensors` | `table`, int8 [{rows}, {width}], and `roots`, uint8 [{rows}, {blocks}] |
| `table.parquet` | one row a token: id, prime, cell, roots, vector and text |
{ordinates_row}\
| `census.json` | counts of aliases, cells and distances between rows |
| `manifest.json` | the recipe, the digests and each file's hash |
| `schemas/` | descriptions of the manifest, the census and the Parquet columns |
"""


def card_text(manifest: Manifest, counts: DeclaredCounts, checks: Container[str]) -> str:
    recipe = manifest.recipe
    return _CARD.format(
        title=recipe.key,
        rows=recipe.vocabulary,
        width=recipe.width,
        blocks=recipe.blocks,
        arm=recipe.parsed_arm.definition.summary,
        facts="\n".join(f"| {name} | {fact} |" for name, fact in _facts(manifest, counts).items()),
        digest=manifest.table_sha256,
        ordinates_row="| `ordinates.txt` | the ordinates used, by zero number |\n"
        * bool(manifest.ordinates),
        origin=_ORIGINS[recipe.needs],
        checked=_REBUILT if "rebuild" in checks else _NOT_REBUILT,
        data_flag=_data_flags(manifest),
    )


def _data_flags(manifest: Manifest) -> str:
    needs, tokenizer = manifest.recipe.needs, manifest.tokenizer
    is_local = needs == "corpus" and tokenizer is not None and tokenizer.name is None
    return f" --{needs} PATH{' --tokenizer PATH' * is_local}" if needs else ""


def _facts(manifest: Manifest, counts: DeclaredCounts) -> dict[str, str]:
    recipe = manifest.recipe
    facts = {"`table_sha256`": _code(manifest.table_sha256), "Arm": _code(recipe.arm)}
    if recipe.needs:
        facts[f"Made from the {recipe.needs} with `{DIGEST_FIELDS[recipe.needs]}`"] = _code(
            recipe.data_sha256
        )
    if recipe.order != "id":
        facts["Order"] = _code(recipe.order)
    if recipe.fallback:
        facts["Fallback"] = _code(recipe.fallback)
    if manifest.ordinates:
        facts["Zeros"] = f"`first_zero` {recipe.first_zero}, `zero_stride` {recipe.zero_stride}"
        facts["Ordinates"] = _ORDINATES[manifest.ordinates]
    if recipe.reserve:
        more = len(recipe.reserve) - _MOST_RESERVED_SHOWN
        listed = ", ".join(map(str, recipe.reserve[:_MOST_RESERVED_SHOWN]))
        facts["Reserved ids"] = listed + (f" and {more:,} more" if more > 0 else "")
    if (tokenizer := manifest.tokenizer) and tokenizer.name:
        facts["Tokenizer"] = f"{_code(tokenizer.name)} at commit {_code(tokenizer.commit)}"
    if recipe.tokenizer_sha256:
        facts["Tokenizer fingerprint"] = _code(recipe.tokenizer_sha256)
    facts["Distinct rows"] = f"{counts.distinct_vectors:,} of {recipe.vocabulary:,}"
    facts["Tokens in each of the 256 cells"] = f"{counts.min_cell:,} to {counts.max_cell:,}"
    return facts


def _code(text: object) -> str:
    """A Markdown code span that nothing in `text` can end, nor the table cell that it is in."""
    return "`" + re.sub(r"[`|]", lambda mark: f"\\x{ord(mark[0]):x}", printable(text)) + "`"

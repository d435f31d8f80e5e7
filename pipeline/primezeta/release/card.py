"""The README.md of a release: what the table is, and how to load it."""

import re

from primezeta.store.decoding import DeclaredCounts
from primezeta.store.manifest import Manifest
from primezeta.terminal import printable

_ORDINATES = {
    "certified": "certified zeta zeros",
    "user": "the builder's own, not certified to be zeta zeros",
}
_MOST_RESERVED_SHOWN = 16

_CARD = """\
# {title}

A starting token-embedding table for a language model: {rows:,} rows of width {width}.
A row is {blocks} roots of E8 side by side, so every value is -2, 0 or 2.
{arm}

No benefit of zeta phases over a random table with distinct rows has been shown.
The construction comes from the uor-r4 project (UOR Foundation); primezeta built these files.

| | |
|---|---|
{facts}

## Load it

`load` and `verify` take the archive as it is, or this folder once it is unpacked.

```python
import primezeta
from primezeta.torch import initialize, verify_model

book = primezeta.load(
    "release.tar.gz",
    expect="{digest}",
)
initialize(model, book, scale=0.02)
verify_model(model, book, scale=0.02)
```

Without primezeta, `safetensors.numpy.load_file("table.safetensors")["table"]` is the table as int8.

## Check it

```sh
sha256sum -c SHA256SUMS                    # in this folder: the files are intact
primezeta verify release.tar.gz --rebuild  # the table is the one that its recipe gives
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


def card_text(manifest: Manifest, counts: DeclaredCounts) -> str:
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
        * recipe.has_phases,
    )


def _facts(manifest: Manifest, counts: DeclaredCounts) -> dict[str, str]:
    recipe = manifest.recipe
    facts = {"`table_sha256`": _code(manifest.table_sha256), "Arm": _code(recipe.arm)}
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

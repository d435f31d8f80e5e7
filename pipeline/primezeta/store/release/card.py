"""The README.md of a release: what the table is, and how to load it."""

import re
from collections.abc import Container

from primezeta._util.terminal import printable
from primezeta.census.model import Census
from primezeta.store.manifest import Manifest
from primezeta.tables.recipe import DIGEST_FIELDS

_ORDINATES = {
    "certified": "certified zeta zeros",
    "user": "the builder's own, not certified to be zeta zeros",
}
_ORIGINS = {
    "corpus": "It was made from a corpus, through its counts of pairs of tokens. This release "
    "holds neither the text nor the counts, only their digest. The rows do reflect them.",
    "vectors": "It was made from a matrix of vectors, and its rows reflect them. This release "
    "holds only the matrix's digest.",
}
_NO_DATA = "No benefit of zeta phases over a random table with distinct rows has been shown."
_REBUILT = "The table was also computed again from its recipe, with the same result."
_NOT_REBUILT = "The table was not computed again from its recipe, as its data was not at hand."
_OF_ROOTS = """A row is roots of E8 side by side, so every value is -2, 0 or 2.
The roots, cells and passes come from the uor-r4 project (UOR Foundation)."""
_WHOSE_IDS = """
If the corpus is text, add `--tokenizer`. The tokenizer that names the rows need not be the one
that made the corpus's ids: only a rebuild from text shows that it is.
"""
_MOST_RESERVED_SHOWN = 16

_CARD = """\
# {title}

A starting token-embedding table for a language model: {rows:,} rows of width {width}.
{values}
{arm}

{origin}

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

Before packing, the files' hashes, the digest and the census's main counts were checked.
{checked}

```sh
sha256sum -c SHA256SUMS  # in this folder: the files are intact
primezeta verify release.tar.gz --rebuild{data_flag}  # its recipe gives this table
```
{tokenizer_note}
Whoever can change the table can change this card. Take the digest that you expect from a source
that you trust.

## Files

| File | Content |
|---|---|
| `table.safetensors` | `table`, int8 [{rows}, {width}]{roots} |
| `table.parquet` | one row a token: its id, its text and its values |
{ordinates_row}\
| `census.json` | how many rows are shared, and how near rows lie |
| `manifest.json` | the recipe, the digests and each file's hash |
| `schemas/` | descriptions of the manifest, the census and the Parquet columns |
"""


def card_text(manifest: Manifest, census: Census, checks: Container[str]) -> str:
    recipe = manifest.recipe
    is_of_text = "corpus" in recipe.made_from and manifest.tokenizer is not None
    return _CARD.format(
        title=recipe.key,
        rows=recipe.vocabulary,
        width=recipe.width,
        values=_OF_ROOTS if recipe.has_roots else "Every value is a whole number that fits a byte.",
        roots=f", and `roots`, uint8 [{recipe.vocabulary}, {recipe.blocks}]" * recipe.has_roots,
        arm=recipe.parsed_arm.definition.summary,
        facts="\n".join(f"| {name} | {fact} |" for name, fact in _facts(manifest, census).items()),
        digest=manifest.table_sha256,
        ordinates_row="| `ordinates.txt` | the ordinates used, by zero number |\n"
        * bool(manifest.ordinates),
        origin="\n".join(_ORIGINS[kind] for kind in recipe.made_from) or _NO_DATA,
        checked=_REBUILT if "rebuild" in checks else _NOT_REBUILT,
        data_flag="".join(f" --{kind} PATH" for kind in recipe.made_from),
        tokenizer_note=_WHOSE_IDS * is_of_text,
    )


def _facts(manifest: Manifest, census: Census) -> dict[str, str]:
    recipe = manifest.recipe
    facts = {"`table_sha256`": _code(manifest.table_sha256), "Arm": _code(recipe.arm)}
    for kind, digest in recipe.made_from.items():
        facts[f"Made from the {kind} with `{DIGEST_FIELDS[kind]}`"] = _code(digest)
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
        facts["Rows are named by"] = f"{_code(tokenizer.name)} at commit {_code(tokenizer.commit)}"
    if recipe.tokenizer_sha256:
        facts["Fingerprint of the rows' names"] = _code(recipe.tokenizer_sha256)
    facts["Distinct rows"] = f"{census.distinct_vectors:,} of {recipe.vocabulary:,}"
    if recipe.has_roots:
        facts["Tokens in each of the 256 cells"] = f"{census.min_cell:,} to {census.max_cell:,}"
    return facts


def _code(text: object) -> str:
    """A Markdown code span that nothing in `text` can end, nor the table cell that it is in."""
    return "`" + re.sub(r"[`|]", lambda mark: f"\\x{ord(mark[0]):x}", printable(text)) + "`"

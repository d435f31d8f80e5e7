"""`primezeta verify`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from primezeta._util.terminal import printable
from primezeta.cli.options import Corpus, Revision, Source, TextField, Vectors, VectorsKey
from primezeta.errors import InputError, VerificationError

if TYPE_CHECKING:
    from primezeta.store.receipt import Failure, Receipt, VerifiedTensor

_AUTHORITIES = {
    "pin": "a pin",
    "expect": "--expect",
    "rebuild": "a rebuild",
    "codebook": "only the codebook itself (--expect, --pins or --rebuild would vouch for it)",
}


def verify(
    codebook: Source,
    expect: Annotated[
        str | None, typer.Option(metavar="SHA256", help="The digest that the table must have.")
    ] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Compute the table again, from its recipe and data.")
    ] = False,
    pins: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Pinned digests. Default: pins.json two folders up, if any."
        ),
    ] = None,
    tokenizer: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|DIR|HUB_NAME", help="The tokenizer that the table must be built for."
        ),
    ] = None,
    revision: Revision = None,
    corpus: Corpus = None,
    text_field: TextField = None,
    vectors: Vectors = None,
    vectors_key: VectorsKey = None,
    checkpoint: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A weight file or folder that must hold the table."),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The tensor to check. Default: the input embedding."),
    ] = None,
    scale: Annotated[
        float | None,
        typer.Option(metavar="S", help="The scale that it must have. Default: any positive one."),
    ] = None,
    padding_row: Annotated[
        int | None, typer.Option(metavar="N", help="A row that must be zero instead.")
    ] = None,
    allow_extra_rows: Annotated[
        bool, typer.Option("--allow-extra-rows", help="Accept rows after the table's last.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the receipt, or the failure, as JSON.")
    ] = False,
) -> None:
    """Check a codebook and, if given one, that a checkpoint holds exactly its table."""
    from primezeta.api import load
    from primezeta.store.receipt import Failure, MismatchError, Receipt
    from primezeta.store.uor_r4 import recorded_tokenizer

    try:
        # An option that would be ignored must not look as if it had been checked.
        given = {"key": key, "scale": scale, "padding-row": padding_row}
        for name, value in (given | {"allow-extra-rows": allow_extra_rows or None}).items():
            if checkpoint is None and value is not None:
                raise InputError(f"--{name} needs --checkpoint")
        if checkpoint == "":
            # An unset shell variable must not come to mean the current folder.
            raise InputError("--checkpoint is empty: give a weight file or a folder")
        book = load(
            codebook,
            expect,
            rebuild=rebuild,
            pins=pins,
            corpus=corpus,
            text_field=text_field,
            vectors=vectors,
            vectors_key=vectors_key,
            tokenizer=tokenizer,
            revision=revision,
        )
        receipt = Receipt.of(book)
        if checkpoint is not None:
            from primezeta.torch import verify_checkpoint

            receipt = verify_checkpoint(
                checkpoint,
                book,
                scale,
                padding_row=padding_row,
                allow_extra_rows=allow_extra_rows,
                key=key,
            )
    except Exception as error:
        if as_json:
            failure = Failure(
                verdict="differs" if isinstance(error, VerificationError) else "unusable",
                message="\n".join(map(printable, str(error).split("\n"))),
                drift=error.drift if isinstance(error, MismatchError) else None,
            )
            print(_as_json(failure))
        raise
    # With a corpus, a tokenizer that the recipe does not record has only encoded the text.
    if tokenizer is not None and recorded_tokenizer(book.recipe):
        receipt = receipt.model_copy(update={"tokenizer_checked": True})
    print(_as_json(receipt) if as_json else _in_words(receipt))


def _as_json(record: "Receipt | Failure") -> str:
    # In ASCII, so that a tensor's name cannot carry control characters to a terminal.
    return json.dumps(record.model_dump(mode="json"), indent=2)


def _in_words(receipt: "Receipt") -> str:
    facts = {
        "recipe": str(receipt.recipe),
        "table_sha256": receipt.table_sha256,
        "checked against": ", ".join(_AUTHORITIES[name] for name in receipt.checked_against),
    }
    if receipt.tokenizer_checked:
        facts["tokenizer"] = "the one that the table was built for"
    headline = "intact: the codebook passes every check"
    if (tensor := receipt.tensor) is not None:
        headline = f"{receipt.verdict}: {tensor.name} holds the table at scale {tensor.scale}"
        facts |= _tensor_facts(tensor)
        counters = ", ".join(f"{name} = {n}" for name, n in receipt.step_counters.items())
        facts["step counters"] = counters or "none found"
        if any(receipt.step_counters.values()):
            facts["note"] = "this is not step 0; a table that does not train passes at any step"
        if receipt.verdict == "matches up to scale":
            facts["scale"] = "not checked: without --scale, a step of weight decay alone passes"
    lines = [headline, *(f"  {name:<16} {fact}" for name, fact in facts.items())]
    return "\n".join(map(printable, lines))


def _tensor_facts(tensor: "VerifiedTensor") -> dict[str, str]:
    form = "" if tensor.form == "dense" else f", stored as {tensor.form}"
    facts = {
        "tensor": f"{tensor.dtype} {list(tensor.shape)}{form}, in {', '.join(tensor.files)}",
        "tensor sha256": tensor.sha256,
    }
    if tensor.tied_names:
        facts["tied to"] = ", ".join(tensor.tied_names)
    if tensor.padding_row is not None:
        facts["padding row"] = f"{tensor.padding_row}, which is zero"
    if tensor.extra_rows:
        facts["extra rows"] = f"{tensor.extra_rows}, not compared"
    return facts

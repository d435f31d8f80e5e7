"""Options that several commands take."""

from typing import Annotated

from typer import Option

Revision = Annotated[
    str | None,
    Option(metavar="REV", help="The branch, tag or commit of a Hugging Face tokenizer."),
]

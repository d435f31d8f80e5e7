"""Options that several commands take."""

from typing import Annotated

from typer import Argument, Option

Source = Annotated[
    str, Argument(help="An arm's folder, a release, a uor-r4 file or a Hugging Face ORG/NAME.")
]
Revision = Annotated[
    str | None,
    Option(metavar="REV", help="The branch, tag or commit of what comes from Hugging Face."),
]
Corpus = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="A file, folder or glob of text or token ids. Repeatable."),
]
TextField = Annotated[
    str | None,
    Option(metavar="NAME", help="The field of JSON Lines or Parquet that holds a document."),
]
Vectors = Annotated[
    str | None,
    Option(metavar="FILE|DIR|HUB_NAME", help="A matrix, or a model, with a row for each token."),
]
VectorsKey = Annotated[
    str | None, Option(metavar="NAME", help="Which tensor holds the vectors, if several could.")
]
Tokenizer = Annotated[
    str | None, Option(metavar="FILE|DIR|HUB_NAME", help="Encodes text, and names the tokens.")
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]

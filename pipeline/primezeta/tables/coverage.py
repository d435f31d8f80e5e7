"""What the data had to say about a vocabulary."""

from pydantic import NonNegativeInt

from primezeta._util.validation import StoredModel


class Coverage(StoredModel):
    """How many tokens came by their rows in each way. The four add up to the vocabulary."""

    matched: NonNegativeInt
    """The vectors have a row for the token itself."""
    composed: NonNegativeInt
    """The vectors have rows for the token's pieces."""
    corpus_alone: NonNegativeInt
    random: NonNegativeInt

    def __str__(self) -> str:
        return (
            f"{self.matched:,} tokens matched in the vectors, {self.composed:,} composed from "
            f"pieces, {self.corpus_alone:,} placed by the corpus alone, {self.random:,} left random"
        )

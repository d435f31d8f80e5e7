"""The corpus, vectors and tokenizer that a user names, and how a recipe reads them."""

import os
import warnings
from dataclasses import dataclass, fields
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np

from primezeta.errors import CodebookWarning, InputError
from primezeta.inputs.corpus.reader import Corpus
from primezeta.inputs.tokenizer.token_map import TokenMap, read_tokenizer
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.arms import DataKind
from primezeta.tables.inputs import Inputs
from primezeta.tables.recipe import DIGEST_FIELDS, Recipe
from primezeta.text.counting import count_corpus
from primezeta.text.encoder import Encoder, open_encoder
from primezeta.text.pair_counts import PairCounts


@dataclass(frozen=True)
class Data:
    """The fields are the arguments of `construct`. Nothing is read until it is needed."""

    corpus: Corpus | PairCounts | None = None
    text_field: str | None = None
    vectors: Any = None
    vectors_key: str | None = None
    tokenizer: str | os.PathLike[str] | None = None
    revision: str | None = None
    """The tokenizer's; or, if none is named apart from them, that of the vectors' model."""

    def __post_init__(self) -> None:
        for option, owner in (("text_field", "corpus"), ("vectors_key", "vectors")):
            if getattr(self, option) is not None and owner not in self.given:
                raise InputError(f"`{option}` needs `{owner}`")

    @classmethod
    def of(cls, settings: object) -> Self:
        """From the attributes of these names that `settings` has. An empty list counts as unset."""
        values = (getattr(settings, field.name, None) for field in fields(cls))
        return cls(*(None if value in ([], ()) else value for value in values))

    @property
    def given(self) -> list[DataKind]:
        return [kind for kind in DIGEST_FIELDS if getattr(self, kind) is not None]

    def read(
        self, recipe: Recipe, threads: int | None = None, tokenizer: tuple[str, str] | None = None
    ) -> Inputs:
        """What the recipe takes. `tokenizer`, a name and commit, serves if no other was named."""
        matrix = self.matrix if "vectors" in recipe.takes else None
        corpus = self.corpus if "corpus" in recipe.takes else None
        if corpus is None or isinstance(corpus, PairCounts):
            return Inputs(counts=corpus, matrix=matrix)
        encoder = None
        if source := (self.tokens.source, self.tokens.commit) if self.tokens else tokenizer:
            # Not opened until there is text, so that a corpus of ids needs no download.
            opened = cache(partial(open_encoder, *source))
            encoder = Encoder(lambda texts: opened().encode(texts))
        counted = count_corpus(corpus, recipe.vocabulary, encoder, self.text_field, threads)
        return Inputs(counts=counted.pairs, matrix=matrix)

    @cached_property
    def matrix(self) -> Matrix | None:
        if isinstance(self.vectors, str | os.PathLike):
            from primezeta.inputs.weights.matrices import open_matrix

            revision = self.revision if self.tokenizer in (None, self.vectors) else None
            try:
                return open_matrix(self.vectors, self.vectors_key, revision)
            except InputError as error:
                message = str(error).replace("--key", "--vectors-key")
                raise type(error)(message.replace("key=", "vectors_key=")) from None
        if (values := self.vectors) is None or isinstance(values, Matrix):
            return values
        if hasattr(values, "detach"):
            # NumPy has no bfloat16. float32 holds every narrower type exactly.
            values = values.detach().cpu()
            values = values.float() if values.element_size() < 4 else values
        try:
            array = np.asarray(values)
        except ValueError as error:
            raise InputError(f"`vectors` is not a matrix: {error}") from None
        if not array.ndim:
            raise InputError(f"`vectors` has type {type(values).__name__}: give an array or a path")
        return Matrix.of("`vectors`", array)

    @cached_property
    def tokens(self) -> TokenMap | None:
        """The tokenizer that was named, or else the one that comes with the vectors."""
        theirs = None
        if (matrix := self.matrix) and matrix.model:
            try:
                theirs = read_tokenizer(matrix.model, matrix.commit)
            except InputError as error:
                message = f"the vectors are used without their tokenizer: {error}"
                warnings.warn(message, CodebookWarning, stacklevel=2)
        if self.tokenizer is None:
            if self.revision is not None and theirs is None:
                raise InputError("a revision needs a tokenizer on Hugging Face")
            return theirs
        ours = read_tokenizer(os.fspath(self.tokenizer), self.revision)
        # It may add tokens, whose rows the matrix lacks.
        for token, pair in enumerate(zip(ours.texts, theirs.texts, strict=False) if theirs else ()):
            if theirs and None not in pair and pair[0] != pair[1]:
                raise InputError(
                    f"the rows of {theirs.source} are for another tokenizer than {ours.source}: "
                    f"id {token} is {pair[1]!r:.60} there, and {pair[0]!r:.60} here"
                )
        return ours

    def check_rows(self, vocabulary: int) -> list[str]:
        """Refuse a matrix that cannot be for this vocabulary. Returns what to warn of."""
        rows, width = self.matrix.shape if self.matrix else (vocabulary, 0)
        shape = f"the vectors have shape [{rows:,}, {width:,}]"
        if rows == vocabulary:
            return []
        if width == vocabulary:
            raise InputError(f"{shape}, and seem transposed: each token needs a row")
        if rows > vocabulary:
            raise InputError(
                f"{shape}, more rows than the {vocabulary:,} tokens: if the rest are padding, "
                f"set the vocabulary to {rows:,}"
            )
        # Only added tokens and padding may lack a row. Without a tokenizer, allow a tenth for them.
        tokens = self.tokens
        if any(tokens.texts[rows : tokens.added_from]) if tokens else 10 * rows < 9 * vocabulary:
            raise InputError(
                f"{shape}, too few rows for {vocabulary:,} tokens, so they seem to be for another "
                "tokenizer: if they are not, add a row of zeros for each token that has none"
            )
        return [f"{shape}, so the last {vocabulary - rows:,} tokens get random rows"]

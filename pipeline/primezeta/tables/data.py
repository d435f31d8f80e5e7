"""The corpus, vectors and tokenizer that a user names, and how a recipe reads them."""

import os
import warnings
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, Self, cast

import numpy as np

from primezeta.errors import CodebookWarning, InputError
from primezeta.inputs.corpus.reader import Corpus
from primezeta.inputs.tokenizer.model_files import TokenizerSource
from primezeta.inputs.tokenizer.token_map import TokenMap, read_tokenizer
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.arms import DataKind
from primezeta.tables.inputs import Inputs
from primezeta.tables.recipe import DIGEST_FIELDS, Recipe
from primezeta.text.counting import count_corpus
from primezeta.text.encoder import Encoder
from primezeta.text.pair_counts import PairCounts


@dataclass(frozen=True)
class Data:
    """The fields are the arguments of `construct`. Nothing is read until it is needed."""

    corpus: Corpus | PairCounts | None = None
    text_field: str | None = None
    vectors: Any = None
    vectors_key: str | None = None
    tokenizer: TokenizerSource | None = None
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

        # Not read until it is needed, so that a corpus of ids needs no download.
        @cache
        def tokens() -> TokenMap | None:
            if tokenizer and self.tokenizer is None:
                return read_tokenizer(*tokenizer, sized=False)
            return self.table_tokens

        matrix = self.matrix if "vectors" in recipe.takes else None
        if matrix and not recipe.has_roots:
            matrix = self.carried(recipe, tokens())
        corpus = self.corpus if "corpus" in recipe.takes else None
        if corpus is None or isinstance(corpus, PairCounts):
            return Inputs(counts=corpus, matrix=matrix)
        encoder = None
        if tokenizer or self.table_tokens:
            encoder = Encoder(lambda texts: cast(TokenMap, tokens()).as_read.encode(texts))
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
        model = None
        if hasattr(values, "get_input_embeddings"):
            # A model of transformers knows where it came from, and so where its tokenizer is.
            model = getattr(values, "name_or_path", None) or None
            values = values.get_input_embeddings()
        if hasattr(values, "num_embeddings"):
            values = values.weight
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
        return replace(Matrix.of("`vectors`", array), model=model)

    @cached_property
    def table_tokens(self) -> TokenMap | None:
        """The tokenizer that was named, or else the one that comes with the vectors."""
        if self.tokenizer is not None:
            return read_tokenizer(self.tokenizer, self.revision)
        if self.revision is not None and self._vectors_tokens is None:
            raise InputError("a revision needs a tokenizer on Hugging Face")
        return self._vectors_tokens

    @cached_property
    def tokens(self) -> TokenMap | None:
        """`table_tokens`, for a caller who takes the rows of the vectors as they are."""
        if problem := self._other_tokens(self.table_tokens):
            raise InputError(problem)
        return self.table_tokens

    def check_implied_tokenizer(self, vocabulary: int) -> None:
        """If none is named, a table takes the vectors' tokenizer. Its size must bear that out."""
        if self.tokenizer is None and (theirs := self._vectors_tokens):
            padded = theirs.size + max(theirs.size // 100, -theirs.size % 64)
            if vocabulary > padded or not theirs.fits(vocabulary):
                raise InputError(
                    f"the table has {vocabulary:,} rows and {theirs.source} has {theirs.size:,}, "
                    "so their tokens may differ: give the table's `tokenizer` (--tokenizer)"
                )

    def check_rows(self, vocabulary: int) -> list[str]:
        """Refuse a matrix that cannot be for this vocabulary. Returns what to warn of."""
        if problem := self._other_shape(vocabulary, self.tokens):
            raise InputError(problem)
        lacking = vocabulary - self.matrix.shape[0] if self.matrix else 0
        note = f"the vectors have too few rows, so the last {lacking:,} tokens get random rows"
        return [note] if lacking else []

    @cached_property
    def _vectors_tokens(self) -> TokenMap | None:
        if (matrix := self.matrix) and matrix.model:
            try:
                return read_tokenizer(matrix.model, matrix.commit, sized=self.tokenizer is None)
            except InputError as error:
                if self.tokenizer is not None:
                    raise InputError(
                        f"nothing shows which tokens the vectors are for: {error}. If their rows "
                        "are for your tokenizer, give the matrix alone, as an array or .npy file"
                    ) from None
                message = f"the vectors are used without their tokenizer: {error}"
                warnings.warn(message, CodebookWarning, stacklevel=2)
        return None

    def carried(self, recipe: Recipe, tokens: TokenMap | None) -> Matrix:
        """The vectors for these tokens: as they are if their rows fit, or else carried over."""
        from primezeta.inputs.carrying import carry_over

        assert self.matrix
        if not (tokens and (theirs := self._vectors_tokens)):
            return self.matrix
        rows = recipe.vocabulary
        ours = tokens.resized(rows) if tokens.fits(rows) else None
        if ours is None or recipe.tokenizer_sha256 not in (None, ours.sha256):
            raise InputError(f"{tokens.source} is not the table's tokenizer: give --tokenizer")
        if not (self._other_tokens(ours) or self._other_shape(rows, ours)):
            return self.matrix
        if (key := (rows, ours.sha256)) not in self._carried:
            self._carried[key] = carry_over(self.matrix, theirs, ours)
        return self._carried[key]

    @cached_property
    def _carried(self) -> dict[tuple[int, str], Matrix]:
        return {}

    def _other_tokens(self, ours: TokenMap | None) -> str | None:
        """Why the vectors' own tokenizer is not `ours`, which may add tokens to it."""
        if ours and (theirs := self._vectors_tokens):
            for token, (our, their) in enumerate(zip(ours.texts, theirs.texts, strict=False)):
                if our != their and None not in (our, their):
                    return (
                        f"the rows of {theirs.source} are for another tokenizer than "
                        f"{ours.source}: id {token} is {their!r:.60} there, and {our!r:.60} here"
                    )
        return None

    def _other_shape(self, vocabulary: int, ours: TokenMap | None) -> str | None:
        """Why the shape of the vectors cannot be for this vocabulary."""
        rows, width = self.matrix.shape if self.matrix else (vocabulary, 0)
        shape = f"the vectors have shape [{rows:,}, {width:,}]"
        if rows != vocabulary == width:
            return f"{shape}, and seem transposed: each token needs a row"
        if rows > vocabulary:
            return (
                f"{shape}, more rows than the {vocabulary:,} tokens: if the rest are padding, "
                f"set the vocabulary to {rows:,}"
            )
        # Only added tokens and padding may lack a row. Without a tokenizer, allow a tenth for them.
        end = min(vocabulary, ours.added_from or vocabulary) if ours else 0
        if any(ours.texts[rows:end]) if ours else 10 * rows < 9 * vocabulary:
            return (
                f"{shape}, too few rows for {vocabulary:,} tokens, so they seem to be for another "
                "tokenizer: if they are not, add a row of zeros for each token that has none"
            )
        return None

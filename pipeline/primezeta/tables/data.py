"""From the corpus or vectors that a user names to what a table is made from."""

import os
import warnings
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from primezeta.errors import CodebookWarning, InputError
from primezeta.inputs.corpus.reader import Corpus
from primezeta.inputs.tokenizer.token_map import TokenMap, read_tokenizer
from primezeta.inputs.weights.matrix import Matrix
from primezeta.tables.recipe import Recipe
from primezeta.text.counting import count_corpus
from primezeta.text.encoder import Encoder, open_encoder
from primezeta.text.pair_counts import PairCounts


@dataclass(frozen=True)
class Data:
    """Nothing is read until it is needed."""

    corpus: Corpus | None = None
    text_field: str | None = None
    vectors: Any = None
    """An array, a tensor, a path or a Hugging Face name."""
    vectors_key: str | None = None
    tokenizer: str | os.PathLike[str] | None = None
    revision: str | None = None
    """The tokenizer's; or, if none is named apart from them, that of the vectors' model."""

    def __call__(
        self,
        recipe: Recipe,
        hub_tokenizer: tuple[str, str] | None = None,
        threads: int | None = None,
    ) -> PairCounts | Matrix | None:
        """What the recipe needs, if given. `hub_tokenizer` encodes text if no other was named."""
        if recipe.needs == "vectors":
            return self.matrix
        if recipe.needs is None or self.corpus is None:
            return None
        source = (self.tokens.source, self.tokens.commit) if self.tokens else hub_tokenizer
        encoder = None
        if source:
            # Not opened until there is text, so that a corpus of ids needs no download.
            opened = cache(partial(open_encoder, *source))
            encoder = Encoder(lambda texts: opened().encode(texts))
        return count_corpus(self.corpus, recipe.vocabulary, encoder, self.text_field, threads).pairs

    def for_rebuild(
        self, recipe: Recipe, hub_tokenizer: tuple[str, str] | None
    ) -> PairCounts | Matrix | None:
        """Data that would be ignored is refused, so that it does not look as if it was checked."""
        for name in set(self.check_for([])) - {recipe.needs}:
            hint = f": it needs its {recipe.needs}" if recipe.needs else ""
            raise InputError(f"the table was not made from `{name}`{hint}")
        return self(recipe, hub_tokenizer)

    @cached_property
    def matrix(self) -> Matrix | None:
        if isinstance(self.vectors, str | os.PathLike):
            from primezeta.inputs.weights.matrices import open_matrix

            revision = self.revision if self.tokenizer in (None, self.vectors) else None
            try:
                return open_matrix(self.vectors, self.vectors_key, revision)
            except InputError as error:
                message = (
                    str(error).replace("--key", "--vectors-key").replace("key=", "vectors_key=")
                )
                raise type(error)(message) from None
        if hasattr(values := self.vectors, "detach"):
            # NumPy has no bfloat16. float32 holds every narrower type exactly.
            values = values.detach().cpu()
            values = values.float() if values.element_size() < 4 else values
        elif not isinstance(values, np.ndarray | list | tuple | None) and not np.ndim(values):
            raise InputError(f"`vectors` has type {type(values).__name__}: give an array or a path")
        try:
            return None if values is None else Matrix.of("`vectors`", np.asarray(values))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"`vectors` is not a matrix: {error}") from None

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
            if None not in pair and pair[0] != pair[1]:
                raise InputError(
                    f"the vectors of {self.vectors} are for another tokenizer than {ours.source}: "
                    f"id {token} is {pair[1]!r:.60} there, and {pair[0]!r:.60} here"
                )
        return ours

    def check_rows(self, vocabulary: int) -> list[str]:
        """Refuse a matrix that cannot be for this vocabulary. Returns what to warn of."""
        rows, width = self.matrix.shape if self.matrix else (vocabulary, 0)
        shape = f"the vectors have shape [{rows:,}, {width:,}]"
        if rows != vocabulary == width:
            raise InputError(f"{shape}, and seem transposed: each token needs a row")
        if rows > vocabulary:
            raise InputError(
                f"{shape}, more rows than the {vocabulary:,} tokens: if the rest are padding, "
                f"set the vocabulary to {rows:,}"
            )
        lacking = f"{shape}, so the last {vocabulary - rows:,} tokens get random rows"
        return [lacking] if rows < vocabulary else []

    def check_for(self, recipes: list[Recipe]) -> list[str]:
        """Refuse a recipe whose data was not given. Returns what was given and is not needed."""
        given = [name for name in ("corpus", "vectors") if getattr(self, name) is not None]
        for recipe in recipes:
            if recipe.needs and recipe.needs not in given:
                what = recipe.arm if recipe.order == "id" else f"order {recipe.order}"
                raise InputError(f"{what} needs `{recipe.needs}` (--{recipe.needs})")
        for option, owner in (("text_field", "corpus"), ("vectors_key", "vectors")):
            if getattr(self, option) is not None and owner not in given:
                raise InputError(f"`{option}` needs `{owner}`")
        return [name for name in given if all(recipe.needs != name for recipe in recipes)]

"""Whether a codebook was built for a given tokenizer."""

from itertools import zip_longest
from pathlib import Path

from primezeta._util.terminal import say
from primezeta.errors import InputError, VerificationError
from primezeta.inputs.tokenizer.token_map import TokenMap, read_tokenizer
from primezeta.store.codebook import Codebook
from primezeta.store.loader import load_token_texts
from primezeta.store.uor_r4 import recorded_tokenizer


def check_tokenizer(book: Codebook, source: str | Path, revision: str | None = None) -> None:
    """Raise `VerificationError` unless `book` was built for this token-to-id map."""
    recorded = recorded_tokenizer(book.recipe)
    if recorded is None:
        raise InputError(
            f"the codebook was built without a tokenizer, so there is none to compare with "
            f"{source}: build it with --tokenizer"
        )
    given = read_tokenizer(source, revision)
    fits = given.fits(book.recipe.vocabulary)
    if fits:
        given = given.resized(book.recipe.vocabulary)
    if fits and given.sha256.startswith(recorded):
        if given.left_out_warning:
            say(f"warning: {given.left_out_warning}")
    elif (given.release_1_sha256 or "").startswith(recorded):
        say(
            f"warning: the codebook was built for {source} without the tokens that its settings "
            f"add or renumber{_first_difference(book, given)}"
        )
    else:
        raise VerificationError(
            f"{source} is not the tokenizer that the codebook was built for: its fingerprint is "
            f"{given.sha256[:10]}, not {recorded[:10]}{_first_difference(book, given)}"
        )


def _first_difference(book: Codebook, given: TokenMap) -> str:
    stored = load_token_texts(book.source) if book.source else None
    for token, pair in enumerate(zip_longest(given.texts, stored) if stored else ()):
        if pair[0] != pair[1]:
            theirs, ours = ("unused" if text is None else repr(text[:60]) for text in pair)
            return f". Id {token} is {theirs} there, and {ours} in the codebook"
    return ""

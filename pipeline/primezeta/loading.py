"""`primezeta.load`."""

import os
from typing import Any

from primezeta.errors import InputError
from primezeta.inputs.corpus.reader import Corpus
from primezeta.store.codebook import Codebook
from primezeta.store.loader import load_with_contents
from primezeta.tables.data import Data


def load(
    path: str | os.PathLike[str],
    expect: str | None = None,
    *,
    rebuild: bool = False,
    pins: str | os.PathLike[str] | None = None,
    corpus: Corpus | None = None,
    text_field: str | None = None,
    vectors: Any = None,
    vectors_key: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    revision: str | None = None,
) -> Codebook:
    """Read a codebook and check its format, file hashes, digest, shape, roots and counts.

    Args:
        path: An arm's folder, a release archive or a uor-r4 table file.
        expect: The `table_sha256` that the table must have. For an archive or a uor-r4 file,
            the SHA-256 of that file will also do.
        rebuild: Also compute the table again from its recipe. This imports the compiled kernels.
        pins: A file of pinned digests. The default is `pins.json` two folders above `path`, if
            there is one. A recipe that it does not list is not an error.
        corpus, text_field, vectors, vectors_key, tokenizer, revision: The data that a rebuild
            needs, if the table was made from data. They are as in `construct`.

    Returns:
        The codebook. Its `checked_against` says which of the three vouched for it.

    Raises:
        InputError: A file is missing, damaged or inconsistent, or the data is not the recipe's.
        VerificationError: The table is sound, but is not the expected, pinned or rebuilt one.

    Example:
        >>> book = primezeta.load("artifacts/v4096_b4/prime_zeta")
        >>> book.table.shape, book.checked_against
        ((4096, 32), ('pin',))
    """
    data = Data(corpus, text_field, vectors, vectors_key, tokenizer, revision)
    if data.check_for([]) and not rebuild:
        raise InputError(
            "a corpus or vectors are read only for a rebuild (--rebuild, or rebuild=True)"
        )
    return load_with_contents(path, expect, rebuild=rebuild, pins=pins, data=data.for_rebuild)[0]

"""What the tables and the corpus show before any training."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array

from primezeta._util.terminal import announce
from primezeta.api import load
from primezeta.census.advice import build_warnings, describe_near_duplicates, has_near_duplicates
from primezeta.census.corpus import corpus_census
from primezeta.census.counts import take_census
from primezeta.census.embedding import count_embedding
from primezeta.inputs.weights.matrix import Matrix
from primezeta.store.codebook import Codebook
from primezeta.store.loader import load_with_contents
from primezeta.study.task import Diagnostic, Value
from primezeta.study.tasks.language import corpus
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.study.tasks.language.tables import GIVEN, copied_matrix

_NEAR_COSINE = 0.99
_DISCOUNT = 0.75
_LEAST_GAIN = 0.05


def diagnose(
    settings: LanguageSettings, data: Path, codebooks: Mapping[str, Path]
) -> list[Diagnostic]:
    books = [load(folder) for folder in codebooks.values()]
    found = [_near_duplicates(books, data), count_baselines(settings, data)]
    found.append(_zero_updates(books, corpus.read_documents(data, "test")))
    found.append(_coverage([book for book in books if book.roots is None]))
    return [diagnostic for diagnostic in found if diagnostic.rows]


def count_baselines(settings: LanguageSettings, data: Path) -> Diagnostic:
    """The unigram adds one to every count. The bigram shares out its discounts by the unigram."""
    tokens, size = corpus.training_text(settings, data), settings.vocabulary
    unigram = (np.bincount(tokens, minlength=size) + 1) / (len(tokens) + size)
    ones = np.ones(len(tokens) - 1, np.int32)
    pairs = coo_array((ones, (tokens[:-1], tokens[1:])), shape=(size, size)).tocsr()
    uses, followers = pairs.sum(axis=1), np.diff(pairs.indptr)

    def losses(split: str) -> tuple[float, float]:
        windows = corpus.measured_windows(settings, data, split)
        before, after = windows[:, :-1].ravel(), windows[:, 1:].ravel()
        kept = np.maximum(pairs[before, after] - _DISCOUNT, 0)
        shared = _DISCOUNT * followers[before] * unigram[after]
        seen = uses[before]
        bigram = np.where(seen, (kept + shared) / np.maximum(seen, 1), unigram[after])
        return float(-np.log(unigram[after]).mean()), float(-np.log(bigram).mean())

    test, transfer = losses("test"), losses("transfer")
    rows: list[dict[str, Value]] = [
        {"Model": name, "held-out loss (nats)": held_out, "transfer loss (nats)": later}
        for name, held_out, later in zip(("unigram", "bigram"), test, transfer, strict=True)
    ]
    return Diagnostic(
        title="Unigram and bigram losses",
        note="From counts of all the training text, on the tokens that the runs are measured "
        "on. A model has barely learned unless it gets half of the way from the unigram loss to "
        f"the bigram loss, and gains at least {_LEAST_GAIN} nats.",
        rows=rows,
        least_learning={"loss": test[0] - max(_LEAST_GAIN, (test[0] - test[1]) / 2)},
    )


def _near_duplicates(books: Sequence[Codebook], data: Path) -> Diagnostic:
    matrices = map(copied_matrix, sorted((data / GIVEN).glob("*.npy")))
    findings = {book.recipe.key: _codebook_finding(book) for book in books}
    findings |= {matrix.name: _matrix_finding(matrix) for matrix in matrices}
    findings = {name: finding for name, finding in findings.items() if finding}
    for name, finding in findings.items():
        announce(f"warning: {name}: {finding}")
    return Diagnostic(
        title="Near-duplicate rows",
        note="Tokens with nearly the same row are hard to tell apart, above all in a frozen table.",
        rows=[{"Table": name, "Finding": finding} for name, finding in findings.items()],
        caution=f"These tables have unintended near-duplicate rows: {', '.join(findings)}.",
    )


def _codebook_finding(book: Codebook) -> str | None:
    if not book.recipe.parsed_arm.definition.distinct_rows:
        return None  # A control whose tokens are meant to share rows.
    if warnings := build_warnings(book.recipe, census := take_census(book)):
        return " ".join(warning.partition(": ")[2] for warning in warnings)
    return describe_near_duplicates(census) if has_near_duplicates(census, book.recipe) else None


def _matrix_finding(matrix: Matrix) -> str | None:
    census = count_embedding(matrix).census
    near = census.nearest_cosines
    # A few equal rows, such as those of padding, are usual.
    if census.tie_mass >= census.vocabulary / 20:
        return f"{census.tie_mass:,} tokens share a row with another."
    if near.median >= _NEAR_COSINE > near.gaussian_median:
        return f"The median row has a cosine of {near.median} with its nearest neighbour."
    return None


def _coverage(books: Sequence[Codebook]) -> Diagnostic:
    rows: list[dict[str, Value]] = []
    for book in books:
        contents = load_with_contents(str(book.source))[1]
        if contents and (coverage := contents.census().coverage):
            sources = " and ".join(book.recipe.made_from)
            rows.append({"Table": book.recipe.key, "Made from": sources, "Rows": str(coverage)})
    return Diagnostic(title="Coverage", note="How the tokens came by their rows.", rows=rows)


def _zero_updates(books: Sequence[Codebook], documents: Sequence[corpus.Tokens]) -> Diagnostic:
    rows = []
    for book in books:
        if book.roots is None:
            continue
        census = corpus_census(book.roots, documents, ks=(8, 16))
        row: dict[str, Value] = {"Table": book.recipe.key, "Alias ceiling": census.alias_ceiling}
        row["Tied rows"] = census.tied_rows
        for admission in census.admission:
            row[f"Admission at {admission.k}"] = admission.share
            row[f"Chance at {admission.k}"] = admission.chance
            row[f"Shuffled at {admission.k}"] = admission.shuffled
        rows.append(row)
    return Diagnostic(
        title="At zero updates",
        note="The tables of seed 0, on the whole test split. Read each admission beside its "
        "chance and shuffled-corpus figures: crowding into few cells raises all three.",
        rows=rows,
    )

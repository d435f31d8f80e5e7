"""What the tables and the corpus show before any training."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from primezeta._util.terminal import announce
from primezeta.census.advice import describe_aliases, has_near_duplicates
from primezeta.census.corpus import corpus_census
from primezeta.census.embedding import count_embedding
from primezeta.census.model import Census
from primezeta.census.report.findings import separation
from primezeta.inputs.weights.matrix import Matrix
from primezeta.loading import load
from primezeta.store.codebook import Codebook
from primezeta.store.layout import CENSUS, PARQUET
from primezeta.study.task import ALPHA, Diagnostic, Value
from primezeta.study.tasks.language import likeness
from primezeta.study.tasks.language.baselines import count_baselines
from primezeta.study.tasks.language.corpus import Tokens, read_documents
from primezeta.study.tasks.language.given import copied_matrices
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.tables.rows import PER_TOKEN_VALUES, channels_of

_NEAR_COSINE = 0.99


def diagnose(
    settings: LanguageSettings, data: Path, codebooks: Mapping[str, Path]
) -> list[Diagnostic]:
    books = [load(folder) for folder in codebooks.values()]
    found = [*_near_duplicates(books, copied_matrices(data)), count_baselines(settings, data)]
    if books:
        found.append(_zero_updates(books, read_documents(data, "test")))
        found.append(_phase_likeness(books, read_documents(data, "train")))
    return found


def _near_duplicates(books: Sequence[Codebook], matrices: Iterable[Matrix]) -> list[Diagnostic]:
    findings = {book.recipe.key: _codebook_finding(book) for book in books}
    findings |= {matrix.name: _matrix_finding(matrix) for matrix in matrices}
    findings = {name: finding for name, finding in findings.items() if finding}
    for name, finding in findings.items():
        announce(f"warning: {name}: {finding}")
    diagnostic = Diagnostic(
        title="Near-duplicate rows",
        note="Tokens with nearly the same row are hard to tell apart, above all in a frozen table.",
        rows=[{"Table": name, "Finding": finding} for name, finding in findings.items()],
        caution=f"These tables have unintended near-duplicate rows: {', '.join(findings)}.",
    )
    return [diagnostic] if findings else []


def _codebook_finding(book: Codebook) -> str | None:
    if not book.recipe.parsed_arm.definition.distinct_rows:
        return None  # A control whose tokens are meant to share rows.
    census = Census.model_validate_json(Path(str(book.source), CENSUS).read_bytes())
    if census.tie_mass:
        return f"{describe_aliases(census)}."
    return separation(census, book.recipe) if has_near_duplicates(census, book.recipe) else None


def _matrix_finding(matrix: Matrix) -> str | None:
    census = count_embedding(matrix).census
    near = census.nearest_cosines
    # A few equal rows, such as those of padding, are usual.
    if census.tie_mass >= census.vocabulary / 20:
        return f"{census.tie_mass:,} tokens share a row with another."
    if near.median >= _NEAR_COSINE > near.gaussian_median:
        return f"The median row has a cosine of {near.median} with its nearest neighbour."
    return None


def _zero_updates(books: Sequence[Codebook], documents: Sequence[Tokens]) -> Diagnostic:
    rows = []
    for book in books:
        census = corpus_census(book.roots, documents, ks=(8, 16))
        row: dict[str, Value] = {
            "Table": book.recipe.key,
            "Alias ceiling": census.alias_ceiling,
            "Tied rows": census.tied_rows,
        }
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


def _order(book: Codebook) -> Tokens:
    """The order in which its tokens took their primes, as its own files tell."""
    primes = pq.read_table(Path(str(book.source), PARQUET), columns=["prime"])["prime"].to_numpy()
    in_line = book.recipe.parsed_arm.variation.primes(len(primes))
    by_prime = np.argsort(primes)
    order: Tokens = by_prime[np.searchsorted(primes[by_prime], in_line)].astype(np.int32)
    return order


def _phase_likeness(books: Sequence[Codebook], documents: Sequence[Tokens]) -> Diagnostic:
    contexts = likeness.ContextLikeness(documents, books[0].recipe.vocabulary)
    tokens = contexts.tokens
    findings = {}
    phased = [book for book in books if book.recipe.has_phases]
    # Enough that the smallest possible p is still significant after the correction.
    permutations = max(999, 100 * (len(phased) + 1))
    if phased and len(tokens) > likeness.STRATUM:
        for book in phased:
            channels = channels_of(book.recipe, book.ordinates, _order(book)).tokens(tokens)
            phases = PER_TOKEN_VALUES["phases"](channels)
            findings[book.recipe.key] = contexts.test(likeness.phase_distance(phases), permutations)
        ids = tokens.astype(np.float32)
        findings["token ids alone"] = contexts.test(np.abs(ids[:, None] - ids), permutations)

    rows: list[dict[str, Value]] = []
    for name, (near, overall) in findings.items():
        near_p, overall_p = (min(1.0, item.p * 2 * len(findings)) for item in (near, overall))
        direction = "more alike" if near.observed > near.expected else "less alike"
        rows.append(
            {
                "Distance from": name,
                "Likeness of neighbours": near.observed,
                "Likeness, permuted": near.expected,
                "p (likeness)": near_p,
                "Correlation": overall.observed,
                "Correlation, permuted": overall.expected,
                "p (correlation)": overall_p,
                "Neighbours are": direction if near_p <= ALPHA else "not shown to differ",
            }
        )
    return Diagnostic(
        title="Do phase-near tokens behave alike?",
        note=f"The {len(tokens):,} commonest training tokens. Likeness is the cosine similarity of "
        f"their contexts; neighbours are the {likeness.NEIGHBOURS} nearest; the correlation is of "
        f"distance with likeness over random pairs. The {permutations} permutations swap "
        f"tokens only within groups of {likeness.STRATUM} of nearly equal frequency, and p is "
        "two-sided and Bonferroni-corrected over the table. The last row uses the difference of "
        "ids, and no primes or zeros.",
        rows=rows,
    )

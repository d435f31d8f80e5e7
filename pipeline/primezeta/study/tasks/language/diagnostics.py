"""What the tables and the corpus show before any training."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from primezeta._util.terminal import announce
from primezeta.api import load
from primezeta.census.advice import build_warnings, describe_near_duplicates, has_near_duplicates
from primezeta.census.corpus import corpus_census
from primezeta.census.counts import take_census
from primezeta.census.embedding import count_embedding
from primezeta.inputs.weights.matrix import Matrix
from primezeta.store.codebook import Codebook
from primezeta.study.task import Diagnostic, Value
from primezeta.study.tasks.language.baselines import count_baselines
from primezeta.study.tasks.language.corpus import Tokens, read_documents
from primezeta.study.tasks.language.likeness import phase_likeness
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.study.tasks.language.tables import GIVEN, copied_matrix

_NEAR_COSINE = 0.99


def diagnose(
    settings: LanguageSettings, data: Path, codebooks: Mapping[str, Path]
) -> list[Diagnostic]:
    books = [load(folder) for folder in codebooks.values()]
    found = [_near_duplicates(books, data), count_baselines(settings, data)]
    found.append(_zero_updates(books, read_documents(data, "test")))
    if phased := [book for book in books if book.recipe.has_phases]:
        found.append(phase_likeness(phased, read_documents(data, "train")))
    return [diagnostic for diagnostic in found if diagnostic.rows]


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


def _zero_updates(books: Sequence[Codebook], documents: Sequence[Tokens]) -> Diagnostic:
    rows = []
    for book in books:
        if book.roots is None:
            continue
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

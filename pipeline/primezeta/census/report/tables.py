"""report.html, one offline page on the arms of a build, and comparison.json beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from primezeta._util.atomic import write_atomically
from primezeta.census.advice import has_near_duplicates
from primezeta.census.comparison import compare
from primezeta.census.model import Census
from primezeta.census.report import findings, plots
from primezeta.census.report.meaning import Meaning
from primezeta.census.report.page import write_page
from primezeta.errors import InputError
from primezeta.tables.arms import ARMS
from primezeta.tables.assign.roots import Roots
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import PER_TOKEN_VALUES, Rows, channels_of

_PHASE_TOKENS = 4096


@dataclass(frozen=True, eq=False)
class ArmView:
    """What the report needs to know about one arm."""

    recipe: Recipe
    digest: str
    roots: Roots
    census: Census
    pinned: bool
    """Whether a pin vouches for the digest."""
    verified: bool
    """Whether a saved checkpoint 0 was found to hold the table."""
    phase_tokens: NDArray[np.integer[Any]] | None
    """The ids of some evenly spread tokens."""
    phases: NDArray[np.int32] | None
    meaning: Meaning | None = None

    @classmethod
    def of(cls, rows: Rows, census: Census, pinned: bool, verified: bool) -> "ArmView":
        """It does not keep the table's values, so a report on many arms stays small."""
        recipe, tokens, phases = rows.recipe, None, None
        # In another order, a plot of phase against id would show nothing.
        if recipe.has_phases and recipe.order == "id":
            shown = min(recipe.vocabulary, _PHASE_TOKENS)
            tokens = np.arange(shown) * recipe.vocabulary // shown
            phases = PER_TOKEN_VALUES["phases"](channels_of(recipe, rows.ordinates).tokens(tokens))
        return cls(
            recipe, census.table_sha256, rows.roots, census, pinned, verified, tokens, phases
        )


class Finding(NamedTuple):
    tone: Literal["good", "note", "warning"]
    subject: str
    text: str


def write_report(
    name: str, arms: Sequence[ArmView], report_path: Path | str, comparison_path: Path | str
) -> None:
    """Write both files. The arm that comes first in the registry leads."""
    if not arms:
        raise InputError("a report needs at least one arm")
    lead = min(arms, key=lambda arm: list(ARMS).index(arm.recipe.parsed_arm.kind))
    arms = [lead, *(arm for arm in arms if arm is not lead)]
    comparison = compare(arms)
    write_atomically(Path(comparison_path), comparison.to_json())
    write_page(
        Path(report_path),
        "tables.html.j2",
        name=name,
        arms=arms,
        lead=lead,
        plotted=_one_of_each_kind(arms),
        verdict=_verdict(arms),
        differences=comparison.differences,
        figures=plots,
        findings=findings,
    )


def _one_of_each_kind(arms: Sequence[ArmView]) -> list[ArmView]:
    """The arms that get plots; further seeds look alike, and appear in the tables."""
    firsts: dict[str, ArmView] = {}
    for arm in arms:
        firsts.setdefault(arm.recipe.parsed_arm.kind, arm)
    return list(firsts.values())


def _verdict(arms: Sequence[ArmView]) -> list[Finding]:
    lead = arms[0]
    verdict = [
        _checkpoint_finding(arms),
        _pin_finding(arms),
        Finding(
            "warning" if lead.census.tie_mass else "good",
            lead.recipe.label,
            findings.distinctness(lead.census),
        ),
        Finding(
            "warning" if has_near_duplicates(lead.census, lead.recipe) else "note",
            "Nearest neighbours",
            findings.separation(lead.census, lead.recipe),
        ),
    ]
    for arm in _one_of_each_kind(arms):
        verdict += [Finding("note", arm.recipe.label, t) for t in findings.fallbacks(arm.census)]
    aliased = [
        f"{arm.recipe.label} ({arm.census.distinct_vectors:,} distinct rows)"
        for arm in arms[1:]
        if arm.census.tie_mass
    ]
    if aliased:
        verdict.append(Finding("warning", "Other arms with aliases", _listed(aliased)))
    if crowded := [
        arm.recipe.label for arm in arms[1:] if has_near_duplicates(arm.census, arm.recipe)
    ]:
        verdict.append(Finding("warning", "Other arms with near-duplicates", _listed(crowded)))
    return verdict


def _checkpoint_finding(arms: Sequence[ArmView]) -> Finding:
    if passed := sum(arm.verified for arm in arms):
        text = f"Saved, read back and found equal to the table for {_some_of(passed, arms)}."
        return Finding("good" if passed == len(arms) else "note", "Checkpoint 0", text)
    return Finding("note", "Checkpoint 0", "Not tried in this build; --checkpoint0 adds it.")


def _pin_finding(arms: Sequence[ArmView]) -> Finding:
    if pinned := sum(arm.pinned for arm in arms):
        text = f"Equal to the pinned ones for {_some_of(pinned, arms)}."
        return Finding("good" if pinned == len(arms) else "note", "Digests", text)
    return Finding("note", "Digests", "Listed at the end. No pin covers this recipe.")


def _some_of(count: int, arms: Sequence[ArmView]) -> str:
    if len(arms) == 1:
        return arms[0].recipe.label
    return f"all {count} arms" if count == len(arms) else f"{count} of {len(arms)} arms"


def _listed(names: list[str]) -> str:
    rest = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return f"{', '.join(names[:6])}{rest}."

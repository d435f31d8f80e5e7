"""report.html, one offline page on the arms of a build, and comparison.json beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
import numpy as np
from numpy.typing import NDArray

from primezeta.assign.roots import Roots
from primezeta.census.advice import has_near_duplicates
from primezeta.census.comparison import compare
from primezeta.census.model import Census
from primezeta.errors import InputError
from primezeta.files.atomic import write_atomically
from primezeta.recipe import Recipe
from primezeta.report import findings
from primezeta.report import plots as figures
from primezeta.terminal import printable

_ROLES = {
    "prime_zeta": "the construction",
    "tangent_null": "every ordinate moved off its zero by 1",
    "normal_null": "shuffled primes, off the critical line",
    "quota_only_injective": "quota and uniqueness, no primes or zeros",
    "random_injective": "distinct random rows, no quota",
    "xorshift_baseline": "aliased by design",
}


@dataclass(frozen=True, eq=False)
class ArmView:
    """What the report needs to know about one arm."""

    recipe: Recipe
    digest: str
    roots: Roots
    census: Census
    pinned: bool = False
    """Whether a pin vouches for the digest."""
    verified: bool | None = None
    """Whether checkpoint 0 held the table; None if that was not tried."""
    phase_tokens: NDArray[np.integer[Any]] | None = None
    """The ids of up to 4,096 evenly spread tokens."""
    phases: NDArray[np.int32] | None = None
    """Their PhaseQ29 values, [n, 4B]."""


class Finding(NamedTuple):
    tone: Literal["good", "note", "warning", "bad"]
    subject: str
    text: str


def write_report(
    name: str, arms: Sequence[ArmView], report_path: Path | str, comparison_path: Path | str
) -> None:
    """Write both files. `prime_zeta` leads, or failing that the first arm with phases."""
    if not arms:
        raise InputError("a report needs at least one arm")
    lead = min(arms, key=lambda arm: (arm.recipe.arm != "prime_zeta", not arm.recipe.has_phases))
    arms = [lead, *(arm for arm in arms if arm is not lead)]
    comparison = compare(arms)
    page = _template().render(
        name=printable(name),
        arms=arms,
        lead=lead,
        plotted=_one_of_each_kind(arms),
        roles=_ROLES,
        verdict=_verdict(arms),
        differences=comparison.differences,
        figures=figures,
        findings=findings,
    )
    write_atomically(Path(comparison_path), comparison.to_json())
    write_atomically(Path(report_path), page)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("primezeta.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["n"] = "{:,}".format
    environment.filters["percent"] = "{:.1%}".format
    return environment.get_template("report.html.j2")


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
            "warning" if has_near_duplicates(lead.census) else "note",
            "Nearest neighbours",
            findings.separation(lead.census, lead.recipe),
        ),
    ]
    aliased = [
        f"{arm.recipe.label} ({arm.census.distinct_vectors:,} distinct rows)"
        for arm in arms[1:]
        if arm.census.tie_mass
    ]
    if aliased:
        verdict.append(Finding("warning", "Other arms with aliases", _listed(aliased)))
    if crowded := [arm.recipe.label for arm in arms[1:] if has_near_duplicates(arm.census)]:
        verdict.append(Finding("warning", "Other arms with near-duplicates", _listed(crowded)))
    return verdict


def _checkpoint_finding(arms: Sequence[ArmView]) -> Finding:
    if failed := [arm.recipe.label for arm in arms if arm.verified is False]:
        return Finding("bad", "Checkpoint 0", f"Does not hold the table of {_listed(failed)}")
    if passed := sum(arm.verified is True for arm in arms):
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

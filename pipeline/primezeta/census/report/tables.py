"""report.html, one offline page on the arms of a build, and comparison.json beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from primezeta._util.atomic import write_atomically
from primezeta._util.templates import render
from primezeta.census.advice import has_near_duplicates
from primezeta.census.comparison import compare
from primezeta.census.model import Census, Texts
from primezeta.census.report import findings, plots
from primezeta.census.report.meaning import Meaning
from primezeta.tables.arms import ARMS, Addressed, Spread
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class ArmView:
    """What the report needs to know about one arm."""

    book: Rows
    census: Census
    pinned: bool
    """Whether a pin vouches for the digest."""
    verified: bool
    """Whether a saved checkpoint 0 was found to hold the table."""
    meaning: Meaning | None = None

    @property
    def recipe(self) -> Recipe:
        return self.book.recipe

    @property
    def has_cells(self) -> bool:
        """Whether its cells mean something. Roots that follow vectors only happen to have some."""
        source = self.recipe.parsed_arm.definition.source
        return self.recipe.has_roots and not isinstance(source, Spread)


def write_report(
    name: str, arms: Sequence[ArmView], report: Path, comparison: Path, texts: Texts = None
) -> None:
    """Write both files, with the decoded `texts`. The arm that is first in the registry leads."""
    lead = min(arms, key=lambda arm: list(ARMS).index(arm.recipe.parsed_arm.kind))
    arms = [lead, *(arm for arm in arms if arm is not lead)]
    # Further seeds of an arm look alike, so they appear in the tables and get no plots.
    plotted: dict[str, ArmView] = {}
    for arm in arms:
        plotted.setdefault(arm.recipe.parsed_arm.kind, arm)
    compared = compare([arm.book for arm in arms], [arm.census for arm in arms])
    write_atomically(comparison, compared.to_json())
    page = render(
        "primezeta.census.report",
        "tables.html.j2",
        name=name,
        arms=arms,
        texts=texts,
        # No more of the path, so that the page tells nothing of the machine.
        folder=Path(*report.resolve().parts[-3:-1], lead.recipe.label),
        has_addresses=any(isinstance(ARMS[kind].source, Addressed) for kind in plotted),
        plotted=list(plotted.values()),
        verdict=list(_verdict(arms, list(plotted.values()))),
        differences=compared.differences,
        figures=plots,
        findings=findings,
    )
    write_atomically(report, page)


def _verdict(arms: list[ArmView], plotted: list[ArmView]) -> Iterator[tuple[str, str, str]]:
    """Each finding's tone (good, note or warning), subject and text."""
    lead, *others = arms

    def checked(subject: str, count: int, passed: str, untried: str) -> tuple[str, str, str]:
        which = f"all {count} arms" if count == len(arms) else f"{count} of {len(arms)} arms"
        text = f"{passed} for {which if others else lead.recipe.label}." if count else untried
        return "good" if count == len(arms) else "note", subject, text

    yield checked(
        "Checkpoint 0",
        sum(arm.verified for arm in arms),
        "Saved, read back and found equal to the table",
        "Not tried in this build; --checkpoint0 adds it.",
    )
    pinned, unpinned = sum(arm.pinned for arm in arms), "No pin covers this recipe."
    yield checked("Digests", pinned, "Equal to the pinned ones", f"Listed at the end. {unpinned}")
    tone = "warning" if lead.census.tie_mass else "good"
    yield tone, lead.recipe.label, findings.distinctness(lead.census)
    tone = "warning" if has_near_duplicates(lead.census, lead.recipe) else "note"
    yield tone, "Distances", findings.separation(lead.census, lead.recipe)
    for arm in plotted:
        yield from (("note", arm.recipe.label, text) for text in findings.fallbacks(arm.census))
    aliased = [
        f"{arm.recipe.label} ({arm.census.distinct_vectors:,} distinct rows)"
        for arm in others
        if arm.census.tie_mass
    ]
    crowded = [arm.recipe.label for arm in others if has_near_duplicates(arm.census, arm.recipe)]
    for fault, names in (("aliases", aliased), ("near-duplicates", crowded)):
        if names:
            rest = f" and {len(names) - 6} more" if len(names) > 6 else ""
            yield "warning", f"Other arms with {fault}", f"{', '.join(names[:6])}{rest}."

"""Paired differences, their corrected intervals, and the verdicts that follow."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal, TypeAlias

from scipy.special import stdtrit

from primezeta.study.design import Role, Study
from primezeta.study.task import ALPHA

Verdict: TypeAlias = Literal["better", "worse", "equivalent", "undecided"]
Scores: TypeAlias = Mapping[tuple[str, str], Sequence[float | None]]
"""For each (arm, metric), the test value of each seed; None where the run diverged."""


@dataclass(frozen=True)
class Comparison:
    """`arm` minus `against`. The figures are None if a run of either diverged."""

    arm: str
    against: str
    role: Role
    metric: str
    smallest_difference: float
    family_size: int
    pairs: int
    diverged_pairs: int
    difference: float | None = None
    sd: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: Verdict = "undecided"


def interval(differences: Sequence[float], family_size: int) -> tuple[float, float]:
    """Student's interval for the mean, widened by Bonferroni so the family holds at 95%."""
    quantile = float(stdtrit(len(differences) - 1, 1 - ALPHA / (2 * family_size)))
    reach = quantile * stdev(differences) / math.sqrt(len(differences))
    return fmean(differences) - reach, fmean(differences) + reach


def judge(low: float, high: float, smallest: float, lower_is_better: bool) -> Verdict:
    """A difference known to be too small to matter is equivalent, even if it is not zero."""
    if -smallest < low and high < smallest:
        return "equivalent"
    if low <= 0 <= high:
        return "undecided"
    return "better" if (high < 0) == lower_is_better else "worse"


def compare(study: Study, scores: Scores) -> list[Comparison]:
    """Every contrast on every judged metric. A family is the contrasts of a role on a metric."""
    sizes = Counter(contrast.role for contrast in study.contrasts)
    comparisons = []
    for metric, smallest in study.smallest_difference.items():
        lower_is_better = study.runner.metrics[metric].lower_is_better
        for contrast in study.contrasts:
            pairs = zip(scores[contrast.arm, metric], scores[contrast.against, metric], strict=True)
            differences = [a - b for a, b in pairs if a is not None and b is not None]
            size, lost = sizes[contrast.role], study.seeds - len(differences)
            about = (contrast.arm, contrast.against, contrast.role, metric, smallest, size)
            if lost:
                # An interval over the survivors would flatter the arm that diverged.
                comparisons.append(Comparison(*about, study.seeds, lost))
                continue
            low, high = interval(differences, size)
            verdict = judge(low, high, smallest, lower_is_better)
            figures = (fmean(differences), stdev(differences), low, high)
            comparisons.append(Comparison(*about, study.seeds, 0, *figures, verdict))
    return comparisons


def failed_controls(study: Study, comparisons: Sequence[Comparison]) -> list[Comparison]:
    """The positive controls that did not come out worse on the primary metric."""
    return [
        item
        for item in comparisons
        if (item.role, item.metric) == ("positive_control", study.primary_metric)
        and item.verdict != "worse"
    ]

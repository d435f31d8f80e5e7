"""Paired differences, their corrected intervals, and the verdicts that follow."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal, TypeAlias

from scipy.special import stdtrit

from primezeta.study.design import Design, Role, Study
from primezeta.study.task import Metric

Verdict: TypeAlias = Literal["better", "worse", "equivalent", "undecided"]
Scores: TypeAlias = Mapping[tuple[str, str], Sequence[float | None]]
"""For each (condition, metric), the test value of each seed; None where the run has none."""

_ALPHA = 0.05
"""The chance of error that a family of intervals is allowed."""
_FLOAT32_ROUNDING = 2**-22


@dataclass
class Estimate:
    """`arm` minus `against`, on one metric. A figure that the runs cannot give is None."""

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
    quantile = float(stdtrit(len(differences) - 1, 1 - _ALPHA / (2 * family_size)))
    reach = quantile * stdev(differences) / math.sqrt(len(differences))
    return fmean(differences) - reach, fmean(differences) + reach


def judge(low: float, high: float, smallest: float, lower_is_better: bool | None) -> Verdict:
    """A difference known to be too small to matter is equivalent, even if it is not zero."""
    if -smallest < low and high < smallest:
        return "equivalent"
    if low <= 0 <= high or lower_is_better is None:
        return "undecided"
    return "better" if (high < 0) == lower_is_better else "worse"


def compare(study: Design, scores: Scores, metrics: Mapping[str, Metric]) -> Iterator[Estimate]:
    """Every contrast on every judged metric. A family is the contrasts of a role on a metric."""
    sizes = Counter(contrast.role for contrast in study.compared)
    is_untrained = isinstance(study, Study) and not study.learning_rates
    for metric, smallest in study.smallest_difference.items():
        for contrast in study.compared:
            sides = scores[contrast.arm, metric], scores[contrast.against, metric]
            pairs = [(a, b) for a, b in zip(*sides, strict=True) if a is not None and b is not None]
            size, seeds = sizes[contrast.role], len(sides[0])
            about = (contrast.arm, contrast.against, contrast.role, metric, smallest, size)
            found = Estimate(*about, seeds, seeds - len(pairs))
            # An interval over the survivors would flatter the condition that lost a run.
            if not found.diverged_pairs:
                differences = [a - b for a, b in pairs]
                found.difference, found.sd = fmean(differences), stdev(differences)
                # Equal differences say nothing of the spread, unless chance has no part in them.
                rounding = _FLOAT32_ROUNDING * max(abs(value) for pair in pairs for value in pair)
                if found.sd > rounding or (is_untrained and len(set(pairs)) == 1):
                    found.low, found.high = ends = interval(differences, size)
                    found.verdict = judge(*ends, smallest, metrics[metric].lower_is_better)
            yield found

"""What a study of several lengths shows: how a gap changes, and what it is worth in training."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy.interpolate import PchipInterpolator

from primezeta.study.design import at_length
from primezeta.study.results import Results

WORTH = (
    "How long the other condition must train to match this one, as a multiple of the length. It "
    "is read off a monotone curve through that condition's means, against the logarithm of length, "
    "and has no interval. “Beyond” marks a straight line past the lengths that were run: since "
    "learning slows, the true multiple is probably larger."
)


def worth(results: Results, arm: str, against: str, length: float) -> str:
    """Such as "1.42×"."""
    name, lengths = results.study.primary_metric, results.study.lengths
    names = [at_length(arm, length), *(at_length(against, other) for other in lengths)]
    scores = np.array([results.scores[condition, name] for condition in names], dtype=float)
    sign = -1 if results.about.metrics[name].lower_is_better else 1
    level, *levels = (sign * fmean(seeds) for seeds in scores)
    if math.isnan(level) or len(levels) < 2 or not all(np.diff(levels) > 0):
        return "n/a"
    multiple = _length_to_reach(level, levels, np.log(lengths).tolist()) / length
    return f"{multiple:.2f}×{'' if levels[0] <= level <= levels[-1] else ' (beyond)'}"


def _length_to_reach(level: float, levels: Sequence[float], logs: Sequence[float]) -> float:
    if levels[0] <= level <= levels[-1]:
        return math.exp(PchipInterpolator(levels, logs)(level))
    end, inner = (0, 1) if level < levels[0] else (-1, -2)
    slope = (logs[end] - logs[inner]) / (levels[end] - levels[inner])
    log = logs[end] + slope * (level - levels[end])
    return math.exp(log) if log < 100 else math.inf

"""Choosing a condition's best point, and extending a search that ends at an edge."""

import math
from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias


class Point(NamedTuple):
    """A learning rate, and a value for each setting that the condition searches."""

    rate: float
    scale: float | None = None
    table_rate: float | None = None

    @property
    def settings(self) -> dict[str, float]:
        return {key: value for key in SEARCHED if (value := getattr(self, key))}

    def __str__(self) -> str:
        named = zip(self._fields, self, strict=True)
        return ", ".join(f"{key.replace('_', ' ')} {value:g}" for key, value in named if value)


SEARCHED = Point._fields[1:]
"""The settings that a study can search. It lists the values of each under the plural."""
Tried: TypeAlias = dict[Point, list[float | None]]
"""The primary metric for each search seed; None where the run diverged."""


def point_of(run: Mapping[str, Any]) -> Point:
    """`run` is a row of `runs.parquet`."""
    return Point(run.get("learning_rate", 0.0), *map(run.get, SEARCHED))


def tried_in(searches: Iterable[Mapping[str, Any]], metric: str) -> Tried:
    tried: Tried = {}
    for run in searches:
        tried.setdefault(point_of(run), []).append(run.get(metric))
    return tried


def best_point(tried: Tried, lower_is_better: bool | None) -> Point:
    """The best mean with no diverged run; on a tie the smaller rate, then the smaller settings."""

    def badness(point: Point) -> float:
        values = [value for value in tried[point] if value is not None]
        if len(values) < len(tried[point]):
            return math.inf
        return fmean(values) if lower_is_better else -fmean(values)

    return min(sorted(tried), key=badness)


def untried_neighbours(point: Point, tried: Iterable[Point]) -> list[Point]:
    """The points one step from `point` that the search lacks. If there are any, it is an edge."""
    known, near = set(tried), []
    for axis, value in enumerate(point):
        for step in _steps(value, {other[axis] for other in known}):
            near.append(Point._make((*point[:axis], step, *point[axis + 1 :])))
    return [other for other in near if other not in known]


def _steps(value: float | None, values: set[Any]) -> Iterator[float]:
    """The next value on each side. Past an end, the last ratio is repeated."""
    line = sorted(filter(None, values))
    if len(line) > 1:
        below, above = line[0] * (line[0] / line[1]), line[-1] * (line[-1] / line[-2])
        at = line.index(value)
        line = [float(f"{below:.4g}"), *line, float(f"{above:.4g}")]
        yield from (other for other in (line[at], line[at + 2]) if 0 < other < math.inf)

"""What the benchmarks share."""

import time
from collections.abc import Callable


def best_times(*actions: Callable[[], object], rounds: int = 3, seconds: float = 1) -> list[float]:
    """Each action's best time. They take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in actions]
    while len(times[0]) < rounds or sum(times[0]) < seconds:
        for action, seen in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            seen.append(time.perf_counter() - start)
    return [min(seen) for seen in times]


def verdict(figure: float, most: float) -> str:
    return "met" if figure <= most else "MISSED"

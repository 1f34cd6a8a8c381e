"""How the peers are timed, and the files of results.

A file of results has a line for each formulation of each workload. Its three fields, separated by
tabs, are the workload, a label, and the median milliseconds or else why there are none.
"""

import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Step = Callable[[], object]

# A formulation that is this many times slower than the best so far is not timed to the end.
HOPELESS = 3
# The most seconds that a first call spends on transposes, plans and generated code alone.
WARM_UP = 3


class Result(NamedTuple):
    ms: float
    label: str


def median_ms(
    step: Step,
    seconds: float = 0.3,
    best_ms: float = math.inf,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The median of at least three calls that follow a first one, and of `seconds` of them.

    For a step that cannot beat `best_ms`, it is the fastest of the few calls that show so.
    """

    def time_once() -> float:
        start = clock()
        step()
        return clock() - start

    limit = HOPELESS * best_ms / 1e3
    if (first := time_once()) > limit + WARM_UP:
        return first * 1e3
    times: list[float] = []
    deadline = clock() + seconds
    while len(times) < 3 or clock() < deadline:
        times.append(time_once())
        # The allocator needs a few calls to settle, unless each takes long anyway.
        if min(times) > limit and (len(times) >= 10 or sum(times) > seconds):
            return min(times) * 1e3
    return statistics.median(times) * 1e3


def fastest(path: Path) -> dict[str, Result]:
    """The best line of each workload in a file of results."""
    best: dict[str, Result] = {}
    for line in path.read_text().splitlines():
        workload, label, outcome = line.split("\t")
        if not outcome.startswith("fails") and math.isfinite(ms := float(outcome)):
            best[workload] = min(Result(ms, label), best.get(workload, Result(math.inf, "")))
    return best

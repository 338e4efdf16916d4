"""Times calls in turns, so that a change in the machine's load affects all of them alike."""

import statistics
import time
from collections.abc import Callable

ROUNDS = 11
TURN_SECONDS = 0.03


def interleaved(*calls: Callable[[], object]) -> list[float]:
    """The median seconds of each."""

    def seconds(call: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - start) / count

    counts = [max(1, int(TURN_SECONDS / min(seconds(x, 1), seconds(x, 1)))) for x in calls]
    rounds = [list(map(seconds, calls, counts)) for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))
